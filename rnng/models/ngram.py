"""An n-gram model with interpolated modified Kneser-Ney smoothing (Chen & Goodman 1998).

It runs over a vocabulary's pieces and two more symbols, a sentence's end and its start. Each order
is a sorted table in which an n-gram's key is (the row of its first n - 1 symbols, its last symbol),
so counting is one sort an order, and looking up is one binary search.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch

from decoding.decoder import Decoded
from decoding.protocol import Sentence
from rnng.models.protocol import Request
from rnng.models.spelled import Stored, VocabularyModel
from rnng.text.spelling import Spelling
from rnng.text.vocabulary import Vocabulary

# For counts of 0, 1, 2 and more, where there is too little text to estimate them.
_FALLBACK_DISCOUNTS = np.array([0, 0.5, 1, 1.5])
_ABSENT = -1


class Table(NamedTuple):
    """The n-grams of one order."""

    keys: np.ndarray
    logp: np.ndarray  # of the last symbol after the others, with the lower orders mixed in
    log_left_over: np.ndarray  # for each row of the order below: what it leaves to that order


@dataclass(eq=False, repr=False)
class NGram(VocabularyModel):
    tables: list[Table]  # unigrams first
    vocabulary: Vocabulary
    spelling: Spelling
    lexicon: Mapping[str, float]

    kind = "ngram"

    def stored(self) -> Stored:
        tensors = {
            f"{order}.{name}": torch.from_numpy(column)
            for order, table in enumerate(self.tables, 1)
            for name, column in table._asdict().items()
        }
        return Stored({"order": len(self.tables)}, tensors)

    @classmethod
    def restored(
        cls, stored: Stored, vocabulary: Vocabulary, spelling: Spelling, lexicon: dict[str, float]
    ) -> "NGram":
        tables = [
            Table(*(stored.tensors[f"{order + 1}.{name}"].numpy() for name in Table._fields))
            for order in range(stored.description["order"])
        ]
        return cls(tables, vocabulary, spelling, lexicon)

    def score_pieces(self, sentences: list[Sentence], request: Request) -> Decoded:
        tokens = list(chain.from_iterable(sentences))
        lengths = np.array([sum(map(len, sentence)) for sentence in sentences])
        logp = self.logp(np.fromiter(chain.from_iterable(tokens), int), lengths)
        if not request.end:
            logp = np.delete(logp, np.cumsum(lengths + 1) - 1)
        sizes = np.array([len(token) or 1 for token in tokens])  # an end is a token without pieces
        request.job.progress(len(sentences))
        return Decoded(np.add.reduceat(logp, np.cumsum(sizes) - sizes)[:, None])

    def logp(self, pieces: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """For sentences that lie end to end: of each piece, and after them of each one's end."""
        n_symbols = len(self.tables[0].keys)
        symbols, is_start = _delimited(pieces, lengths, n_symbols)
        rows, logp = symbols.astype(int), self.tables[0].logp[symbols].astype(float)
        for table in self.tables[1:]:
            at, contexts = _contexts(rows, is_start)
            logp[at] += table.log_left_over[contexts]
            keys = contexts * n_symbols + symbols[at]
            places = table.keys.searchsorted(keys)
            is_seen = places < len(table.keys)
            is_seen[is_seen] = table.keys[places[is_seen]] == keys[is_seen]
            rows.fill(_ABSENT)
            rows[at[is_seen]] = places[is_seen]
            logp[at[is_seen]] = table.logp[places[is_seen]]
        return logp[~is_start]


def _delimited(
    pieces: np.ndarray, lengths: np.ndarray, n_symbols: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each sentence between its start and its end, which are the last symbol and the one before."""
    stops = np.cumsum(lengths)
    places = np.stack([stops - lengths, stops], 1).ravel()
    marks = np.tile([n_symbols - 1, n_symbols - 2], len(lengths))
    symbols = np.insert(pieces.astype(np.int32), places, marks)
    return symbols, symbols == n_symbols - 1


def _contexts(rows: np.ndarray, is_start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions that follow one with a row in the same sentence, and those rows."""
    (before,) = np.nonzero((rows[:-1] != _ABSENT) & ~is_start[1:])
    return before + 1, rows[before].astype(np.int64)


class _Counts(NamedTuple):
    keys: np.ndarray
    counts: np.ndarray
    shorter: np.ndarray  # the row of each n-gram without its first symbol


def estimate(pieces: np.ndarray, lengths: np.ndarray, n_pieces: int, order: int) -> list[Table]:
    """From sentences that lie end to end."""
    n_symbols = n_pieces + 2
    tables, lower = [], np.array([1 / (n_symbols - 1)])  # a start is never predicted
    for keys, counts, shorter in _count(*_delimited(pieces, lengths, n_symbols), n_symbols, order):
        contexts, taken = keys // n_symbols, _discounts(counts)[counts.clip(max=3)]
        totals = np.bincount(contexts, counts, len(lower))
        left_over = np.ones_like(lower)
        np.divide(np.bincount(contexts, taken, len(lower)), totals, left_over, where=totals > 0)
        lower = (counts - taken) / totals[contexts] + left_over[contexts] * lower[shorter]
        tables.append(Table(keys, *(np.log(x).astype(np.float32) for x in (lower, left_over))))
    return tables


def _count(symbols: np.ndarray, is_start: np.ndarray, n_symbols: int, order: int) -> list[_Counts]:
    """Below the highest order, an n-gram counts the distinct symbols that came before it."""
    unigrams = np.bincount(symbols[~is_start], minlength=n_symbols)
    counted = [_Counts(np.arange(n_symbols), unigrams, np.zeros(n_symbols, np.int32))]
    rows = symbols.copy()
    for _ in range(1, order):
        at, contexts = _contexts(rows, is_start)
        keys, places, counts = np.unique(
            contexts * n_symbols + symbols[at], return_inverse=True, return_counts=True
        )
        shorter = np.empty(len(keys), np.int32)
        shorter[places] = rows[at]
        # Nothing comes before an n-gram that starts a sentence, so that one keeps its own count.
        below = counted[-1].counts
        n_before = np.bincount(shorter, minlength=len(below))
        np.copyto(below, n_before, where=n_before > 0)
        counted.append(_Counts(keys, counts.astype(np.int32), shorter))
        rows.fill(_ABSENT)
        rows[at] = places
    return counted


def _discounts(counts: np.ndarray) -> np.ndarray:
    """For counts of 0, 1, 2 and more, from the numbers of n-grams that have a count of 1 to 4."""
    having, k = np.bincount(counts.clip(max=5), minlength=5)[1:5], np.arange(1, 4)
    if not having[:3].all():
        return _FALLBACK_DISCOUNTS
    discounts = k - (k + 1) * having[0] / (having[0] + 2 * having[1]) * having[1:] / having[:3]
    return np.append(0, discounts) if (discounts > 0).all() else _FALLBACK_DISCOUNTS
