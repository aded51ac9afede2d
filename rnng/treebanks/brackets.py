"""From the text of a treebank file to well-formed flat trees, with their lines.

Python looks only at distinct and at long names; the rest is array arithmetic.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rnng.treebanks.boundaries import Blocks, divide
from rnng.treebanks.trees import CLOSE, FIRST_LABEL, WRAPPERS, ranges

_COMMENT = re.compile(r"^(?:\*x\*|#|%|;;|//).*|^/~?\*(?s:.*?)\*~?/", re.MULTILINE)
_COMMENT_START = re.compile(r"\n(?:\*x\*|#|%|;;|/)")
# A line of a tree that ends in a phrase which has words and is still open.
_OPEN_PHRASE = re.compile(r"\n(?![#%;/*]).*\([^\s()]+( +[^\s()]+)+ *\r?\n\Z")
_SLICE = 2**20  # characters, whose arrays stay in the cache
_OPEN, _CLOSE, _NEWLINE, _TAB, _SPACE = b"()\n\t "
_KEY_BYTES = 8
_KEY_MASKS = np.array([256**length - 1 for length in range(_KEY_BYTES + 1)], np.uint64)

Fault = tuple[int, str]  # a line, and what is wrong there


class _Numbers(dict[bytes, int]):
    """Numbers names in the order in which they first occur."""

    def __missing__(self, name: bytes) -> int:
        self[name] = len(self)
        return len(self) - 1

    def of(self, data: bytes, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        # A short name is its own integer key, so only its first occurrence is looked up.
        windows = np.ndarray(len(data) - _KEY_BYTES + 1, "<u8", data, strides=(1,))
        lengths = stops - starts
        keys = windows[starts] & _KEY_MASKS[lengths.clip(max=_KEY_BYTES)]
        (long,) = np.nonzero(lengths > _KEY_BYTES)
        keys[long] = long.astype(np.uint64) << 8 | _SPACE  # no name starts with a space
        distinct, inverse = np.unique(keys, return_inverse=True)
        firsts = np.full(len(distinct), len(keys))
        np.minimum.at(firsts, inverse, np.arange(len(keys)))
        firsts.sort()
        spans = map(slice, starts[firsts].tolist(), stops[firsts].tolist())
        numbers = np.empty(len(distinct), np.int32)
        numbers[inverse[firsts]] = list(map(self.__getitem__, map(data.__getitem__, spans)))
        return numbers[inverse]


@dataclass
class Scan:
    symbols: np.ndarray  # the balanced trees, uncleaned
    starts: np.ndarray  # of each tree, and the end of the last
    lines: np.ndarray  # of each tree
    words: list[str]
    labels: list[str]
    faults: list[Fault]
    n_lost: int  # the words in unbalanced trees and outside any tree
    recoverable: bool  # whether the trees after an unbalanced one could be found


def scan(text: str) -> Scan:
    symbols, line_starts, margins, words, labels = _all_symbols(text)
    steps = (symbols <= FIRST_LABEL).view(np.int8) - (symbols == CLOSE).view(np.int8)
    depth = np.zeros(len(symbols) + 1, np.int32)  # before each symbol
    np.cumsum(steps, out=depth[1:])
    n_words = np.count_nonzero(symbols >= 0)
    division = divide(depth, symbols >= 0, _blocks(symbols, line_starts, margins, labels))

    def line(position: np.ndarray | int) -> np.ndarray:
        return np.searchsorted(line_starts, position, side="right")

    faults = [(int(line(position)), reason) for position, reason in division.faults]
    position = None
    if faults:
        position = ranges(division.spans[:, 0], division.spans[:, 1] - division.spans[:, 0])
        symbols, steps = symbols[position], steps[position]
        depth = np.concatenate([[0], np.cumsum(steps, dtype=np.int32)])
    starts = np.flatnonzero(depth[:-1] == 0)
    lines = line(starts if position is None else position[starts])
    stray = symbols[starts] >= 0
    if stray.any():
        by_line = dict(zip(lines[stray][::-1], symbols[starts[stray]][::-1], strict=True))
        faults += [(int(n), f"{words[w]!r} is outside any tree") for n, w in by_line.items()]
        symbols = np.delete(symbols, starts[stray])
        starts, lines = (starts - np.cumsum(stray))[~stray], lines[~stray]
    n_lost = int(n_words - np.count_nonzero(symbols >= 0)) if faults else 0
    starts = np.append(starts, len(symbols))
    return Scan(symbols, starts, lines, words, labels, faults, n_lost, division.recoverable)


def _all_symbols(text: str) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[str], list[str]]:
    """The symbols, each line's first one, the lines that start with a bracket, and the names."""
    word_numbers, label_numbers = _Numbers(), _Numbers()
    parts, breaks, margins = [], [], []
    size = 0
    for data in _slices(text):
        part, at, opens_line = _symbols(data, word_numbers, label_numbers)
        parts.append(part)
        breaks.append(size + at)
        margins.append(opens_line)
        size += len(part)
    words, labels = ([*map(bytes.decode, names)] for names in (word_numbers, label_numbers))
    return np.concatenate(parts), np.concatenate(breaks), np.concatenate(margins), words, labels


