"""Channels that misperceive or forget words. Samples then carry their own guess at the text.

Edit noise follows Levy (2008), and deletion follows Futrell & Levy (2017).
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist
from torch import Tensor
from torch.nn import functional

from decoding.beliefs import Unseen, believe, error_signal, favouring_rare_beliefs, with_beliefs
from decoding.errors import InputError, require_positive, require_rate, require_whole
from decoding.particles import Channel, Reading
from decoding.proposal import Ready, Samples, advance, shift_distinct
from decoding.protocol import END, LOG_ZERO, Arena, Kept, Token, Word, pad
from decoding.randomness import categorical, derive, digest, uniform

_SHORT_LENGTH, _N_SHORT = 3, 32


class Entry(NamedTuple):
    text: str
    token: Token
    frequency: float


@dataclass(frozen=True)
class DeletionNoise(Channel):
    """Each earlier word is lost at this rate, and the reader knows it."""

    rate: float = 0.2

    def __post_init__(self) -> None:
        require_rate("noise.rate", self.rate)

    def channel(self, lexicon: Sequence[Entry]) -> Channel:
        return self

    def read(self, arena: Arena, kept: Kept, samples: Samples, word: Word) -> Reading:
        def any_word(ready: Ready, keys: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            tokens = arena.sample(ready.states[ready.of_sample], keys)
            table, token = tokens.unique(dim=0, return_inverse=True)
            return table, token, torch.zeros_like(token)

        everyone = torch.ones_like(samples.states, dtype=torch.bool)
        samples, _ = _unseen_words(arena, samples, everyone, self.rate, any_word)
        reading = super().read(arena, kept, samples, word)
        # The word is predicted from every prefix that could have left what is remembered.
        reading.log_total = samples.log_weights.logsumexp(1)
        forgotten = uniform(word.keys, "forget") < self.rate
        reading.remember = lambda new, chosen: _either(forgotten, kept, new)
        return reading


def _either(use_old: Tensor, old: Kept, new: Kept) -> Kept:
    # Before the first token, memory is one place wide.
    missing = (0, new.states.shape[1] - old.states.shape[1])
    states = functional.pad(old.states, missing)
    log_weights = functional.pad(old.log_weights, missing, value=LOG_ZERO)
    use_old = use_old[:, None]
    return Kept.of(states.where(use_old, new.states), log_weights.where(use_old, new.log_weights))


@dataclass(frozen=True)
class EditNoise:
    """A word is perceived as another in proportion to exp(-cost × edit distance)."""

    cost: float = 2.0
    miss: float = 0.0  # that a short word is not perceived
    insert: float = 0.0  # that a perceived word is a short one that was never there
    neighbours: int = 32
    lexicon_size: int = 5000

    def __post_init__(self) -> None:
        require_positive("noise.cost", self.cost)
        require_rate("noise.miss", self.miss)
        require_rate("noise.insert", self.insert)
        require_whole("noise.neighbours", self.neighbours)
        require_whole("noise.lexicon_size", self.lexicon_size)

    def channel(self, lexicon: Sequence[Entry]) -> "EditChannel":
        if not lexicon:
            raise InputError("noise=edit needs word counts, which this model lacks: use another.")
        return EditChannel(self, lexicon[: self.lexicon_size])


class EditChannel(Channel):
    """Words outside the lexicon are perceived as they are, and nothing is mistaken for them."""

    def __init__(self, noise: EditNoise, lexicon: Sequence[Entry]) -> None:
        self.noise, self.lexicon = noise, lexicon
        self._number = {entry.token: i for i, entry in enumerate(lexicon)}
        self._texts = [entry.text for entry in lexicon]
        self._short = [e.token for e in lexicon if len(e.text) <= _SHORT_LENGTH][:_N_SHORT]
        self._frequencies = np.array([entry.frequency for entry in lexicon])
        if (noise.miss or noise.insert) and not self._short:
            raise InputError("noise.miss and noise.insert need short words; the model has none.")
        self.neighbours = cache(self._neighbours)
        self._total = cache(lambda i: self._similarities(i).sum())

    def _similarities(self, i: int) -> np.ndarray:
        distances = cdist([self._texts[i]], self._texts, scorer=Levenshtein.distance)[0]
        return np.power(math.exp(-self.noise.cost), distances)

    def _neighbours(self, perceived: Token) -> list[tuple[Token, float]]:
        """Words that may have been meant, each with P(perceived | meant)."""
        if perceived not in self._number:
            return [(perceived, 1.0)]
        i = self._number[perceived]
        similarities = self._similarities(i)
        plausibility = similarities * self._frequencies
        plausibility[i] = np.inf
        found = []
        for j in np.argsort(-plausibility, kind="stable")[: self.noise.neighbours].tolist():
            token = self.lexicon[j].token
            seen = 1 - self.noise.miss * (token in self._short)
            found.append((token, seen * similarities[j] / self._total(j)))
        return found

    def read(self, arena: Arena, kept: Kept, samples: Samples, word: Word) -> Reading:
        reading = self._perceive(arena, kept, samples, word)
        probes = favouring_rare_beliefs(kept, samples, word.keys)
        after = self._perceive(arena, kept, probes, word).log_weights
        reading.measures["eis_bits"] = error_signal(kept, probes, after)
        return reading

    def _perceive(self, arena: Arena, kept: Kept, samples: Samples, word: Word) -> Reading:
        device, noise = arena.device, self.noise
        earlier = kept.beliefs.gather(1, samples.source)
        insertable = torch.tensor([token in self._short for token in word.tokens], device=device)
        insert_rate = noise.insert * insertable[word.index, None].double()
        inserted = uniform(samples.keys, "insert") < insert_rate

        def short_word(ready: Ready, keys: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            return _weigh(arena, ready, [[(token, 1.0) for token in self._short]], keys)

        samples, missed = _unseen_words(arena, samples, ~inserted, noise.miss, short_word)
        ready = advance(arena, samples.states, word.index[:, None], word.ends, samples.keys)
        options = [self.neighbours(token) for token in word.tokens]
        table, token, logp = _weigh(arena, ready, options, samples.keys)
        logp += ready.log_followed[ready.of_sample] + torch.log(
            (1 - noise.insert) / (1 - insert_rate)
        )
        logp = logp.masked_fill(inserted, -math.log(max(1, len(self._short))))
        log_weights = samples.log_weights + logp
        token = token.masked_fill(inserted, len(table) - 1)
        return Reading(
            ready.states[ready.of_sample].where(~inserted, samples.states),
            token,
            log_weights,
            table,
            remember=lambda new, chosen: with_beliefs(
                new,
                chosen,
                believe(earlier, missed, table, token),
                log_weights,
                kept.corrections.gather(1, samples.source),
            ),
        )


def _weigh(
    arena: Arena, ready: Ready, options: list[list[tuple[Token, float]]], keys: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Sum over the words that each sample may have read, and draw one of them.

    Returns a table of tokens whose last row is empty, each sample's row, and its log sum.
    """
    width = max(map(len, options))
    flat = [option for row in options for option in row + [(END, 0.0)] * (width - len(row))]
    table = pad([token for token, _ in flat] + [END], arena.device)
    emission = torch.tensor([p for _, p in flat], dtype=torch.float64, device=arena.device)
    scores = emission.log().view(-1, width)[ready.token]
    row, column = (scores > LOG_ZERO).nonzero(as_tuple=True)
    scores[row, column] += arena.token_logp(
        ready.states[row], table[ready.token[row] * width + column]
    )
    column = categorical(scores, ready.of_sample, keys, "word") % width
    return (
        table,
        ready.token[ready.of_sample] * width + column,
        scores.logsumexp(1)[ready.of_sample],
    )


