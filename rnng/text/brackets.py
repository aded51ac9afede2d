"""From the text of a treebank file to well-formed flat trees, with their lines.

Each distinct item is looked at once in Python; the rest is array arithmetic.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rnng.text.trees import CLOSE, FIRST_LABEL, ranges

_COMMENT = re.compile(r"^(?:\*x\*|#|%|;;|//).*|^/~?\*(?s:.*?)\*~?/", re.MULTILINE)
_COMMENT_STARTS = ("*x*", "#", "%", ";;", "/")
_DETACHED_LABEL = re.compile(rb"\((\s+)([^\s()]+)")
_LINE, _MARGIN = -(2**31), -(2**31) + 1  # a new line; one that starts with a bracket
_SLICE = 2**22

Fault = tuple[int, str]  # a line, and what is wrong there


class _Codes(dict[bytes, int]):
    def __init__(self) -> None:
        super().__init__({b")": CLOSE, b"\0": _LINE, b"\0\0": _MARGIN})
        self.words: list[str] = []
        self.labels: list[str] = []

    def __missing__(self, item: bytes) -> int:
        if item.startswith(b"("):
            self[item] = FIRST_LABEL - len(self.labels)
            self.labels.append(item[1:].decode())
        else:
            self[item] = len(self.words)
            self.words.append(item.decode())
        return self[item]


@dataclass
class Scan:
    symbols: np.ndarray  # the balanced trees, uncleaned
    starts: np.ndarray  # of each tree, and the end of the last
    lines: np.ndarray  # of each tree
    words: list[str]
    labels: list[str]
    faults: list[Fault]


def scan(text: str) -> Scan:
    codes = _Codes()
    parts, breaks, margins = [], [], []
    size = 0
    for items in _items(text):
        part = np.fromiter(map(codes.__getitem__, items), np.int32, len(items))
        (at,) = np.nonzero(part <= _MARGIN)
        breaks.append(size + at - np.arange(len(at)))
        margins.append(part[at] == _MARGIN)
        parts.append(part[part > _MARGIN])
        size += len(parts[-1])
    symbols, line_starts = np.concatenate(parts), np.concatenate(breaks)
    del parts
    steps = (symbols <= FIRST_LABEL).view(np.int8) - (symbols == CLOSE).view(np.int8)
    depth = np.zeros(len(symbols) + 1, np.int32)  # before each symbol
    np.cumsum(steps, out=depth[1:])
    blocks = np.unique(np.concatenate([[0], line_starts[np.concatenate(margins)], [len(symbols)]]))

    def line(position: np.ndarray | int) -> np.ndarray:
        return np.searchsorted(line_starts, position, side="right")

    spans, broken = _balanced_spans(depth, blocks)
    faults = [(int(line(position)), reason) for position, reason in broken]
    position = None
    if broken:
        position = ranges(spans[:, 0], spans[:, 1] - spans[:, 0])
        symbols, steps = symbols[position], steps[position]
        depth = np.concatenate([[0], np.cumsum(steps, dtype=np.int32)])
    starts = np.flatnonzero(depth[:-1] == 0)
    lines = line(starts if position is None else position[starts])
    stray = symbols[starts] >= 0
    if stray.any():
        by_line = dict(zip(lines[stray][::-1], symbols[starts[stray]][::-1], strict=True))
        faults += [(int(n), f"{codes.words[w]!r} is outside any tree") for n, w in by_line.items()]
        symbols = np.delete(symbols, starts[stray])
        starts, lines = (starts - np.cumsum(stray))[~stray], lines[~stray]
    return Scan(symbols, np.append(starts, len(symbols)), lines, codes.words, codes.labels, faults)


def _items(text: str) -> Iterator[list[bytes]]:
    text = "\n" + text
    if any("\n" + start in text for start in _COMMENT_STARTS):
        text = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), text)
    start = 0
    while start < len(text):
        stop = text.find("\n(", start + _SLICE)
        stop = len(text) if stop < 0 else stop
        # Bytes split on ASCII white space only, so a no-break space stays inside its word.
        data = text[start:stop].encode()
        if any(b"(" + space in data for space in (b" ", b"\n", b"\t")):
            data = _DETACHED_LABEL.sub(rb"(\2\1", data)
        data = data.replace(b"\n(", b" \0\0(").replace(b"\n", b" \0 ")
        yield data.replace(b"(", b" (").replace(b")", b" ) ").split()
        start = stop


def _balanced_spans(depth: np.ndarray, blocks: np.ndarray) -> tuple[np.ndarray, list[Fault]]:
    """Group blocks (text between brackets at the left margin) into spans that balance.

    Reading picks up at the next block after a fault. Faults are given by position.
    """
    if len(blocks) < 2:
        return np.zeros((0, 2), int), []
    level = depth[blocks]
    lowest = np.minimum.reduceat(depth[1:], blocks[:-1])
    alone = (level[1:] == level[:-1]) & (lowest >= level[:-1])
    if alone.all():
        return np.array([[0, blocks[-1]]]), []
    lowest_later = np.minimum.accumulate(lowest[::-1])[::-1]
    # Where trees are not indented, a block is only a line. Elsewhere, joining blocks would
    # let a missing bracket and a later extra one cancel.
    outermost = level[:-1] <= 0
    may_join = alone[outermost].mean() < 0.5 or (level[-1] == 0 and alone[outermost].sum() < 2)
    spans, faults = [], []
    first = 0
    while first < len(alone):
        last = first
        while may_join and lowest_later[last] <= level[first] < level[last + 1]:
            if lowest[last] < level[first] or last + 1 == len(alone):
                break
            last += 1
        if lowest[first : last + 1].min() < level[first]:
            faults.append((int(blocks[first]), "the tree that starts here has a ')' too many"))
        elif level[last + 1] > level[first]:
            faults.append((int(blocks[first]), "the tree that starts here lacks a ')'"))
            last = first
        else:
            spans.append((blocks[first], blocks[last + 1]))
        first = last + 1
    return np.array(spans, int).reshape(-1, 2), faults
