"""The two commands. Heavy libraries are imported only once the arguments make sense."""

import argparse
import importlib
import re
import sys
from typing import NoReturn

from rnng.configuration.overrides import CONFIGS, split_arguments
from rnng.errors import InputError, Stopped
from rnng.garbage import collect_garbage_seldom
from rnng.logs import discard, show_logs

# By name, since --help must not import torch.
_GPU_FAULTS = {
    "OutOfMemoryError": "The GPU is out of memory: lower memory_gib or data.batch_size.",
    "AcceleratorError": "The GPU failed ({}): try fast_paths=false, or the CPU.",
}


def train() -> None:
    _command("train")


def evaluate() -> None:
    _command("evaluate")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}: write options as name=value (see --help).")


def run(command: str, arguments: list[str]) -> None:
    """The flags are those of Hydra's own command line."""
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("-h", "--help", action="store_true")
    parser.add_argument("-m", "--multirun", action="store_true")
    parser.add_argument("-c", "--cfg", choices=["job", "hydra", "all"])
    parser.add_argument("--resolve", action="store_true")  # --cfg always resolves
    parser.add_argument("-cn", "--config-name")
    parser.add_argument("-cd", "--config-dir", "-cp", "--config-path")
    flags = parser.parse_intermixed_args(arguments)
    overrides = split_arguments(flags.overrides)
    if flags.help:
        print(_help(command, overrides.get("task", "*")))
    else:
        importlib.import_module(f"rnng.cli.{command}").run(flags, overrides)


def _help(command: str, task: str) -> str:
    """The commented config files themselves."""
    patterns = ["training/model/*"] * (command == "train") + ["logger/*"]
    if command == "evaluate":
        text = "".join(file.read_text("utf-8") for file in CONFIGS.glob(f"task/{task}.yaml"))
        shared = list(dict.fromkeys(re.findall(r"/(options/\w+)", text)))
        reader = ["options/run", "decoder/*", "noise/*"] * ("options/reader" in shared)
        patterns = list(dict.fromkeys([f"task/{task}", *shared, *reader, *patterns]))
    parts = [(CONFIGS / f"{command}.yaml").read_text("utf-8")]
    for file in (file for pattern in patterns for file in sorted(CONFIGS.glob(f"{pattern}.yaml"))):
        heading = "" if file.parent.name == "options" else f"== {file.parent.name}={file.stem}\n"
        parts.append(heading + file.read_text("utf-8"))
    return re.sub(
        r"(?m)^(# @package.*|_target_.*|name: .*|  - _self_|  - run)\n", "", "\n".join(parts)
    )


def _command(name: str) -> None:
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    collect_garbage_seldom()
    show_logs()
    try:
        run(name, sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:  # the reader of the table has seen enough, as under `| head`
        discard(sys.stdout)
    except (InputError, OSError, MemoryError) as error:
        cause = (
            str(error).removeprefix(f"[Errno {getattr(error, 'errno', '')}] ") or "Out of memory."
        )
        sys.exit(f"Error: {' '.join(cause.splitlines())}")
    except RuntimeError as error:
        if type(error).__name__ not in _GPU_FAULTS:
            raise
        sys.exit(f"Error: {_GPU_FAULTS[type(error).__name__].format(str(error).splitlines()[0])}")
    except Stopped as stopped:
        print(f"Error: {stopped}", file=sys.stderr)
        sys.exit(128 + stopped.signal_number)
    except KeyboardInterrupt:
        sys.exit(130)
