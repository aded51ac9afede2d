"""Misperception (Levy 2008): P(perceived | meant) falls with the edit distance between them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor

from decoding.channel import Channel, Weighed
from decoding.errors import InputError, require_positive, require_rate, require_whole
from decoding.noise import beliefs
from decoding.noise.noise import Entry, Guess, Noise, read_unseen_words
from decoding.proposal import Ready, Samples, advance
from decoding.protocol import END, LOG_ZERO, Arena, Kept, Measure, Token, Word, pad
from decoding.randomness import categorical, uniform

ERROR_SIGNAL = Measure("eis_bits", "sum")
_SHORT_LENGTH, _N_SHORT = 3, 32


@dataclass(frozen=True)
class EditNoise(Noise):
    """A word is perceived as another in proportion to exp(-cost × edit distance)."""

    cost: float = 2.0
    miss: float = 0.0  # that a short word is not perceived
    insert: float = 0.0  # that a perceived word is a short one that was never there
    neighbours: int = 32
    lexicon_size: int = 5000

    def check(self) -> None:
        if self.cost != math.inf:
            require_positive("noise.cost", self.cost)
        require_rate("noise.miss", self.miss)
        require_rate("noise.insert", self.insert)
        require_whole("noise.neighbours", self.neighbours)
        require_whole("noise.lexicon_size", self.lexicon_size)

    @property
    def measures(self) -> tuple[Measure, ...]:
        return (ERROR_SIGNAL,)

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
        from rapidfuzz.distance import Levenshtein
        from rapidfuzz.process import cdist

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

    def weigh(self, arena: Arena, kept: Kept, samples: Samples, word: Word) -> Weighed:
        held = beliefs.Beliefs.of(kept)
        weighed = self._perceive(arena, held, samples, word)
        probes = beliefs.favouring_rare(held, samples, word.keys)
        after = self._perceive(arena, held, probes, word).log_weights
        weighed.measures[ERROR_SIGNAL] = beliefs.error_signal(kept, probes, after)
        return weighed

    def _perceive(
        self, arena: Arena, held: beliefs.Beliefs, samples: Samples, word: Word
    ) -> Weighed:
        """Each sample [readers, m] explains the perceived word in one of two ways.

        Either the word was never there, or the sample reads some missed short words and then
        one that may have been meant.
        """
        noise = self.noise
        is_short = torch.tensor(
            [token in self._short for token in word.tokens], device=arena.device
        )
        insert_rate = noise.insert * is_short[word.index, None].double()
        inserted = uniform(samples.keys, "insert") < insert_rate

        def short_word(ready: Ready, keys: Tensor) -> Guess:
            return _guess(arena, ready, [[(token, 1.0) for token in self._short]], keys)

        samples, missed = read_unseen_words(arena, samples, ~inserted, noise.miss, short_word)
        ready = advance(arena, samples.states, word.index[:, None], word.ends, samples.keys)
        meant = _guess(arena, ready, list(map(self.neighbours, word.tokens)), samples.keys)

        # Each way's weight is its probability over the chance that a sample tried it.
        not_inserted = torch.log((1 - noise.insert) / (1 - insert_rate))
        logp = meant.log_weight + (ready.log_followed[ready.of_sample] + not_inserted)
        one_short_word = -math.log(max(1, len(self._short)))
        log_weights = samples.log_weights + logp.masked_fill(inserted, one_short_word)
        token = meant.token.masked_fill(inserted, len(meant.table) - 1)  # the empty row

        def remember(new: Kept, chosen: Tensor) -> Kept:
            extended = held.of_samples(samples).extended(missed, meant.table[token])
            return new._replace(notes=extended.resampled(log_weights, chosen, new.log_weights))

        return Weighed(
            ready.states[ready.of_sample].where(~inserted, samples.states),
            token,
            log_weights,
            lambda: meant.log_weight.masked_fill(inserted, one_short_word),
            meant.table,
            remember=remember,
        )


def _guess(
    arena: Arena, ready: Ready, options: list[list[tuple[Token, float]]], keys: Tensor
) -> Guess:
    """Sum over the words that each sample may have read, and draw one of them.

    `options[ready.token]` lists them, each with P(perceived | meant). The last row of the
    table that comes back is empty.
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
    return Guess(
        table,
        ready.token[ready.of_sample] * width + column,
        scores.logsumexp(1)[ready.of_sample],
    )
