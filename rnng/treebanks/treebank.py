"""Clean trees, end to end in one array."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rnng.treebanks.trees import CLOSE, FIRST_LABEL, Leaf, Tree, spans

_EXAMPLE_WORDS = 8


@dataclass
class Treebank:
    symbols: np.ndarray  # flat trees, whose leaves index `leaves`
    starts: np.ndarray  # of each tree, and the end of the last
    leaves: list[tuple[str, str]]  # word and tag
    labels: list[str]
    notes: list[str]  # what was guessed or left out, for the log

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __iter__(self) -> Iterator[Tree]:
        path = [Tree("", [])]
        for symbol in self.symbols.tolist():
            if symbol >= 0:
                path[-1].children.append(Leaf(*self.leaves[symbol]))
            elif symbol != CLOSE:
                path.append(Tree(self.labels[FIRST_LABEL - symbol], []))
            elif len(path) == 2:
                yield path.pop()
            else:
                path[-2].children.append(path.pop())

    def part(self, trees: np.ndarray) -> "Treebank":
        return Treebank(*spans(self.symbols, self.starts, trees), self.leaves, self.labels, [])

    def word_counts(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for (word, _), total in zip(self.leaves, self._totals.tolist(), strict=False):
            counts[word] = counts.get(word, 0) + total
        return +counts

    def used_labels(self) -> list[str]:
        return sorted(name for i, name in enumerate(self.labels) if self._totals[FIRST_LABEL - i])

    def summary(self) -> str:
        """The counts and one short tree, in which a misread form shows at once."""
        some = self.part(np.arange(min(len(self), 200)))
        example = min(some, key=lambda tree: abs(len(tree.leaves()) - _EXAMPLE_WORDS))
        return (
            f"Read {len(self):,} trees with {np.count_nonzero(self.symbols >= 0):,} words and "
            f"{len(self.used_labels()):,} labels, such as {str(example)[:600]}"
        )

    @cached_property
    def _totals(self) -> np.ndarray:
        """How often each symbol occurs. Negative symbols index this from the end."""
        totals = np.zeros(len(self.leaves) + 1 + len(self.labels), int)
        np.add.at(totals, self.symbols, 1)
        return totals
