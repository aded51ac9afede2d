"""Particle filters (Levy, Reali & Griffiths 2008).

m samples are extended from the k kept analyses until they shift the token. Their total
weight estimates its probability, and k of them are drawn to go on. With m = k this is the
plain filter. The product of a run's estimates is unbiased for the prefix probability.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor

from decoding.errors import InputError, require_choice, require_whole
from decoding.proposal import Samples, advance, shift_distinct, spread
from decoding.protocol import Arena, Kept, Step, Word
from decoding.resampling import SCHEMES
from decoding.weights import log_ratio, normalise

MAX_SAMPLES = 10_000_000


@dataclass
class Reading:
    """Samples that are about to shift `table[token]`, weighted by the evidence."""

    states: Tensor  # [readers, m], as are the next two
    token: Tensor
    log_weights: Tensor
    table: Tensor
    log_total: Tensor | None = None  # [readers], what the weights are out of, if not 1
    # Amends the new memory, given which samples were chosen for it.
    remember: Callable[[Kept, Tensor], Kept] = lambda new, chosen: new
    measures: dict[str, Tensor] = field(default_factory=dict)


class Channel:
    """What lies between the sentence and the reader. This one delivers every word intact."""

    def read(self, arena: Arena, kept: Kept, samples: Samples, word: Word) -> Reading:
        ready = advance(arena, samples.states, word.index[:, None], word.ends, samples.keys)
        logp = ready.log_followed + arena.token_logp(ready.states, word.table[ready.token])
        return Reading(
            ready.states.take(ready.of_sample),
            word.index[:, None].expand_as(ready.of_sample),
            samples.log_weights + logp.take(ready.of_sample),
            word.table,
        )


@dataclass(frozen=True)
class ParticleFilter:
    k: int = 10
    m: int | None = None  # k: the plain filter
    scheme: str = "multinomial"
    channel: Channel = field(default=Channel(), repr=False, compare=False)

    stochastic = True

    def __post_init__(self) -> None:
        require_whole("decoder.k", self.k)
        require_whole("decoder.m", self.samples)
        require_choice("decoder.scheme", self.scheme, SCHEMES)
        if self.samples < self.k:
            raise InputError(f"decoder.m={self.m} is below decoder.k={self.k}: give m >= k.")
        if self.samples > MAX_SAMPLES:
            raise InputError(
                f"{self.samples:,} particles: use at most {MAX_SAMPLES:,}, and more runs."
            )

    @property
    def samples(self) -> int:
        return self.k if self.m is None else self.m

    def demand(self, runs: int, n_actions: int) -> tuple[int, int]:
        # Samples mostly take the same few paths.
        return 10 * math.isqrt(self.samples * runs), 200 * self.samples * runs

    def step(self, arena: Arena, kept: Kept, word: Word) -> Step:
        reading = self.channel.read(arena, kept, spread(kept, self.samples, word.keys), word)
        logp, log_weights = normalise(reading.log_weights)
        weights = log_weights.exp_()
        identities = torch.add(reading.token, reading.states, alpha=len(reading.table))
        chosen, new_weights = SCHEMES[self.scheme](weights, identities, self.k, word.keys)
        states = shift_distinct(
            arena, reading.states.gather(1, chosen), reading.table, reading.token.gather(1, chosen)
        )
        new = reading.remember(Kept.of(states, new_weights.log()), chosen)
        if reading.log_total is not None:
            logp = log_ratio(logp, reading.log_total)
        return Step(logp, new, weights, reading.measures)
