"""Removes from scanned trees everything that is neither a word nor a phrase."""

import re
from itertools import filterfalse

import numpy as np

from rnng.errors import MAX_SENTENCE_TOKENS, MAX_TOKEN_CHARACTERS, MAX_TREE_DEPTH
from rnng.treebanks.brackets import Fault, Scan
from rnng.treebanks.conventions import ANNOTATIONS, METADATA, Conventions
from rnng.treebanks.trees import CLOSE, DUMMY_TAG, FIRST_LABEL, ROOT, WRAPPERS, Brackets, ranges

_GROUP = 4000  # trees cleaned at a time, whose arrays stay in the cache


def _category(label: str, n_parts: int | None) -> str:
    """`NP-SBJ-1` is an NP, and `grup.nom.ms` in two parts is a `grup.nom`."""
    if label in WRAPPERS:
        return ROOT
    label = label if label.startswith("-") else re.split(r"(?<=.)[-=;|*]", label)[0]
    return ".".join(label.split(".")[:n_parts]) or label


class _Group:
    """Some trees. Arrays have an entry for each symbol, each bracket or each word."""

    def __init__(self, raw: np.ndarray) -> None:
        self.raw, brackets = raw, Brackets(raw)
        self.opens, self.closes, self.counts = brackets.opens, brackets.closes, brackets.counts
        self.label = (FIRST_LABEL - raw[self.opens]).astype(int)
        self.depth = brackets.depth[self.opens]
        (among_children,) = np.nonzero(raw[brackets.children] >= 0)
        self.words = brackets.children[among_children]  # their positions
        self.holder = np.repeat(np.arange(len(self.opens)), self.counts)[among_children]


