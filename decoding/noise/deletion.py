"""Lossy context (Futrell & Levy 2017): earlier words are lost, and the reader fills the gaps."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from decoding.channel import Channel, Weighed
from decoding.errors import require_rate
from decoding.noise.noise import Entry, Guess, Noise, read_unseen_words
from decoding.proposal import Ready, Samples
from decoding.protocol import LOG_ZERO, Arena, Kept, Word
from decoding.randomness import uniform


@dataclass(frozen=True)
class DeletionNoise(Noise, Channel):
    """Each earlier word is lost at this rate, and the reader knows it."""

    rate: float = 0.2

    def check(self) -> None:
        require_rate("noise.rate", self.rate)

    def channel(self, lexicon: Sequence[Entry]) -> Channel:
        return self

    def weigh(self, arena: Arena, kept: Kept, samples: Samples, word: Word) -> Weighed:
        def any_word(ready: Ready, keys: Tensor) -> Guess:
            tokens = arena.sample(ready.states[ready.of_sample], keys)
            table, token = tokens.unique(dim=0, return_inverse=True)
            return Guess(table, token, torch.zeros_like(token))

        everyone = torch.ones_like(samples.states, dtype=torch.bool)
        samples, _ = read_unseen_words(arena, samples, everyone, self.rate, any_word)
        weighed = super().weigh(arena, kept, samples, word)
        # The word is predicted from every prefix that could have left what is remembered.
        weighed.log_total = samples.log_weights.logsumexp(1)
        # A reader that loses this word goes on with the memory that it had before it.
        forgotten = uniform(word.keys, "forget") < self.rate
        weighed.remember = lambda new, chosen: _either(forgotten, kept, new)
        return weighed


def _either(use_old: Tensor, old: Kept, new: Kept) -> Kept:
    # Before the first token, memory is one place wide.
    missing = (0, new.states.shape[1] - old.states.shape[1])
    states = functional.pad(old.states, missing)
    log_weights = functional.pad(old.log_weights, missing, value=LOG_ZERO)
    use_old = use_old[:, None]
    return Kept(states.where(use_old, new.states), log_weights.where(use_old, new.log_weights))
