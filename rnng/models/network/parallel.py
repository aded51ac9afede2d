"""A long job on a CPU, shared among processes that use one core each.

Threads speed up only the matrix products, and wait for each other at every one of them. Processes
that read different sentences never wait, so they go on gaining with more cores.
"""

import logging
import math
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from decoding.decoder import Decoded
from decoding.protocol import Sentence, n_shared
from decoding.search import Stepper, TooLargeError, reading_order
from rnng.backend import choice
from rnng.backend.helpers import IDLE_SECONDS, Helpers, most_processes
from rnng.models.protocol import Request
from rnng.treebanks.trees import ranges

log = logging.getLogger(__name__)

Score = Callable[[list[Sentence], Request], Decoded]

# Work is counted in states, of which a core makes about 50,000 a second.
_START_COST = 120_000  # of a helper
_STEP_COST = 2000  # of moving on by one token, however few readers do so
_WORK_PER_PROCESS = 150_000  # in this job and those just before it, as in the cells of a sweep
_LEAST_PART, _LARGEST_PART, _WORTH_SMALL_PARTS = 30_000, 3_000_000, 500_000
_LEAST_BYTES = 2**27  # of the memory budget, for each process


@dataclass
class _Recent:
    """The work since the last long pause."""

    work: int = 0
    ended: float = 0.0


_recent, _helpers = _Recent(), Helpers()


def shared_out(score: Score, sentences: list[Sentence], request: Request) -> Decoded:
    """What `score` gives, which must be possible to pickle."""
    job, decoder = request.job, request.decoder
    if job.device.type != "cpu" or not isinstance(decoder, Stepper):
        return score(sentences, request)
    order = reading_order(sentences)
    costs = _new_tokens([sentences[i] for i in order]) * decoder.states_needed(job.runs)
    most = min(most_processes(), job.n_bytes // _LEAST_BYTES)
    most = min(most, int(costs.sum() // max(_LEAST_PART, costs.max())))
    if most < 2:
        return score(sentences, request)
    if time.monotonic() - _recent.ended > IDLE_SECONDS:
        _recent.work = 0
    _recent.work += int(costs.sum())
    try:
        if (n := min(most, _recent.work // _WORK_PER_PROCESS)) > 1:
            lengths = np.array([len(sentences[i]) for i in order])
            cuts = _cuts(costs, lengths, _shares(int(costs.sum()), n, _helpers.n_running))
            parts = [part for part in np.split(np.array(order), cuts) if len(part)]
            if len(parts) > 1:
                with _or_alone():
                    return _in_processes(score, sentences, request, parts, min(n, len(parts)))
        return score(sentences, request)
    finally:
        _recent.ended = time.monotonic()


@contextmanager
def _or_alone() -> Iterator[None]:
    """Pass over the failures that a single process would not have."""
    try:
        yield
    except TooLargeError:
        pass  # one sentence needs more than its share of the budget
    except BrokenExecutor:
        log.warning("A further process was stopped, perhaps for lack of memory. Going on in one.")


def _new_tokens(ordered: list[Sentence]) -> np.ndarray:
    """Of each sentence, after the start that it shares with the one before."""
    return np.array([len(b) - n_shared(a, b) for a, b in pairwise([(), *ordered])])


class _Share(NamedTuple):
    size: float  # of a part's time, against that of the others
    delay: int = 0  # before it can start


def _shares(cost: int, n_processes: int, n_running: int) -> list[_Share]:
    """Small ones come last, for whichever process is done first."""
    each = cost / n_processes
    first = [_Share(1, _START_COST * (i > n_running)) for i in range(n_processes)]
    later = [_Share(1)] * n_processes * (math.ceil(each / _LARGEST_PART) - 1)
    small = [_Share(0.3), _Share(0.2)] * math.ceil(n_processes / 2)
    return first + later + small * (each >= _WORTH_SMALL_PARTS)


def _cuts(costs: np.ndarray, lengths: np.ndarray, shares: list[_Share]) -> list[int]:
    """Into parts whose times are as their shares. Each pays for its longest sentence's steps."""
    before = np.append(0, costs.cumsum())
    steps = np.append(np.maximum.accumulate(lengths[::-1])[::-1], 0) * _STEP_COST

    def stops(limit: int) -> list[int]:
        found = [0]
        for size, delay in shares:
            start = found[-1]
            reach = before[start] + size * limit - delay - steps[start]
            found.append(max(start, int(before.searchsorted(reach, "right") - 1)))
        return found[1:]

    limits = range(before[-1] + steps[0] + 1)
    return stops(bisect_left(limits, len(costs), key=lambda limit: stops(limit)[-1]))[:-1]


def _in_processes(
    score: Score, sentences: list[Sentence], request: Request, parts: list[np.ndarray], n: int
) -> Decoded:
    job, lengths = request.job, np.array([len(sentence) for sentence in sentences])
    tokens = [ranges((lengths.cumsum() - lengths)[part], lengths[part]) for part in parts]
    usage, whole = choice.current(), Decoded(np.empty((lengths.sum(), job.runs)))

    def question(i: int) -> tuple[list[Sentence], Request]:
        record = None if job.record is None else job.record[tokens[i]]
        own = replace(job, n_bytes=job.n_bytes // n, record=record, progress=int)
        return [sentences[j] for j in parts[i]], replace(request, job=own)

    def take(i: int, answer: tuple[Decoded, set[str]]) -> None:
        whole.fill(tokens[i], answer[0])
        usage.used |= answer[1]
        job.progress(len(parts[i]) * job.runs)

    questions = [question(i) for i in range(len(parts))]
    _helpers.share(partial(_answer, score, usage.fast_paths), questions, n - 1, take)
    usage.used.add(f"{n} processes")
    return whole


def _answer(
    score: Score, fast_paths: bool, question: tuple[list[Sentence], Request]
) -> tuple[Decoded, set[str]]:
    """A part's results, and the fast paths that it has used."""
    with choice.computing(question[1].job.device, fast_paths) as own:
        own.is_long = True
        return score(*question), own.working_paths()
