"""`make gpu-check`: the GPU's tests, and then the GPU rows of docs/benchmarks.md.

Each part runs in a process of its own, under a time limit, and one that fails stops no other.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks import against_peer
from benchmarks.harness import ROOT, Bench

_LIMIT_SECONDS = 480
# `make test` runs all that a CPU can.
_REHEARSED_TEST = "tests/test_backend.py::test_the_softmax_loop_matches_pytorch"


def _tests(bench: Bench) -> str:
    chosen = [_REHEARSED_TEST] if bench.toy else []
    command = [sys.executable, "-m", "pytest", "-q", "-m", "gpu", *chosen]
    done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)
    print(done.stdout, file=sys.stderr)
    if done.returncode:
        sys.exit(done.stdout.splitlines()[-1])
    return done.stdout.splitlines()[-1]


# Each part's work, its aim on an H100, and what measures it.
PARTS: dict[str, tuple[str, str, Callable[[Bench], str]]] = {
    "tests": ("The GPU tests", "all pass", _tests),
    "training": (
        "Training on GUM, 256 × 2, batch 512",
        "100×, in a quarter of the peer's memory",
        against_peer.training,
    ),
    "beam": ("Beam, k = 10, the 3,132 sentences of 31 SyntaxGym suites", "60×", against_peer.beam),
    "filter": (
        "Resampling filter, 1,000 runs of the 208 `mvrr` and `npz_ambig` sentences",
        "5 s, within 8 GiB",
        against_peer.resampling,
    ),
    "epoch": ("An epoch of 11 million tokens", "8 s", against_peer.epoch),
}


def _run_part(name: str, arguments: list[str]) -> tuple[bool, str]:
    """Whether it succeeded, and its last line."""
    command = [sys.executable, "-m", __spec__.name, *arguments, "--inside", name]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as part:
        try:
            printed, _ = part.communicate(timeout=_LIMIT_SECONDS)
        except (subprocess.TimeoutExpired, KeyboardInterrupt) as stop:
            os.killpg(part.pid, signal.SIGKILL)  # with its workers, which would hold the GPU
            if isinstance(stop, KeyboardInterrupt):
                raise
            return False, f"failed: over {_LIMIT_SECONDS} s"
    print(printed, end="", file=sys.stderr)
    if part.returncode:
        return False, "failed: see the messages above"
    return True, printed.splitlines()[-1]


def _setting(options: argparse.Namespace) -> str:
    import torch

    from rnng.backend.devices import choose_device, describe
    from rnng.errors import InputError

    try:
        device = describe(choose_device(options.device, "DEVICE"))
    except InputError as error:
        sys.exit(f"Error: {error}")
    data = "public data" if options.data else "generated stand-ins for the public data"
    size = ", as a rehearsal at toy size" if options.device == "cpu" else ""
    return f"On {device} with torch {torch.__version__}, on {data}{size}."


def main() -> None:
    parser = argparse.ArgumentParser(prog="make gpu-check")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda")
    parser.add_argument(
        "--data", type=Path, help="the folder of treebanks, stimuli and checkpoints"
    )
    parser.add_argument("--peer", type=Path, help="a checkout of rnng-pytorch")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--inside", choices=PARTS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    for folder in filter(None, (options.data, options.peer)):
        if not folder.is_dir():
            sys.exit(f"Error: {folder} is not a folder.")
    if options.inside:
        with tempfile.TemporaryDirectory() as scratch:
            data = options.data.resolve() if options.data else Path(scratch, "none")
            peer, toy = options.peer and options.peer.resolve(), options.device == "cpu"
            bench = Bench(data, peer, options.device, 1 if toy else 2, Path(scratch), toy)
            print(PARTS[options.inside][2](bench))
        return
    setting = _setting(options)
    outcomes = {name: _run_part(name, sys.argv[1:]) for name in options.only}
    print(f"\n{setting}\n\n| Work | Part | Aim | Measured |\n| --- | --- | --- | --- |")
    for name, (_, measured) in outcomes.items():
        print(f"| {PARTS[name][0]} | `{name}` | {PARTS[name][1]} | {measured} |")
    sys.exit(not all(succeeded for succeeded, _ in outcomes.values()))


if __name__ == "__main__":
    main()
