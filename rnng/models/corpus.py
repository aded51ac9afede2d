"""A treebank in a model's own pieces and labels, from which batches are cut."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from rnng.text.transitions import Derivation, Strategy
from rnng.text.treebank import Treebank
from rnng.text.trees import CLOSE, FIRST_LABEL, ranges
from rnng.text.vocabulary import Vocabulary


class Corpus:
    """Words are spelled out in pieces batch by batch, so this is no larger than the treebank."""

    def __init__(
        self, treebank: Treebank, vocabulary: Vocabulary, labels: Sequence[str], strategy: Strategy
    ) -> None:
        self._treebank, self._strategy, self._ends_token = treebank, strategy, vocabulary.ends_token
        numbers = {label: i for i, label in enumerate(labels)}
        # What each symbol becomes. Negative symbols index these from the end.
        spelled = vocabulary.encode_all([leaf.word for leaf in treebank.leaves])
        spelled += [(FIRST_LABEL - numbers.get(label, 0),) for label in reversed(treebank.labels)]
        spelled.append((CLOSE,))
        self._lengths = np.fromiter(map(len, spelled), int)
        self._firsts = np.cumsum(self._lengths) - self._lengths
        self._spelled = np.fromiter(chain.from_iterable(spelled), int)

        self.new_labels = sorted(set(treebank.used_labels()) - set(labels)) if labels else []
        codes = [FIRST_LABEL - treebank.labels.index(label) for label in self.new_labels]
        affected = np.searchsorted(
            treebank.starts, np.flatnonzero(np.isin(treebank.symbols, codes)), "right"
        )
        self.usable = np.setdiff1d(np.arange(len(treebank)), affected - 1)

    def derive(self, trees: np.ndarray) -> tuple[Derivation, int]:
        """The actions of these trees, and their number of words."""
        symbols = self._treebank.part(trees).symbols
        spelled = self._spelled[ranges(self._firsts[symbols], self._lengths[symbols])]
        return self._strategy.derive(spelled, self._ends_token), int((symbols >= 0).sum())