def _unseen_words(
    arena: Arena,
    samples: Samples,
    eligible: Tensor,
    rate: float,
    choose: Callable[[Ready, Tensor], tuple[Tensor, Tensor, Tensor]],
) -> tuple[Samples, Unseen]:
    """Let samples read words that left no trace, each with weight `rate`.

    Another word is proposed with that same probability, so the two cancel, and only the
    choice to stop needs a correction.
    """
    states, log_weights = samples.states.flatten().clone(), samples.log_weights.flatten().clone()
    (at,) = eligible.flatten().nonzero(as_tuple=True)
    log_weights[at] -= math.log1p(-rate)
    unseen: Unseen = []
    while len(at := at[uniform(samples.keys.take(at), "gap", len(unseen)) < rate]):
        keys = derive(samples.keys.take(at), digest("unseen", len(unseen)))
        ready = advance(arena, states[at], at.new_zeros(1), eligible.new_zeros(1), keys)
        table, token, logp = choose(ready, keys)
        log_weights[at] += ready.log_followed[ready.of_sample] + logp
        states[at] = shift_distinct(arena, ready.states[ready.of_sample], table, token)
        unseen.append((at, table[token]))
    shape = samples.states.shape
    return replace(samples, states=states.view(shape), log_weights=log_weights.view(shape)), unseen
