"""Trees in two forms: nested, for printing and scoring, and flat, for arithmetic.

A flat tree lists its brackets and leaves in reading order as integers: a leaf is its
index (>= 0), a closing bracket is CLOSE, and the opening of label i is `FIRST_LABEL - i`.
Many trees lie end to end in one array.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

CLOSE, FIRST_LABEL = -1, -2
DUMMY_TAG = "XX"
ROOT = "ROOT"  # given to a tree whose top is not a single phrase
WRAPPERS = {"", ROOT, "TOP", "S1", "VROOT"}  # what files put around a tree


class Leaf(NamedTuple):
    word: str
    tag: str = DUMMY_TAG


@dataclass
class Tree:
    label: str
    children: list["Tree | Leaf"]

    def walk(self) -> Iterator["Tree | Leaf | None"]:
        """Each phrase as it opens, each leaf, and None where a phrase closes."""
        pending: list[Tree | Leaf | None] = [self]
        while pending:
            node = pending.pop()
            yield node
            if isinstance(node, Tree):
                pending += [None, *reversed(node.children)]

    def leaves(self) -> list[Leaf]:
        return [node for node in self.walk() if isinstance(node, Leaf)]

    def with_leaves(self, leaves: list[Leaf]) -> "Tree":
        """Put these in place of the tree's own, in order."""
        remaining, pending = iter(leaves), [(self, 0)]
        while pending:
            phrase, i = pending.pop()
            if i < len(phrase.children):
                pending.append((phrase, i + 1))
                if isinstance(child := phrase.children[i], Tree):
                    pending.append((child, 0))
                else:
                    phrase.children[i] = next(remaining)
        return self

    def __str__(self) -> str:
        parts = []
        for node in self.walk():
            if isinstance(node, Leaf):
                parts.append(f" ({escape(node.tag)} {escape(node.word)})")
            else:
                parts.append(")" if node is None else f" ({escape(node.label)}")
        return "".join(parts)[1:]


def escape(word: str) -> str:
    return re.sub(r"\s", "_", word.replace("(", "-LRB-").replace(")", "-RRB-"))


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The concatenation of `arange(start, start + length)`."""
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())


def spans(
    values: np.ndarray, starts: np.ndarray, which: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Some of the spans that `starts` cuts `values` into, end to end, and their new starts."""
    lengths = starts[which + 1] - starts[which]
    return values[ranges(starts[which], lengths)], np.concatenate([[0], np.cumsum(lengths)])


def stable_order(small: np.ndarray) -> np.ndarray:
    """A stable argsort, by radix where the values allow it."""
    fits = small.size == 0 or small.max() < 2**15
    return np.argsort(small.astype(np.int16) if fits else small, kind="stable")


class Brackets:
    """Who contains whom in flat trees, found with one sort and no walk.

    Sorted by depth, each opening bracket is directly followed by its children, where a
    phrase is represented by its closing bracket. Phrases are numbered in that order.
    """

    def __init__(self, symbols: np.ndarray) -> None:
        is_open, is_close = symbols <= FIRST_LABEL, symbols == CLOSE
        self.depth = np.cumsum(is_open.view(np.int8) - is_close.view(np.int8), dtype=np.int32)
        order = stable_order(self.depth)
        ordered = symbols.take(order)
        # `compress` is several times faster than indexing by an irregular mask.
        self.closes = order.compress(ordered == CLOSE)
        inside = np.count_nonzero(self.depth == 0)
        order, heads = order[inside:], ordered[inside:] <= FIRST_LABEL
        (places,) = np.nonzero(heads)
        self.opens = order[places]
        self.children = order.compress(~heads)  # grouped by phrase
        self.counts = np.diff(places, append=len(order)) - 1
        self.firsts = np.cumsum(self.counts) - self.counts  # into `children`
