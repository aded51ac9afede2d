"""Particle filters that will read the same sentences, as those of a sweep do, read them together.

The first to ask decodes for all. The others' results wait here until they ask the same thing.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace

from decoding.decoder import Decoded
from decoding.ensemble import Ensemble
from decoding.particles import ParticleFilter
from rnng.backend import choice
from rnng.models.protocol import Model, Request

Sentences = Sequence[Sequence[str]]

# What may wait in memory, in tokens × runs, and the samples that a token may have at once.
_MOST_VALUES, _MOST_RECORDS, _MOST_SAMPLES = 2 * 10**7, 10**6, 2000
_present: ContextVar["Company | None"] = ContextVar("company", default=None)


class Company:
    def __init__(self, filters: Sequence[ParticleFilter]) -> None:
        self._to_come = list(dict.fromkeys(filters))
        self._waiting: dict[tuple[ParticleFilter, Hashable], tuple[Decoded, set[str]]] = {}

    @contextmanager
    def present(self) -> Iterator[None]:
        token = _present.set(self)
        try:
            yield
        finally:
            _present.reset(token)

    def score(self, model: Model, sentences: Sentences, request: Request) -> Decoded:
        own, job = request.decoder, request.job
        if not isinstance(own, ParticleFilter) or request.noise or job.state:
            return model.score(sentences, request)
        self._to_come = [other for other in self._to_come if other != own]
        question = _question(model, sentences, request)
        if (own, question) not in self._waiting:
            others = self._joining(own, sentences, request)
            if not others:
                return model.score(sentences, request)
            self._to_come = self._to_come[len(others) :]
            ensemble, n = Ensemble((own, *others)), 1 + len(others)
            job = replace(job, runs=n * job.runs, progress=_shared_by(n, job.progress))
            decoded = model.score(sentences, replace(request, decoder=ensemble, job=job))
            for member, part in zip(ensemble.filters, ensemble.parted(decoded), strict=True):
                self._waiting[member, question] = part, choice.current().used
        decoded, used = self._waiting.pop((own, question))
        choice.current().used |= used
        return decoded

    def _joining(
        self, own: ParticleFilter, sentences: Sentences, request: Request
    ) -> list[ParticleFilter]:
        """The next filters to come, as far as the limits allow."""
        job, n_samples, others = request.job, own.samples, []
        n_records = 0 if job.record is None else int(job.record.sum())
        room = min(_MOST_VALUES // sum(map(len, sentences)), _MOST_RECORDS // max(1, n_records))
        for other in self._to_come[: max(0, room // job.runs - 1)]:
            if (n_samples := n_samples + other.samples) > _MOST_SAMPLES:
                break
            others.append(other)
        return others


def score(model: Model, sentences: Sentences, request: Request) -> Decoded:
    """`model.score`, through the company that is present, if there is one."""
    company = _present.get()
    return company.score(model, sentences, request) if company else model.score(sentences, request)


def _question(model: Model, sentences: Sentences, request: Request) -> Hashable:
    """All that a result depends on, besides the filter."""
    job = request.job
    record = None if job.record is None else job.record.tobytes()
    texts = tuple(map(tuple, sentences))
    return model, texts, request.end, job.runs, job.seed, job.dtype, job.device, record


def _shared_by(n: int, progress: Callable[[float], object]) -> Callable[[float], object]:
    return lambda done: progress(done / n)
