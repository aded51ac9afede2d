"""What the kinds of noise share: their options, and words that the reader cannot see."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from torch import Tensor

from decoding.channel import Channel
from decoding.options import Options
from decoding.proposal import Ready, Samples, advance, shift_distinct
from decoding.protocol import Arena, Measure, Token
from decoding.randomness import derive, digest, uniform


class Entry(NamedTuple):
    """A word of the model's lexicon."""

    text: str
    token: Token
    frequency: float


@dataclass(frozen=True)
class Noise(Options, ABC):
    @property
    def measures(self) -> tuple[Measure, ...]:
        """Those that its channel adds to every result."""
        return ()

    @abstractmethod
    def channel(self, lexicon: Sequence[Entry]) -> Channel: ...


class Guess(NamedTuple):
    """The word that each sample takes itself to read, which is `table[token]`."""

    table: Tensor
    token: Tensor
    log_weight: Tensor  # the total probability of the words that it was drawn from


Unseen = list[tuple[Tensor, Tensor]]  # for each round: flat sample numbers, and their tokens


def read_unseen_words(
    arena: Arena,
    samples: Samples,
    eligible: Tensor,
    rate: float,
    guess: Callable[[Ready, Tensor], Guess],
) -> tuple[Samples, Unseen]:
    """Let the `eligible` samples [readers, m] read any number of words that left no trace.

    Reading n such words has the weight rate^n. A sample reads one more with probability `rate`,
    so it stops at n with probability rate^n (1 - rate). Their ratio, 1 / (1 - rate), is all that
    its weight needs.
    """
    states, log_weights = samples.states.flatten().clone(), samples.log_weights.flatten().clone()
    (at,) = eligible.flatten().nonzero(as_tuple=True)
    log_weights[at] -= math.log1p(-rate)
    unseen: Unseen = []
    while len(at := at[uniform(samples.keys.take(at), "gap", len(unseen)) < rate]):
        keys = derive(samples.keys.take(at), digest("unseen", len(unseen)))
        ready = advance(arena, states[at], at.new_zeros(1), eligible.new_zeros(1), keys)
        table, token, log_weight = guess(ready, keys)
        log_weights[at] += ready.log_followed[ready.of_sample] + log_weight
        states[at] = shift_distinct(arena, ready.states[ready.of_sample], table, token)
        unseen.append((at, table[token]))
    shape = samples.states.shape
    return replace(samples, states=states.view(shape), log_weights=log_weights.view(shape)), unseen
