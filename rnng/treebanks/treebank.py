"""Clean trees, end to end in one array."""

from array import array
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from rnng.treebanks.trees import CLOSE, DUMMY_TAG, FIRST_LABEL, ROOT, Leaf, Tree, spans

_EXAMPLE_WORDS = 8


@dataclass
class Treebank:
    symbols: np.ndarray  # flat trees, whose leaves index `leaves`
    starts: np.ndarray  # of each tree, and the end of the last
    leaves: list[tuple[str, str]]  # word and tag
    labels: list[str]
    notes: list[str]  # what was guessed or left out, for the log
    contractions: dict[str, list[str]] = field(default_factory=dict)  # typed form to its words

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
        symbols, starts = spans(self.symbols, self.starts, trees)
        return replace(self, symbols=symbols, starts=starts, notes=[])

    def lengths(self) -> np.ndarray:
        """Of each tree, in words."""
        return np.add.reduceat(self.symbols >= 0, self.starts[:-1], dtype=int)

    def respelled(
        self, knows: Callable[[str], bool], respell: Callable[[list[str]], list[str]]
    ) -> "Treebank":
        """With the words of each tree that has an unknown one written another way."""
        symbols, leaves = self.symbols.copy(), {leaf: i for i, leaf in enumerate(self.leaves)}
        unknown = [i for i, (word, _) in enumerate(self.leaves) if not knows(word)]
        (places,) = np.nonzero(np.isin(symbols, unknown))
        for number in np.unique(self.starts.searchsorted(places, "right")):
            tree = symbols[self.starts[number - 1] : self.starts[number]]
            words, tags = zip(*(self.leaves[i] for i in tree[tree >= 0]), strict=True)
            written = zip(respell(list(words)), tags, strict=True)
            tree[tree >= 0] = [leaves.setdefault(leaf, len(leaves)) for leaf in written]
        return replace(self, symbols=symbols, leaves=list(leaves))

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
        n_words = np.count_nonzero(self.symbols >= 0)
        if self.used_labels() == [ROOT]:
            words = " ".join(leaf.word for leaf in example.leaves())
            return f"Read {len(self):,} sentences with {n_words:,} tokens, such as: {words[:600]}"
        return (
            f"Read {len(self):,} trees with {n_words:,} words and "
            f"{len(self.used_labels()):,} labels, such as {str(example)[:600]}"
        )

    @cached_property
    def _totals(self) -> np.ndarray:
        """How often each symbol occurs. Negative symbols index this from the end."""
        totals = np.zeros(len(self.leaves) + 1 + len(self.labels), int)
        np.add.at(totals, self.symbols, 1)
        return totals


class TreebankBuilder:
    """Gathers flat trees, numbering their leaves and labels as they come."""

    def __init__(self) -> None:
        self.leaves: dict[tuple[str, str], int] = {}
        self.labels = {ROOT: 0}
        self._symbols, self._lengths = array("i"), array("i")

    def __len__(self) -> int:
        return len(self._lengths)

    def add_numbered(self, symbols: np.ndarray, lengths: np.ndarray) -> None:
        self._symbols.frombytes(symbols.astype(np.intc, copy=False).tobytes())
        self._lengths.frombytes(lengths.astype(np.intc).tobytes())

    def add(self, tree: Tree) -> None:
        before = len(self._symbols)
        for node in tree.walk():
            if isinstance(node, Leaf):
                self._symbols.append(self.leaves.setdefault(node, len(self.leaves)))
            elif node:
                label = self.labels.setdefault(node.label, len(self.labels))
                self._symbols.append(FIRST_LABEL - label)
            else:
                self._symbols.append(CLOSE)
        self._lengths.append(len(self._symbols) - before)

    def add_flat(self, words: Sequence[str]) -> None:
        leaves = [self.leaves.setdefault((word, DUMMY_TAG), len(self.leaves)) for word in words]
        self._symbols.extend([FIRST_LABEL, *leaves, CLOSE])
        self._lengths.append(len(words) + 2)

    def treebank(self, notes: list[str]) -> Treebank:
        starts = np.concatenate([[0], np.cumsum(self._lengths, dtype=int)])
        symbols = np.asarray(self._symbols)
        return Treebank(symbols, starts, list(self.leaves), list(self.labels), notes)
