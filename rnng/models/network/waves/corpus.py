"""A treebank in a model's own pieces and labels, from which batches are cut."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from rnng.text.vocabulary import Vocabulary
from rnng.treebanks.transitions import Derivation, Strategy
from rnng.treebanks.treebank import Treebank
from rnng.treebanks.trees import CLOSE, FIRST_LABEL, ranges, spans


class Corpus(NamedTuple):
    """Words are spelled out in pieces batch by batch, so this is no larger than the treebank."""

    symbols: np.ndarray  # as in the treebank, and so is the next
    starts: np.ndarray
    usable: np.ndarray  # the trees whose labels the model has
    # What each symbol becomes is a span of `spelled`. Negative symbols index from the end.
    firsts: np.ndarray
    lengths: np.ndarray
    spelled: np.ndarray
    ends_token: np.ndarray

    @classmethod
    def of(cls, treebank: Treebank, vocabulary: Vocabulary, labels: Sequence[str]) -> "Corpus":
        numbers = {label: i for i, label in enumerate(labels)}
        spelled = vocabulary.encode_all([word for word, _ in treebank.leaves])
        spelled += [(FIRST_LABEL - numbers.get(label, 0),) for label in reversed(treebank.labels)]
        spelled.append((CLOSE,))
        lengths = np.fromiter(map(len, spelled), int)

        usable = np.arange(len(treebank))
        if labels and (unseen := set(treebank.used_labels()) - set(labels)):
            codes = [FIRST_LABEL - treebank.labels.index(label) for label in unseen]
            (at,) = np.nonzero(np.isin(treebank.symbols, codes))
            usable = np.delete(usable, np.searchsorted(treebank.starts, at, "right") - 1)
        return cls(
            treebank.symbols,
            treebank.starts,
            usable,
            np.cumsum(lengths) - lengths,
            lengths,
            np.fromiter(chain.from_iterable(spelled), int),
            vocabulary.ends_token,
        )

    def pieces(self) -> tuple[np.ndarray, np.ndarray]:
        """Those of all the trees, end to end, and how many each tree has."""
        is_word = self.symbols >= 0
        words = self.symbols.compress(is_word)
        lengths = np.add.reduceat(self.lengths[self.symbols] * is_word, self.starts[:-1])
        return self.spelled[ranges(self.firsts[words], self.lengths[words])], lengths

    def piece_counts(self) -> np.ndarray:
        occurrences = np.bincount(self.symbols.compress(self.symbols >= 0))
        lengths = self.lengths[: len(occurrences)]
        pieces = self.spelled[: lengths.sum()]
        return np.bincount(pieces, occurrences.repeat(lengths), len(self.ends_token))

    def derive(self, trees: np.ndarray, strategy: Strategy) -> tuple[Derivation, int]:
        """The actions of these trees, and their number of words."""
        symbols, _ = spans(self.symbols, self.starts, trees)
        spelled = self.spelled[ranges(self.firsts[symbols], self.lengths[symbols])]
        return strategy.derive(spelled, self.ends_token), int((symbols >= 0).sum())
