"""A long job on a CPU, shared among processes that use one core each.

Threads speed up only the matrix products, and wait for each other at every one of them. Processes
that read different sentences never wait, so they go on gaining with more cores.
"""

import math
import time
from bisect import bisect_left
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import torch

from decoding.decoder import Decoded
from decoding.protocol import Sentence, n_shared
from decoding.search import Stepper, TooLargeError, reading_order
from rnng.backend import choice
from rnng.models.protocol import Request
from rnng.treebanks.trees import ranges

Score = Callable[[list[Sentence], Request], Decoded]

# In states, of which a core makes about 50,000 a second. Processes take seconds to start and then
# stay, so they start once this one's jobs add up to enough, as the cells of a sweep do.
_LEAST_WORK, _LEAST_PART, _LARGEST_PART = 1_000_000, 30_000, 3_000_000
_WORTH_SMALL_PARTS = 500_000
_STEP_COST = 2000  # of moving on by one token, however few readers do so
_LEAST_BYTES = 2**27  # of the memory budget, for each process
_IDLE_SECONDS = 300  # after which the processes end


@dataclass
class _Recent:
    """The work since the last long pause, and the processes that it has left running."""

    work: int = 0
    n_processes: int = 0
    ended: float = 0.0


_recent = _Recent()


def shared_out(score: Score, sentences: list[Sentence], request: Request) -> Decoded:
    """What `score` gives, which must be possible to pickle."""
    job, decoder = request.job, request.decoder
    if job.device.type != "cpu" or not isinstance(decoder, Stepper):
        return score(sentences, request)
    order = reading_order(sentences)
    costs = _new_tokens([sentences[i] for i in order]) * decoder.states_needed(job.runs)
    most = min(torch.get_num_threads(), job.n_bytes // _LEAST_BYTES)
    n_processes = min(most, int(costs.sum() // max(_LEAST_PART, costs.max())))
    if n_processes < 2:
        return score(sentences, request)
    if time.monotonic() - _recent.ended > _IDLE_SECONDS:
        _recent.work = _recent.n_processes = 0
    _recent.work += int(costs.sum())
    try:
        if _recent.work >= _LEAST_WORK:
            lengths = np.array([len(sentences[i]) for i in order])
            cuts = _cuts(costs, lengths, _shares(int(costs.sum()), n_processes))
            parts = [part for part in np.split(np.array(order), cuts) if len(part)]
            # Asking for fewer than are running would end some, which the next job may need.
            _recent.n_processes = min(most, max(n_processes, _recent.n_processes))
            with suppress(TooLargeError):  # one sentence may need the whole budget
                return _in_processes(score, sentences, request, parts, _recent.n_processes)
        return score(sentences, request)
    finally:
        _recent.ended = time.monotonic()


def _new_tokens(ordered: list[Sentence]) -> np.ndarray:
    """Of each sentence, after the start that it shares with the one before."""
    return np.array([len(b) - n_shared(a, b) for a, b in pairwise([(), *ordered])])


def _shares(cost: int, n_processes: int) -> list[float]:
    """The parts' relative sizes. Small ones come last, for whichever process is done first."""
    each = cost / n_processes
    large = [1.0] * n_processes * math.ceil(each / _LARGEST_PART)
    return large + [0.3, 0.2] * math.ceil(n_processes / 2) * (each >= _WORTH_SMALL_PARTS)


def _cuts(costs: np.ndarray, lengths: np.ndarray, shares: list[float]) -> list[int]:
    """Into parts whose times are as their shares. Each pays for its longest sentence's steps."""
    before = np.append(0, costs.cumsum())
    steps = np.append(np.maximum.accumulate(lengths[::-1])[::-1], 0) * _STEP_COST

    def stops(limit: int) -> list[int]:
        found = [0]
        for share in shares:
            start = found[-1]
            stop = before.searchsorted(before[start] + share * limit - steps[start], "right") - 1
            found.append(max(start, int(stop)))
        return found[1:]

    limits = range(before[-1] + steps[0] + 1)
    return stops(bisect_left(limits, len(costs), key=lambda limit: stops(limit)[-1]))[:-1]


def _in_processes(
    score: Score, sentences: list[Sentence], request: Request, parts: list[np.ndarray], n: int
) -> Decoded:
    from joblib import Parallel, delayed, parallel_config

    job, lengths = request.job, np.array([len(sentence) for sentence in sentences])
    tokens = [ranges((lengths.cumsum() - lengths)[part], lengths[part]) for part in parts]

    n_busy = min(n, len(parts))

    def request_for(own: np.ndarray) -> Request:
        record = None if job.record is None else job.record[own]
        share = replace(job, n_bytes=job.n_bytes // n_busy, record=record, progress=int)
        return replace(request, job=share)

    usage = choice.current()
    calls = (
        delayed(_work)(score, [sentences[i] for i in part], request_for(own), usage.fast_paths)
        for part, own in zip(parts, tokens, strict=True)
    )
    whole = Decoded(np.empty((lengths.sum(), job.runs)))
    with parallel_config("loky", inner_max_num_threads=1, idle_worker_timeout=_IDLE_SECONDS):
        results = Parallel(n, return_as="generator", max_nbytes=None)(calls)
        for (decoded, used), part, own in zip(results, parts, tokens, strict=True):
            whole.fill(own, decoded)
            usage.used |= used | {f"{n_busy} processes"}
            job.progress(len(part) * job.runs)
    return whole


def _work(
    score: Score, sentences: list[Sentence], request: Request, fast_paths: bool
) -> tuple[Decoded, set[str]]:
    """A process's part, and the fast paths that it has used."""
    with choice.computing(request.job.device, fast_paths) as own:
        own.is_long = True
        return score(sentences, request), own.working_paths()
