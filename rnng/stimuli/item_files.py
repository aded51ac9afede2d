"""Text files that hold more than sentences: Maze's and Linger's are read, and others refused."""

import csv
import logging
import re
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from rnng.errors import InputError
from rnng.files import File
from rnng.stimuli.sentences import Stimulus
from rnng.stimuli.suites import Region

log = logging.getLogger(__name__)

Lines = list[tuple[int, str]]  # those that are not empty, each with its number

_MAZE_LINE = re.compile(r"[^\s;]+\s*;\s*[^\s;]+\s*;.*\S")
_LINGER_HEADER = re.compile(r"#\s*(\S+)\s+(\d\S*)\s+(\S+)")
_IBEX = re.compile(
    r"""\b(var|let) +(items|shuffleSequence) *=|\bnewTrial\("""
    r"""|["']\w+["'], *\{ *["']?(s|q|html)["']? *:"""
)
# Each is a pattern that most lines of such a file match, and what the file then is.
_NOT_PROSE = {
    r"[^\s,;|]+([;|] ?|,)(?!\d{3}\b)[^\s,;|]|\d+, ": "has fields, like a table",
    r"(\(?\d+[a-z]?[.):]|\(?[a-h][.)]|[-•*])\s": "has labels before its sentences",
    r"[{<].*[}>],?$": "is marked up",
}


class _Item(NamedTuple):
    line: int
    columns: dict[str, str]
    words: list[str]
    labels: list[str] | None  # of each word's region


def read_item_file(file: File, lines: Lines, region: object) -> list[Stimulus] | None:
    """The stimuli of a Maze or a Linger file, or None if this is neither."""
    if any(_IBEX.search(line) for _, line in lines):
        raise InputError(
            f"{file} is a script for Ibex: give its items as a table with a column 'sentence'."
        )
    if any(_LINGER_HEADER.fullmatch(line) for _, line in lines[:50]):
        form, items = "Linger", list(_linger_items(file, lines))
    elif sum(bool(_MAZE_LINE.match(line)) for _, line in lines) > len(lines) / 2:
        form, items = "Maze", list(_maze_items(file, lines))
    else:
        return None
    if not items:
        raise InputError(f"{file} has Linger's headers but no sentences: add some.")
    log.info("%s was read as a %s file, whose first item is %s.", file, form, items[0].columns)
    numbers: dict[str, int] = {}
    return [_stimulus(file, item, numbers, region) for item in items]


def require_prose(file: File, lines: Lines) -> None:
    for pattern, fault in _NOT_PROSE.items():
        found = [line for _, line in lines if re.match(pattern, line)]
        if len(found) > max(1, len(lines) / 2):
            raise InputError(
                f"{file} {fault}, as in {found[0][:60]!r}: give only a sentence on each line, or a "
                "table with a header and a column 'sentence'."
            )


def _maze_items(file: File, lines: Lines) -> Iterator[_Item]:
    """`condition;item;sentence`, then the words' labels, with any distractors before those."""
    for number, line in lines:
        if not line.strip("; "):  # a spreadsheet's empty row
            continue
        is_quoted = re.search(r';\s*"([^"]|"")*"\s*(;|$)', line)
        cells = (
            next(csv.reader([line], delimiter=";", skipinitialspace=True))
            if is_quoted
            else line.split(";")
        )
        condition, item, sentence, *rest = [*(cell.strip() for cell in cells), "", ""]
        rest, words = list(filter(None, rest)), sentence.split()
        goes_on = rest and rest[0][-1] in ".?!" and sentence[-1:] not in ".?!"
        if not words or goes_on or any(len(cell.split()) != len(words) for cell in rest):
            raise InputError(
                f"{file}, line {number}: a Maze item is condition;item;sentence, with any labels "
                "one to a word. Put quotes around a sentence that holds a semicolon."
            )
        labels = rest[-1].split() if rest and not rest[-1].startswith("x-x-x") else None
        yield _Item(number, {"item": item, "condition": condition}, words, labels)


def _linger_items(file: File, lines: Lines) -> Iterator[_Item]:
    """`# experiment item condition`, the text, and then questions that start with `?` or `!`."""
    headers = [i for i, (_, line) in enumerate(lines) if _LINGER_HEADER.fullmatch(line)]
    if headers[0] and not all(line.startswith("#") for _, line in lines[: headers[0]]):
        raise InputError(f"{file}, line {lines[0][0]}: this Linger item has no header. Add one.")
    for first, stop in zip(headers, [*headers[1:], len(lines)], strict=True):
        (number, header), *body = lines[first:stop]
        for odd in (n for n, line in body if line.startswith("#")):
            raise InputError(f"{file}, line {odd}: a Linger header is # experiment item condition.")
        text = " ".join(line for _, line in body if line[0] not in "?!")
        # A bar or an underscore sets what is shown at once, and `@` puts a tag after a word.
        tagged = [word.partition("@") for word in re.sub(r"\\n|[|_]", " ", text).split()]
        labels = [tag for _, _, tag in tagged]
        names = dict(zip(("suite", "item", "condition"), header[1:].split(), strict=True))
        yield _Item(number, names, [word for word, *_ in tagged], labels if any(labels) else None)


def _stimulus(file: File, item: _Item, numbers: dict[str, int], region: object) -> Stimulus:
    """Words with the same label make a region, which has one number in all the file's items."""
    origin = f"{file}, line {item.line}"
    row = Stimulus(" ".join(item.words), origin)
    if item.labels:
        runs = groupby(zip(item.labels, item.words, strict=True), itemgetter(0))
        regions = [
            Region(numbers.setdefault(label, len(numbers) + 1), label, " ".join(w for _, w in run))
            for label, run in runs
        ]
        # Here the user names a region by its label, even if that is a number.
        row.regions = regions
        if region is not None:
            row.critical = {i for i, label in enumerate(item.labels) if label == str(region)}
    row.columns = item.columns | {"sentence": row.text}
    return row