def _blocks(
    symbols: np.ndarray, line_starts: np.ndarray, margins: np.ndarray, labels: list[str]
) -> Blocks:
    edges = np.unique(np.concatenate([[0], line_starts[margins], [len(symbols)]]))
    firsts = symbols[edges[:-1]]
    wrappers = [FIRST_LABEL - i for i, label in enumerate(labels) if label in WRAPPERS]
    # An empty line has no symbol of its own, so it shares its first one with the next line.
    after_blank = np.isin(edges[:-1], line_starts[1:][np.diff(line_starts) == 0])
    return Blocks(edges, firsts, np.isin(firsts, wrappers), after_blank)


def _slices(text: str) -> Iterator[bytes]:
    """Whole lines without comments. Each slice starts with a line break and ends in spaces."""
    text = "\n" + _with_named_brackets(text)
    if _COMMENT_START.search(text):
        text = _COMMENT.sub(_without_comment, text)
    start = 0
    while start < len(text):
        stop = text.find("\n(", start + _SLICE)
        stop = len(text) if stop < 0 else stop
        yield text[start:stop].encode() + b" " * _KEY_BYTES
        start = stop


def _without_comment(found: re.Match[str]) -> str:
    """In a tree without tags that is wrapped over lines, `%` or `#` may be a phrase's next word."""
    before = found.string[max(0, found.start() - 200) : found.start()]
    if found[0].split()[0] in ("%", "#") and _OPEN_PHRASE.search(before):
        return found[0]
    return "\n" * found[0].count("\n")


def _with_named_brackets(text: str) -> str:
    """Write a bracket that is a word, as in `(-LRB- \\()` or `(-LRB- ()`, by its name."""
    if "\\" in text:
        # Only a file that escapes opening brackets means `\)` as one. Elsewhere `\` is a word.
        closing = r"\\\)" if "\\(" in text else r"(?<=-RRB- )\\\)(?=\))"
        text = re.sub(closing, "-RRB-", text.replace("\\(", "-LRB-"))
    if " ()" in text:
        text = re.sub(r"(\([^\s()]+ )\(\)", r"\1-LRB-)", text)
        text = re.sub(r"(\([^\s()]+ )\)\)", r"\1-RRB-)", text)
    return text.replace("(-RRB- ))", "(-RRB- -RRB-)")


def _symbols(data: bytes, words: _Numbers, labels: _Numbers) -> tuple[np.ndarray, ...]:
    """The symbols, the first one of each line, and which lines start with a bracket."""
    chars = np.frombuffer(data, np.uint8)
    is_bracket = (chars == _OPEN) | (chars == _CLOSE)
    # Only ASCII white space parts names, so a no-break space stays inside its word.
    in_name = ~(is_bracket | (chars == _SPACE) | (chars - _TAB < 5))
    starts, stops = (np.flatnonzero(in_name[1:] != in_name[:-1]) + 1).reshape(-1, 2).T
    is_bracket[starts] = True
    (items,) = np.nonzero(is_bracket)
    kinds = chars[items]
    (opens,), (names,) = (
        np.nonzero(kinds == _OPEN),
        np.nonzero((kinds != _OPEN) & (kinds != _CLOSE)),
    )
    is_label = (kinds[names - 1] == _OPEN) & (names > 0)
    (labelling,), (wording,) = np.nonzero(is_label), np.nonzero(~is_label)
    spans = np.zeros((2, len(items)), np.int32)  # a bracket without a label has an empty one
    labelled = names[labelling] - 1
    spans[0, labelled], spans[1, labelled] = starts[labelling], stops[labelling]
    symbols = np.full(len(items), CLOSE, np.int32)
    symbols[opens] = FIRST_LABEL - labels.of(data, *spans.take(opens, 1))
    symbols[names[wording]] = words.of(data, starts[wording], stops[wording])
    (breaks,) = np.nonzero(chars == _NEWLINE)
    firsts = np.searchsorted(items, breaks)
    firsts -= np.searchsorted(labelled + 1, firsts)
    return np.delete(symbols, labelled + 1), firsts, chars[breaks + 1] == _OPEN