class Cleaner:
    """Cleans one file's trees, numbering leaves and labels in tables that files share."""

    def __init__(
        self,
        scanned: Scan,
        conventions: Conventions,
        label_parts: int | None,
        leaves: dict[tuple[str, str], int],
        labels: dict[str, int],
    ) -> None:
        self.scanned, self.conventions, self.leaves = scanned, conventions, leaves
        self.faults: list[Fault] = []
        self.n_wordless = 0  # trees that hold only markup
        self.n_lost = 0  # words in faulty trees
        names = scanned.labels
        numbers = [labels.setdefault(_category(name, label_parts), len(labels)) for name in names]
        self._label_codes = FIRST_LABEL - np.array(numbers, np.int32)
        self._is_wrapper = np.array([name in WRAPPERS for name in names])
        self._is_aside = np.array([name in METADATA or name in ANNOTATIONS for name in names])
        self._is_blank = np.array([name == "" for name in names])
        self._is_long = np.fromiter(map(len, scanned.words), int) > MAX_TOKEN_CHARACTERS
        self._leaf_codes: dict[int, int] = {}

    def clean(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each group of trees, its flat trees and their lengths."""
        return [self._clean(first) for first in range(0, len(self.scanned.lines), _GROUP)]

    def _clean(self, first: int) -> tuple[np.ndarray, np.ndarray]:
        starts = self.scanned.starts[first : first + _GROUP + 1]
        group = _Group(self.scanned.symbols[starts[0] : starts[-1]])
        starts = starts - starts[0]
        symbols = group.raw.copy()
        symbols[group.opens] = self._label_codes[group.label]
        symbols[group.words] = self._codes(group.raw[group.words], group.label[group.holder])

        keep = self._real_words(group, symbols)
        words_before = np.cumsum(keep, dtype=np.int32)
        n_words = words_before[group.closes] - words_before[group.opens]
        is_phrase = self._phrases(group, n_words)
        # A tree that is only a tag and a word becomes a ROOT over that word.
        is_lone = (group.depth == 1) & (n_words > 0) & (group.raw[group.opens + 1] >= 0)
        is_lone &= ~is_phrase
        symbols[group.opens[is_lone]] = FIRST_LABEL
        is_phrase |= is_lone

        is_bad = np.zeros(len(starts) - 1, bool)
        for reason, positions in self._checks(group, keep, n_words, is_phrase).items():
            trees = np.unique(np.searchsorted(starts, positions, "right") - 1)
            self.faults += [
                (int(self.scanned.lines[first + i]), reason) for i in trees[~is_bad[trees]]
            ]
            is_bad[trees] = True
        in_bad = np.repeat(is_bad, np.diff(starts))
        self.n_lost += int(np.count_nonzero(keep & in_bad))
        keep[group.opens.compress(is_phrase)] = keep[group.closes.compress(is_phrase)] = True
        keep &= ~in_bad
        lengths = np.add.reduceat(keep, starts[:-1], dtype=int)
        self.n_wordless += int(((lengths == 0) & ~is_bad).sum())
        return symbols.compress(keep), lengths[lengths > 0]

    def _codes(self, words: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The code of each word under its label, or -1 for markup."""
        names, codes, conventions = self.scanned.labels, self._leaf_codes, self.conventions
        pairs, inverse = np.unique(
            words.astype(np.int64) * len(names) + labels, return_inverse=True
        )
        listed = pairs.tolist()
        for pair in filterfalse(codes.__contains__, listed):
            word, tag = self.scanned.words[pair // len(names)], names[pair % len(names)]
            if conventions.is_markup(word, tag):
                codes[pair] = -1
            else:
                word = conventions.without_lemma(word) if conventions.lemma_hyphens else word
                leaf = (word, tag if conventions.tagged else DUMMY_TAG)
                codes[pair] = self.leaves.setdefault(leaf, len(self.leaves))
        return np.fromiter(map(codes.__getitem__, listed), np.int32, len(listed))[inverse]

    def _real_words(self, group: _Group, symbols: np.ndarray) -> np.ndarray:
        """Which symbols are words of the sentence, and neither markup nor lemmas."""
        keep, aside = symbols >= 0, self._is_aside[group.label]
        keep[ranges(group.opens[aside], (group.closes - group.opens)[aside])] = False
        if self.conventions.lemma_fields:
            keep[group.words[group.raw[group.words - 1] >= 0]] = False
        return keep

    def _phrases(self, group: _Group, n_words: np.ndarray) -> np.ndarray:
        """Which brackets stay: not tags, nor those left empty, nor needless wrappers."""
        is_phrase, is_wrapper = n_words > 0, self._is_wrapper[group.label]
        if self.conventions.tagged:
            is_phrase[group.holder[~is_wrapper[group.holder]]] = False
        (phrases,) = np.nonzero(is_phrase)
        by_position = phrases[np.argsort(group.opens[phrases])]
        outer, inner = by_position[:-1], by_position[1:]
        covered = (group.closes[inner] < group.closes[outer]) & (n_words[inner] == n_words[outer])
        is_phrase[outer[covered & is_wrapper[outer]]] = False
        return is_phrase

    def _checks(
        self, group: _Group, keep: np.ndarray, n_words: np.ndarray, is_phrase: np.ndarray
    ) -> dict[str, np.ndarray]:
        """For each kind of fault, the positions at which it occurs."""
        conventions, opens, words = self.conventions, group.opens, group.words
        is_untagged = keep[words] & (group.counts[group.holder] > 1) & conventions.tagged
        if conventions.lemma_fields or conventions.lemma_brackets:
            # A tag may then hold more than its word, but still no phrase.
            own_words = np.bincount(group.holder[keep[words]], minlength=len(opens))
            is_untagged &= (n_words > own_words)[group.holder]
        is_blank = self._is_blank[group.label]
        empty = opens[(group.counts == 0) & ~is_blank & (group.depth > 1)]
        is_only_child = (group.raw[empty - 1] <= FIRST_LABEL) & (group.raw[empty + 2] == CLOSE)
        return {
            "a word has no tag, unlike the rest (data.tags=false reads a treebank without)": words[
                is_untagged
            ],
            "a word stands in brackets of its own, as in (NN (owls))": empty[is_only_child],
            "a bracket inside the tree has no label": opens[
                is_phrase & is_blank & (group.depth > 1)
            ],
            f"the tree is over {MAX_TREE_DEPTH} deep": opens[
                is_phrase & (group.depth > MAX_TREE_DEPTH)
            ],
            f"the tree has over {MAX_SENTENCE_TOKENS} words": opens[n_words > MAX_SENTENCE_TOKENS],
            f"a word has over {MAX_TOKEN_CHARACTERS} characters": words[
                self._is_long[group.raw[words]] & keep[words]
            ],
        }
