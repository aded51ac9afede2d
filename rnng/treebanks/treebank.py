"""Bracketed treebanks, cleaned of everything that is not a word or a phrase."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse
from pathlib import Path

import numpy as np

from rnng.errors import MAX_SENTENCE_TOKENS, MAX_TOKEN_CHARACTERS, MAX_TREE_DEPTH, InputError
from rnng.files import PathLike, find_files, read_text, suffix
from rnng.treebanks.brackets import Fault, Scan, scan
from rnng.treebanks.trees import CLOSE, DUMMY_TAG, FIRST_LABEL, Brackets, Leaf, Tree, ranges, spans

ROOT = "ROOT"  # given to a tree whose top is not a single phrase
_WRAPPERS = {"", ROOT, "TOP", "S1", "VROOT"}
_METADATA = {"META", "METADATA"}
_TRACE = re.compile(r"(\*[^*]+\*|\*|0)([-=]\d+)*")
_LITERAL_TAG = re.compile(r"(NUM|CD|SYM|NFP|PU|LS)\b")  # under these, `0` and `*` are words
_GROUP = 4000  # trees cleaned at a time


@dataclass(frozen=True)
class Reading:
    """How to read a treebank."""

    tags: bool | None = None  # whether words have part-of-speech tags; None: as the file shows
    cut_lemmas: bool = False
    skip_bad: bool = False
    encoding: str | None = None


@dataclass
class Treebank:
    symbols: np.ndarray  # flat trees, whose leaves index `leaves`
    starts: np.ndarray  # of each tree, and the end of the last
    leaves: list[tuple[str, str]]  # word and tag
    labels: list[str]
    skipped: list[str]  # what was left out, for the log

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

    @cached_property
    def _totals(self) -> np.ndarray:
        """How often each symbol occurs. Negative symbols index this from the end."""
        totals = np.zeros(len(self.leaves) + 1 + len(self.labels), int)
        np.add.at(totals, self.symbols, 1)
        return totals


def read_treebank(
    source: PathLike | Sequence[PathLike], reading: Reading | None = None
) -> Treebank:
    reading = reading or Reading()
    leaves: dict[tuple[str, str], int] = {}
    labels = {ROOT: 0}
    parts, skipped = [], []
    for path in find_files(source):
        scanned = scan(read_text(path, reading.encoding))
        cleaner = _Cleaner(path, scanned, reading, leaves, labels)
        parts += [cleaner.clean(first) for first in range(0, len(scanned.lines), _GROUP)]
        if faults := sorted(scanned.faults + cleaner.faults):
            first_fault = "line {}: {}".format(*faults[0])
            if not reading.skip_bad:
                raise InputError(f"{path}, {first_fault}. Mend it, or give data.skip_bad=true.")
            skipped.append(f"{path}: skipped {len(faults)} bad trees; the first at {first_fault}.")
        if cleaner.wordless:
            skipped.append(f"{path}: skipped {cleaner.wordless} trees that hold only markup.")
    if not sum(len(lengths) for _, lengths in parts):
        raise InputError(f"{source} holds no trees: give bracketed trees, as in (S (NP …) (VP …)).")
    symbols, lengths = (np.concatenate(column) for column in zip(*parts, strict=True))
    starts = np.concatenate([[0], np.cumsum(lengths)])
    return Treebank(symbols, starts, list(leaves), list(labels), skipped)


def _category(label: str) -> str:
    """`NP-SBJ-1` is an NP."""
    return label if label.startswith("-") else re.split(r"(?<=.)[-=;|]", label)[0]


def _cut_lemma(word: str) -> str:
    # The middle hyphen, since a hyphenated word has a hyphenated lemma.
    hyphens = [i for i in range(1, len(word) - 1) if word[i] == "-"]
    return word[: hyphens[len(hyphens) // 2]] if hyphens else word


class _Cleaner:
    """Cleans one file's trees, numbering leaves and labels in tables that files share."""

    def __init__(
        self,
        path: Path,
        scanned: Scan,
        reading: Reading,
        leaves: dict[tuple[str, str], int],
        labels: dict[str, int],
    ) -> None:
        self.scanned, self.reading, self.leaves = scanned, reading, leaves
        self.faults: list[Fault] = []
        self.wordless = 0
        names = scanned.labels
        # The Penn historical corpora and their kin write empty elements without -NONE-.
        self.historical = "-NONE-" not in names and (
            suffix(path) == ".psd"
            or any(word.startswith(("*T*", "*pro*")) for word in scanned.words)
            or ("ID" in names and "" in names)
        )
        self.tagged = self._looks_tagged() if reading.tags is None else reading.tags
        categories = [ROOT if name in _WRAPPERS else _category(name) for name in names]
        self.label_codes = np.array(
            [FIRST_LABEL - labels.setdefault(name, len(labels)) for name in categories], np.int32
        )
        self.is_wrapper = np.array([name in _WRAPPERS for name in names])
        self.is_metadata = np.array([name in _METADATA for name in names])
        self.is_blank = np.array([name == "" for name in names])
        self.is_long = np.fromiter(map(len, scanned.words), int) > MAX_TOKEN_CHARACTERS
        words = map(_cut_lemma, scanned.words) if reading.cut_lemmas else scanned.words
        self.spelled = [unicodedata.normalize("NFC", word) for word in words]
        self.leaf_codes: dict[int, int] = {}

    def _looks_tagged(self) -> bool:
        symbols = self.scanned.symbols[: 2**22]
        (words,) = np.nonzero(symbols[:-1] >= 0)
        alone = (symbols[words - 1] <= FIRST_LABEL) & (symbols[words + 1] == CLOSE)
        if not len(words) or alone.mean() < 0.8:
            return False
        above = {self.scanned.labels[FIRST_LABEL - s] for s in np.unique(symbols[words[alone] - 1])}
        return self.historical or not {"NP", "VP"} <= above

    def _is_markup(self, word: str, tag: str) -> bool:
        if tag == "-NONE-" or word.isspace():
            return True
        if tag == "CODE":
            return self.historical or word[0] + word[-1] in ("<>", "{}")
        return self.historical and (
            tag == "ID" or bool(_TRACE.fullmatch(word) and not _LITERAL_TAG.match(tag))
        )

    def _leaf_codes(self, words: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The code of each word under its label, or -1 for markup."""
        names, codes = self.scanned.labels, self.leaf_codes
        pairs, inverse = np.unique(
            words.astype(np.int64) * len(names) + labels, return_inverse=True
        )
        listed = pairs.tolist()
        for pair in filterfalse(codes.__contains__, listed):
            word, tag = pair // len(names), names[pair % len(names)]
            if self._is_markup(self.scanned.words[word], tag):
                codes[pair] = -1
            else:
                leaf = (self.spelled[word], tag if self.tagged else DUMMY_TAG)
                codes[pair] = self.leaves.setdefault(leaf, len(self.leaves))
        return np.fromiter(map(codes.__getitem__, listed), np.int32, len(listed))[inverse]

    def clean(self, first: int) -> tuple[np.ndarray, np.ndarray]:
        """The flat trees of one group, and their lengths."""
        starts = self.scanned.starts[first : first + _GROUP + 1]
        raw = self.scanned.symbols[starts[0] : starts[-1]]
        n_trees = len(starts) - 1
        starts = starts - starts[0]
        brackets = Brackets(raw)
        opens, closes = brackets.opens, brackets.closes
        label, depth = (FIRST_LABEL - raw[opens]).astype(int), brackets.depth[opens]
        symbols = raw.copy()
        symbols[opens] = self.label_codes[label]

        (leaves,) = np.nonzero(raw[brackets.children] >= 0)
        words = brackets.children[leaves]
        parent = np.repeat(np.arange(len(opens)), brackets.counts)[leaves]
        symbols[words] = self._leaf_codes(raw[words], label[parent])
        keep = symbols >= 0
        metadata = self.is_metadata[label] & (depth <= 2)
        keep[ranges(opens[metadata], (closes - opens)[metadata])] = False
        bare = words[(brackets.counts[parent] > 1) & keep[words] & self.tagged]

        words_before = np.cumsum(keep, dtype=np.int32)
        n_words = words_before[closes] - words_before[opens]
        is_root = depth == 1
        is_phrase = n_words > 0
        if self.tagged:
            is_phrase[parent[~self.is_wrapper[label[parent]]]] = False
        # A wrapper goes if one phrase covers all its words.
        (phrases,) = np.nonzero(is_phrase)
        by_position = phrases[np.argsort(opens[phrases])]
        outer, inner = by_position[:-1], by_position[1:]
        covered = (closes[inner] < closes[outer]) & (n_words[inner] == n_words[outer])
        is_phrase[outer[covered & self.is_wrapper[label[outer]]]] = False
        lone_words = is_root & (n_words > 0) & (brackets.counts == 1) & (raw[opens + 1] >= 0)
        symbols[opens[lone_words & ~is_phrase]] = FIRST_LABEL
        is_phrase |= lone_words
        keep[opens.compress(is_phrase)] = keep[closes.compress(is_phrase)] = True

        unlabelled = opens[is_phrase & ~is_root & self.is_blank[label]]
        checks = {
            "a word has no tag, unlike the rest (data.tags=false reads a treebank without)": bare,
            "a bracket inside the tree has no label": unlabelled,
            f"the tree is over {MAX_TREE_DEPTH} deep": opens[is_phrase & (depth > MAX_TREE_DEPTH)],
            f"the tree has over {MAX_SENTENCE_TOKENS} words": opens[n_words > MAX_SENTENCE_TOKENS],
            f"a word has over {MAX_TOKEN_CHARACTERS} characters": words[
                self.is_long[raw[words]] & keep[words]
            ],
        }
        bad = np.zeros(n_trees, bool)
        for reason, positions in checks.items():
            found = np.unique(np.searchsorted(starts, positions, "right") - 1)
            self.faults += [
                (int(self.scanned.lines[first + i]), reason) for i in found[~bad[found]]
            ]
            bad[found] = True
        keep &= np.repeat(~bad, np.diff(starts))
        lengths = np.add.reduceat(keep, starts[:-1], dtype=int)
        self.wordless += int(((lengths == 0) & ~bad).sum())
        return symbols.compress(keep), lengths[lengths > 0]
