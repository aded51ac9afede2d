"""Where each tree of a file starts and ends, even if some trees' brackets do not balance.

The file is cut into *blocks* at every bracket that starts a line. A tree is one block, or
several if its inner brackets start lines too. Counting brackets is not enough: a missing `)`
and a later extra one would cancel, and after a fault an inner phrase would pass for a tree. So
each block is also judged on whether it looks like the start of a tree.
"""

from typing import NamedTuple

import numpy as np

LACKING = "the tree that starts here lacks a ')'"
EXCESS = "the tree that starts here has a ')' too many"


class Blocks(NamedTuple):
    edges: np.ndarray  # [blocks + 1], positions among the file's symbols
    labels: np.ndarray  # [blocks], the first symbol of each, as are the next two
    is_wrapper: np.ndarray  # the first bracket is like ROOT or has no label
    after_blank: np.ndarray  # an empty line comes before it


class Division(NamedTuple):
    spans: np.ndarray  # [any, 2], positions between which whole trees lie
    faults: list[tuple[int, str]]  # the position of each broken tree, and what is wrong
    recoverable: bool  # whether the trees after a broken one could be found


def divide(depth: np.ndarray, is_word: np.ndarray, blocks: Blocks) -> Division:
    """`depth` [symbols + 1] is the number of brackets that are open before each symbol."""
    edges = blocks.edges
    if len(edges) < 2:
        return Division(np.zeros((0, 2), int), [], True)
    level, lowest = depth[edges], np.minimum.reduceat(depth[1:], edges[:-1])
    is_whole = (level[1:] == level[:-1]) & (lowest >= level[:-1])
    if is_whole.all():
        return Division(np.array([[0, edges[-1]]]), [], True)
    has_words = np.logical_or.reduceat(is_word, edges[:-1])
    walk = _Walk(level, lowest, is_whole, has_words, blocks)
    spans, faults = walk.run()
    return Division(
        edges[np.array(spans, int).reshape(-1, 2)],
        [(int(edges[block]), reason) for block, reason in faults],
        walk.marked or walk.mostly_whole,
    )


class _Walk:
    """Goes through the blocks, joining them until their brackets balance."""

    def __init__(
        self,
        level: np.ndarray,
        lowest: np.ndarray,
        is_whole: np.ndarray,
        has_words: np.ndarray,
        blocks: Blocks,
    ) -> None:
        self.level, self.lowest, self.is_whole = level.tolist(), lowest.tolist(), is_whole
        self.lowest_later = np.minimum.accumulate(lowest[::-1])[::-1].tolist()
        self.has_words = has_words
        # Until the first fault, the blocks at level 0 are known to start trees.
        sound = np.minimum.accumulate(np.append(0, lowest[:-1])) >= 0
        roots = sound & (level[:-1] == 0)
        self.is_wrapped = blocks.is_wrapper[roots].mean() > 0.5
        spaced = blocks.after_blank[1:][roots[1:] if roots[1:].any() else is_whole[1:]]
        is_spaced = len(spaced) > 0 and spaced.mean() > 0.5
        self.marked = self.is_wrapped or is_spaced  # the file itself shows where trees start
        if self.is_wrapped:
            # A wrapper directly inside another one starts no second tree.
            looks_like_start = blocks.is_wrapper & np.append(True, has_words[:-1] | ~roots[:-1])
        elif is_spaced:
            looks_like_start = blocks.after_blank
        else:
            # A label seen once may be that of an inner phrase, after a `)` too many.
            labels, counts = np.unique(blocks.labels[roots], return_counts=True)
            looks_like_start = np.isin(blocks.labels, [blocks.labels[0], *labels[counts > 1]])
        self.starts = looks_like_start
        self.mostly_whole = is_whole[looks_like_start].sum() >= looks_like_start.sum() / 2
        self.mostly_whole &= looks_like_start.mean() > 0.5

    def run(self) -> tuple[list[tuple[int, int]], list[tuple[int, str]]]:
        spans: list[tuple[int, int]] = []
        faults: list[tuple[int, str]] = []
        first = 0
        while first < len(self.lowest):
            stop, fault = self._tree_from(first)
            if not fault:
                spans.append((first, stop))
                first = stop
                continue
            # An extra `)` ends a tree early, so what was taken for trees since is part of it.
            while fault == EXCESS and not self.starts[first] and spans and spans[-1][1] == first:
                first = spans.pop()[0]
            faults.append((first, fault))
            first = stop
            while first < len(self.lowest) and not self.starts[first]:
                first += 1
        return spans, faults

    def _tree_from(self, first: int) -> tuple[int, str | None]:
        """The block after this tree, and what is wrong with the tree, if anything."""
        base, last = self.level[first], first
        while self.lowest[last] >= base and self.level[last + 1] > base:
            last += 1
            never_closes = last == len(self.lowest) or self.lowest_later[last] > base
            if never_closes or (self.is_wrapped and self.starts[last]):
                return first + 1, LACKING
        if self._swallows_trees(first, last):
            return first + 1, LACKING
        return last + 1, EXCESS if self.lowest[last] < base else None

    def _swallows_trees(self, first: int, last: int) -> bool:
        """Whether these blocks are whole trees between two broken ones, and not one tree."""
        if last - first < 2 or not self.has_words[first] or not (self.marked or self.mostly_whole):
            return False
        between = slice(first + 1, last)
        return self.starts[last] and (self.is_whole[between] & self.starts[between]).mean() > 2 / 3
