"""Particle filters (Levy, Reali & Griffiths 2008).

m samples are extended from the k kept analyses until they shift the token. Their total
weight estimates its probability, and k of them are drawn to go on. With m = k this is the
plain filter. The product of a run's estimates is unbiased for the prefix probability.
"""

import math
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from decoding.channel import Channel
from decoding.errors import InputError, require_choice, require_whole
from decoding.proposal import shift_distinct, spread
from decoding.protocol import Arena, Kept, Pool, Step, Word
from decoding.resampling import SCHEMES
from decoding.search import Stepper
from decoding.weights import log_ratio, normalise

MAX_SAMPLES = 10_000_000


@dataclass(frozen=True)
class ParticleFilter(Stepper):
    """`k` particles. With `m`, the resampling filter, which extends m samples at each token."""

    k: int = 10
    m: int | None = None  # k: the plain filter
    scheme: str = "multinomial"
    channel: Channel = field(default=Channel(), repr=False, compare=False)

    stochastic = True

    def check(self) -> None:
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

    def through(self, channel: Channel) -> "ParticleFilter":
        return replace(self, channel=channel)

    def states_needed(self, runs: int) -> int:
        return 10 * math.isqrt(self.samples * runs)  # samples mostly take the same few paths

    def bytes_needed(self, runs: int, n_actions: int) -> int:
        return 200 * self.samples * runs

    def step(self, arena: Arena, kept: Kept, word: Word) -> Step:
        samples = self.channel.weigh(arena, kept, spread(kept, self.samples, word.keys), word)
        logp, log_weights = normalise(samples.log_weights)
        if samples.log_total is not None:
            logp = log_ratio(logp, samples.log_total)
        weights = log_weights.exp_()
        identities = torch.add(samples.token, samples.states, alpha=len(samples.table))
        chosen, new_log_weights = self.resample(weights, identities, word.keys)
        states = shift_distinct(
            arena, samples.states.gather(1, chosen), samples.table, samples.token.gather(1, chosen)
        )
        new = samples.remember(Kept(states, new_log_weights), chosen)
        return Step(logp, new, Pool(samples.states, weights, samples.token_logp), samples.measures)

    def resample(self, weights: Tensor, identities: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
        """The samples that go on [readers, k], and their log weights."""
        chosen, new_weights = SCHEMES[self.scheme](weights, identities, self.k, keys)
        return chosen, new_weights.log()
