"""Make some calls in a fresh process, and report their times and the peak memory.

Usage: worker.py REPORT KIND CALLS, where CALLS is a JSON list of argument lists.
"""

import importlib
import json
import re
import resource
import runpy
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

Call = Callable[[list[str]], object]


def _command(name: str, *imported: str) -> Call:
    """Its imports count as start-up."""
    from rnng.cli.main import run
    from rnng.garbage import collect_garbage_seldom
    from rnng.logs import show_logs

    collect_garbage_seldom()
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


def _python() -> Call:
    """Each call is a line of code, with the package's public names at hand."""
    import rnng

    names = {name: getattr(rnng, name) for name in rnng.__all__}
    return lambda arguments: exec(arguments[0], names)


def _loaded() -> Call:
    """The Python call with a model that only the first one loads."""
    import rnng

    load = cache(rnng.load)

    def call(arguments: list[str]) -> None:
        model, path, device = arguments
        table = rnng.surprisal(load(model), Path(path), device=device, tokenize=False, split=False)
        _write_sums(table.groupby("sentence_id")["surprisal_bits"].sum())

    return call


def _minicons() -> Call:
    from minicons.scorer import IncrementalLMScorer

    load = cache(IncrementalLMScorer)
    options = {"surprisal": True, "base_two": True, "bos_token": True, "bow_correction": True}

    def call(arguments: list[str]) -> None:
        model, path, device, size = arguments
        lines, n = Path(path).read_text("utf-8").splitlines(), int(size)
        batches = (lines[i : i + n] for i in range(0, len(lines), n))
        scores = [s for batch in batches for s in load(model, device).token_score(batch, **options)]
        _write_sums(sum(bits for _, bits in tokens) for tokens in scores)

    return call


def _write_sums(bits: Iterable[float]) -> None:
    Path("sums.txt").write_text("\n".join(map(str, bits)))


def _unsearched() -> Call:
    """`evaluate.py` with random numbers in place of an RNNG's."""
    import numpy as np

    from decoding.decoder import Decoded
    from rnng.models.network.model import RNNG

    def score(model: RNNG, sentences: Any, request: Any) -> Decoded:
        return Decoded(-np.random.default_rng(0).random((sum(map(len, sentences)), 1)))

    RNNG.score_pieces = score  # type: ignore[assignment]
    return _evaluate()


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
    "python": _python,
    "loaded": _loaded,
    "unsearched": _unsearched,
    "minicons": _minicons,
    "peer": _peer,
}


def _host_peak() -> int:
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On Linux that figure would include the parent's memory, and leave out the workers'.
    children = " ".join(path.read_text() for path in Path("/proc/self/task").glob("*/children"))
    reports = (Path(f"/proc/{name}/status").read_text() for name in ["self", *children.split()])
    return 1024 * sum(int(kib) for text in reports for kib in re.findall(r"VmHWM:\s*(\d+)", text))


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
