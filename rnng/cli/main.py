"""The two commands. Heavy libraries are imported only once the arguments make sense."""

import logging
import os
import sys
from collections.abc import Callable

from rnng.cli.settings import help_text, resolve, split_arguments
from rnng.errors import InputError

_SWEEP_FLAGS = {"-m", "--multirun"}


def train() -> None:
    _command("train", run_train)


def evaluate() -> None:
    _command("evaluate", run_evaluate)


def run_train(arguments: list[str]) -> None:
    overrides = split_arguments([word for word in arguments if word not in _SWEEP_FLAGS])
    if _SWEEP_FLAGS & set(arguments):
        from rnng.cli.sweep import sweep_training

        sweep_training(overrides)
        return
    settings = resolve("train", overrides)
    from rnng.training.run import train

    train(settings)


def run_evaluate(arguments: list[str]) -> None:
    overrides = split_arguments([word for word in arguments if word not in _SWEEP_FLAGS])
    if "experiment" in overrides:
        from rnng.cli.study import run_study

        run_study(overrides)
    elif _SWEEP_FLAGS & set(arguments):
        from rnng.cli.sweep import sweep_evaluation

        sweep_evaluation(overrides)
    else:
        settings = resolve("evaluate", overrides)
        from rnng.cli.tasks import evaluate

        evaluate(settings)


def show_logs() -> None:
    logger = logging.getLogger("rnng")
    logger.handlers, logger.propagate = [logging.StreamHandler()], False
    logger.setLevel(logging.INFO)


def _command(name: str, run: Callable[[list[str]], None]) -> None:
    arguments = sys.argv[1:]
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    if {"-h", "--help"} & set(arguments):
        print(help_text(name))
        return
    show_logs()
    try:
        run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, OSError, MemoryError) as error:
        sys.exit(f"Error: {' '.join(str(error).splitlines())}")
    except RuntimeError as error:
        if type(error).__name__ != "OutOfMemoryError":  # torch's, which --help must not import
            raise
        sys.exit(
            "Error: The GPU is out of memory: lower memory_gib, or data.batch_size in training."
        )
    except KeyboardInterrupt:
        sys.exit(130)
