"""Tables as spreadsheets save them, read as text."""

import csv
import io
import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd

from rnng.errors import InputError
from rnng.files import File
from rnng.garbage import no_garbage_collection
from rnng.options import SharedOptions
from rnng.stimuli import workbooks
from rnng.stimuli.table import Table, column_key

log = logging.getLogger(__name__)

WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")  # only the first can be read
_HEADER_WITHIN = 30  # rows
_DELIMITERS = "\t,;|"
_TOTAL = r"(?i)(grand |sub)?(totals?|sum|mean|average|count):?"

Rows = list[tuple[int, list[str]]]  # each with its line


class NoHeaderError(InputError):
    pass


@dataclass(frozen=True)
class FileOptions(SharedOptions):
    sheet: str | None = None
    encoding: str | None = None
    skip_totals: bool = False


def one_table(source: object, needed: Sequence[str], options: FileOptions) -> Table:
    """For an option that must name a single table."""
    if isinstance(source, list):
        if len(source) > 1:
            raise InputError(f"{source[0]} and {len(source) - 1} more were named: give one table.")
        source = source[0]
    if not isinstance(source, File | pd.DataFrame):
        raise InputError("A table is needed here: give a file or a DataFrame.")
    return read_table(source, needed, options)


def read_table(source: File | pd.DataFrame, needed: Sequence[str], options: FileOptions) -> Table:
    """The header is the row that names the needed columns, which also settles the delimiter."""
    if isinstance(source, pd.DataFrame):
        return _without_totals(Table.of(source), needed, options)
    if source.ending in WORKBOOKS[1:]:
        raise InputError(f"{source} cannot be read: save it as .xlsx or .csv.")
    if source.ending != ".xlsx":
        return parse_table(source.text(options.encoding), str(source), needed, options)
    rows = _sheet(source, needed, options.sheet)
    return _without_totals(_table(rows, str(source), needed), needed, options)


def _sheet(file: File, needed: Sequence[str], wanted: str | None) -> Rows:
    sheets = {title: list(enumerate(rows, 1)) for title, rows in workbooks.sheets(file)}
    holding = [title for title, rows in sheets.items() if _header(rows, needed) is not None]
    choice = f"Its sheets are {', '.join(sheets)}: give sheet=NAME."
    if wanted is not None:
        if wanted not in sheets:
            raise InputError(f"{file} has no sheet {wanted!r}. {choice}")
        return sheets[wanted]
    if len(holding) > 1:
        raise InputError(f"{file} has several sheets of data. {choice}")
    if not holding and len(sheets) > 1:
        raise NoHeaderError(
            f"{file} has no header with {', '.join(map(repr, needed))} in any of its sheets "
            f"({', '.join(sheets)}): add one, or name your own columns, as with column=NAME."
        )
    return sheets[[*holding, *sheets][0]]


def _without_totals(table: Table, needed: Sequence[str], options: FileOptions) -> Table:
    """Leave out the rows in which the needed columns are empty, or that are called a total."""
    if not options.skip_totals or not all(map(table.has, needed)):
        return table
    cells = pd.DataFrame({name: table.text(name) for name in table.frame})
    filled = cells.where(cells != "")
    is_empty = pd.concat([table.text(name) == "" for name in needed], axis=1).all(axis=1)
    # A word table may hold the word `total`, but then the rest of its row is filled in too.
    is_total = filled.bfill(axis=1).iloc[:, 0].str.fullmatch(_TOTAL, na=False)
    is_total &= filled.isna().any(axis=1) | (len(cells.columns) == 1)
    skipped = is_empty | is_total
    if skipped.all():
        raise InputError(f"{table.name} has only rows of totals: add some others.")
    if skipped.any():
        log.info(
            "Left out %d rows of totals, first %s.", skipped.sum(), table.origin(skipped.idxmax())
        )
    return Table(table.frame[~skipped], table.name, table.unit)


@no_garbage_collection()  # a long table is millions of small lists, and has no cycles
def parse_table(text: str, name: str, needed: Sequence[str], options: FileOptions) -> Table:
    start = text[: 2**20].split("\n", 1000)[:1000]
    top = "\n".join([line for line in start if line.strip()][:_HEADER_WITHIN])

    def header_width(delimiter: str) -> int:
        rows = _split(top, delimiter, strict=False)
        found = _header(rows, needed)
        return 0 if found is None else len(rows[found][1])

    widths = {delimiter: header_width(delimiter) for delimiter in _DELIMITERS}
    delimiter = max(widths, key=lambda d: (widths[d], 0 if widths[d] else top.count(d)))
    try:
        rows = _split(text, delimiter, strict=True)
        # A stray opening quote swallows whole rows, up to the next quote.
        for line, cells in rows if '"' in text and delimiter == "\t" else []:
            if any("\n" in cell and "\t" in cell for cell in cells):
                raise csv.Error(f"line {line}")
    except csv.Error as error:
        if delimiter != "\t" and widths[delimiter]:
            raise InputError(
                f"{name}, {error}: a quotation mark is not closed or not doubled. "
                'Write a cell that holds one as in "She said ""go""."'
            ) from None
        # Tab-separated files are often written with no quoting at all.
        rows = [(n, line.split(delimiter)) for n, line in enumerate(text.split("\n"), 1)]
    if delimiter == "," and len(needed) == 1:
        _refuse_cut_sentences(text, rows, name, needed[0])
    return _without_totals(_table(rows, name, needed), needed, options)


