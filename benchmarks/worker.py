"""Make some calls in a fresh process, and report their times and the peak memory.

Usage: worker.py REPORT KIND CALLS, where CALLS is a JSON list of argument lists.
"""

import importlib
import json
import resource
import runpy
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

Call = Callable[[list[str]], object]


def _command(name: str, *imported: str) -> Call:
    """Its imports count as start-up."""
    from rnng.cli.main import run
    from rnng.logs import show_logs

    for module in (f"rnng.cli.{name}", *imported):
        importlib.import_module(module)
    show_logs()
    return partial(run, name)


def _evaluate() -> Call:
    return _command("evaluate", "rnng.tasks.surprisal")


def _train() -> Call:
    return _command("train", "rnng.training.run")


def _first_step() -> Call:
    from rnng.training.module import Learner

    class ReachedError(Exception):
        pass

    def stop(*arguments: object) -> None:
        raise ReachedError

    Learner.training_step = stop  # type: ignore[assignment]
    train = _train()

    def call(arguments: list[str]) -> None:
        with suppress(ReachedError):
            train(arguments)

    return call


def _api() -> Call:
    import rnng

    def call(arguments: list[str]) -> None:
        model, path, device = arguments
        rnng.surprisal(
            model, Path(path).read_text("utf-8").splitlines(), rnng.Beam(10, 100), device=device
        )

    importlib.import_module("rnng.tasks.surprisal")
    return call


def _peer() -> Call:
    import numpy as np
    import torch  # noqa: F401

    def permutation(items: Any) -> Any:
        return [items[i] for i in shuffled(len(items))]

    # Its batch shuffle fails on NumPy 2, and it imports TensorBoard without needing it.
    shuffled = np.random.permutation
    np.random.permutation = permutation  # type: ignore[assignment]
    sys.modules["torch.utils.tensorboard"] = sys.modules["tensorboardX"] = MagicMock()

    def call(arguments: list[str]) -> None:
        sys.argv, sys.path[0] = arguments, str(Path(arguments[0]).parent)
        with suppress(SystemExit):
            runpy.run_path(arguments[0], run_name="__main__")

    return call


_KINDS = {
    "evaluate": _evaluate,
    "train": _train,
    "first_step": _first_step,
    "api": _api,
    "peer": _peer,
}


def _host_peak() -> int:
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On Linux that figure would include the parent's memory.
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def main() -> None:
    report, kind, calls = sys.argv[1:]
    started = time.perf_counter()
    call = _KINDS[kind]()
    times = [time.perf_counter() - started]
    import torch

    for arguments in json.loads(calls):
        started = time.perf_counter()
        call(arguments)
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
    peak = _host_peak()
    if torch.cuda.is_initialized():
        peak = torch.cuda.max_memory_allocated()
    Path(report).write_text(
        json.dumps({"start_up": times[0], "seconds": times[1:], "gib": peak / 2**30})
    )


if __name__ == "__main__":
    main()