def _refuse_cut_sentences(text: str, rows: Rows, name: str, wanted: str) -> None:
    """An unquoted comma spills the end of a sentence into the next column, if there is one."""
    found, lines = _header(rows, [wanted]), text.split("\n")
    if found is None or ", " in lines[rows[found][0] - 1]:
        return
    at = [*map(column_key, rows[found][1])].index(column_key(wanted))
    for line, cells in rows[found + 1 :]:
        start, rest = [*cells[at : at + 2], "", ""][:2]
        cut = " " in rest.strip() or rest.endswith((".", "?", "!"))
        if cut and f"{start}, {rest}" in lines[line - 1] and not start.endswith((".", "?", "!")):
            raise InputError(
                f"{name}, line {line}: a comma cuts {start!r} short. Put the cell in quotes."
            )


def _split(text: str, delimiter: str, strict: bool) -> Rows:
    csv.field_size_limit(2**31 - 1)
    escape = "\\" if re.search(r'\\"[^"]*\\"', text) else None  # as R's write.table quotes
    reader = csv.reader(
        io.StringIO(text),
        delimiter=delimiter,
        escapechar=escape,
        strict=strict,
        skipinitialspace=True,
    )
    rows, line = [], 1
    try:
        for cells in reader:
            rows.append((line, cells))
            line = reader.line_num + 1
    except csv.Error:
        raise csv.Error(f"line {line}") from None
    return rows


def _header(rows: Rows, needed: Sequence[str]) -> int | None:
    filled = [i for i, (_, cells) in enumerate(rows[:1000]) if "".join(cells).strip()][
        :_HEADER_WITHIN
    ]
    naming = [i for i in filled if set(map(column_key, needed)) <= set(map(column_key, rows[i][1]))]
    # A title may be that one word too, but a header fills more cells.
    return next((i for i in naming if sum(map(bool, rows[i][1])) > 1), next(iter(naming), None))


def _table(rows: Rows, name: str, needed: Sequence[str]) -> Table:
    found = _header(rows, needed)
    if found is None:
        first = next((cells for _, cells in rows if "".join(cells).strip()), [])
        raise NoHeaderError(
            f"{name} has no header with {', '.join(map(repr, needed))} (it starts "
            f"{', '.join(first)[:120]!r}): "
            "add one, or name your own columns, as with column=NAME."
        )
    header = [cell.strip() for cell in rows[found][1]]
    below = [cells for _, cells in rows[found + 1 :] if cells]
    if all(len(c) == len(header) + 1 and c[0] == str(n) for n, c in enumerate(below, 1)):
        header.insert(0, "")  # R gives its row names no heading
    for wanted in needed:
        if header.count(wanted) != 1 and [*map(column_key, header)].count(column_key(wanted)) > 1:
            raise InputError(f"{name} has more than one column {wanted!r}: rename one.")
    body, width = {}, len(header)
    for line, cells in rows[found + 1 :]:
        if len(cells) != width:
            if "".join(cells[width:]).strip():
                raise InputError(
                    f"{name}, line {line} has {len(cells)} cells under {width} headings: "
                    "put quotes around text that holds the delimiter."
                )
            cells = (cells + [""] * width)[:width]
        # Files that were joined end to end repeat their header.
        is_header = cells[-1].strip() == header[-1] and [c.strip() for c in cells] == header
        if not is_header and (cells[0].strip() or "".join(cells).strip()):
            body[line] = cells
    if not body:
        raise InputError(f"{name} has a header but no rows: add some.")
    every_cell = np.fromiter(chain.from_iterable(body.values()), object, len(body) * width)
    frame = pd.DataFrame(every_cell.reshape(-1, width), np.fromiter(body, int), dtype=str)
    names: dict[int, str] = {}
    for i, title in enumerate(header):
        if title or frame[i].str.strip().any():
            unique = title and title not in names.values()
            names[i] = title if unique else f"{title or 'column'}_{i + 1}"
    return Table(frame[list(names)].rename(columns=names), name)
