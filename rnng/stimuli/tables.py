"""Tables as spreadsheets save them, read as text, and written so that they read back."""

import csv
import io
import re
import sys
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from rnng.errors import InputError
from rnng.files import PathLike, read_text, replacing, suffix

TABLE_ENDINGS = (".tsv", ".csv", ".xlsx")
REFUSED_WORKBOOKS = (".xls", ".ods", ".numbers")
SETTINGS_ENDING = ".settings.json"  # of the file that is written beside a table
_HEADER_WITHIN = 30  # rows
_EXCEL_ROWS = 1_048_575

Rows = list[tuple[int, list[str]]]  # each with its line


class NoHeaderError(InputError):
    pass


@dataclass
class Table:
    frame: pd.DataFrame  # all text, indexed by line
    name: str

    def origin(self, line: int) -> str:
        return f"{self.name}, line {line}"

    def numbers(self, name: str) -> pd.Series:
        """A column of numbers, with NaN for cells that are empty or say NA."""
        text = self.frame[column(self.frame, name)].str.strip().str.replace("−", "-")
        commas = text[text.str.contains(",")]
        if len(commas) and not text.str.contains(".", regex=False).any():
            if commas.str.fullmatch(r"-?[1-9]\d{0,2},\d{3}").all():
                raise InputError(
                    f"{self.origin(commas.index[0])}: "
                    f"{commas.iloc[0]} in {name} may have a decimal "
                    "comma or a thousands separator. Save the column with decimal points."
                )
            text = text.str.replace(",", ".")
        values = pd.to_numeric(text, errors="coerce").astype(float)
        wrong = text[values.isna() & ~text.str.lower().isin(["", "na", "nan", "n/a", "#n/a"])]
        if len(wrong):
            raise InputError(
                f"{self.origin(wrong.index[0])}: {wrong.iloc[0]!r} in {name} is not a number."
            )
        return values


def _key(name: object) -> str:
    return re.sub(r"[\s_]+", "_", str(name).strip().casefold())


def has_column(frame: pd.DataFrame, name: str) -> bool:
    return _key(name) in map(_key, frame.columns)


def column(frame: pd.DataFrame, name: str) -> str:
    """The column that a user means, whatever its case and spacing."""
    matches = [name] if name in frame else [c for c in frame.columns if _key(c) == _key(name)]
    if len(matches) != 1:
        fault = "more than one column" if matches else "no column"
        raise InputError(
            f"There is {fault} {name!r}: the columns are {', '.join(map(str, frame))}."
        )
    return matches[0]


def read_table(
    path: Path, needed: Sequence[str], encoding: str | None = None, sheet: str | None = None
) -> Table:
    """The header is the row that names the needed columns, which also settles the delimiter."""
    if suffix(path) in REFUSED_WORKBOOKS:
        raise InputError(f"{path} cannot be read: save it as .xlsx or .csv.")
    if suffix(path) != ".xlsx":
        return parse_table(read_text(path, encoding), str(path), needed)
    sheets = {title: rows for title, rows in _sheets(path) if sheet in (None, title)}
    holding = [title for title, rows in sheets.items() if _header(rows, needed) is not None]
    if len(holding) > 1:
        raise InputError(f"{path} has several sheets of data ({', '.join(holding)}): give sheet=.")
    if not sheets:
        raise InputError(f"{path} has no sheet {sheet!r}: check sheet=.")
    return _table(sheets[holding[0] if holding else next(iter(sheets))], str(path), needed)


def parse_table(text: str, name: str, needed: Sequence[str], delimiters: str = "\t,;|") -> Table:
    top = "\n".join(
        [line for line in text.split("\n", 1000)[:1000] if line.strip()][:_HEADER_WITHIN]
    )

    def header_width(delimiter: str) -> int:
        rows = _split(top, delimiter, strict=False)
        found = _header(rows, needed)
        return 0 if found is None else len(rows[found][1])

    widths = {delimiter: header_width(delimiter) for delimiter in delimiters}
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
    return _table(rows, name, needed)


def _refuse_cut_sentences(text: str, rows: Rows, name: str, wanted: str) -> None:
    """An unquoted comma spills the end of a sentence into the next column, if there is one."""
    found, lines = _header(rows, [wanted]), text.split("\n")
    if found is None or ", " in lines[rows[found][0] - 1]:
        return
    at = [*map(_key, rows[found][1])].index(_key(wanted))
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


def _sheets(path: Path) -> Iterator[tuple[str, Rows]]:
    import openpyxl

    def shown(value: object, number_format: str) -> str:
        if isinstance(value, int | float) and not isinstance(value, bool) and value == int(value):
            return str(int(value)).zfill(len(number_format) if set(number_format) == {"0"} else 0)
        return "" if value is None else str(value).removesuffix(" 00:00:00")

    try:
        book = openpyxl.load_workbook(path, data_only=True)
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError) as error:
        raise InputError(f"{path} is not a readable workbook ({error}): save it again.") from None
    for sheet in book.worksheets:
        # A value merged down a column belongs to each of its rows.
        for merged in list(sheet.merged_cells.ranges):
            top = sheet.cell(merged.min_row, merged.min_col)
            sheet.unmerge_cells(str(merged))
            for row in (
                range(merged.min_row + 1, merged.max_row + 1) if merged.size["columns"] == 1 else []
            ):
                sheet.cell(row, merged.min_col, top.value).number_format = top.number_format
        rows = (
            [shown(cell.value, cell.number_format) for cell in row] for row in sheet.iter_rows()
        )
        yield sheet.title, list(enumerate(rows, 1))


def _header(rows: Rows, needed: Sequence[str]) -> int | None:
    filled = [i for i, (_, cells) in enumerate(rows[:1000]) if "".join(cells).strip()][
        :_HEADER_WITHIN
    ]
    naming = [i for i in filled if set(map(_key, needed)) <= set(map(_key, rows[i][1]))]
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
        if header.count(wanted) != 1 and [*map(_key, header)].count(_key(wanted)) > 1:
            raise InputError(f"{name} has more than one column {wanted!r}: rename one.")
    body = {}
    for line, cells in rows[found + 1 :]:
        if "".join(cells[len(header) :]).strip():
            raise InputError(
                f"{name}, line {line} has {len(cells)} cells under {len(header)} headings: "
                "put quotes around text that holds the delimiter."
            )
        if "".join(cells).strip() and [cell.strip() for cell in cells] != header:
            body[line] = (cells + [""] * len(header))[: len(header)]
    if not body:
        raise InputError(f"{name} has a header but no rows: add some.")
    frame = pd.DataFrame(list(body.values()), index=list(body), dtype=str)
    names: dict[int, str] = {}
    for i, title in enumerate(header):
        if title or frame[i].str.strip().any():
            unique = title and title not in names.values()
            names[i] = title if unique else f"{title or 'column'}_{i + 1}"
    return Table(frame[list(names)].rename(columns=names), name)


def write_table(frame: pd.DataFrame, path: PathLike | None) -> None:
    """TSV, unless the name ends in .csv or .xlsx. With no path, to standard output."""
    options = {"index": False, "float_format": "%.8g", "lineterminator": "\n"}
    if path is None:
        frame.to_csv(sys.stdout, sep="\t", **options)
        return
    with replacing(path) as temporary:
        if suffix(path) == ".xlsx":
            _write_workbook(frame, temporary)
        else:
            frame.to_csv(temporary, sep="," if suffix(path) == ".csv" else "\t", **options)


def _write_workbook(frame: pd.DataFrame, path: Path) -> None:
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    if len(frame) > _EXCEL_ROWS:
        raise InputError(f"{len(frame):,} rows do not fit in a workbook: write .tsv or .csv.")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()

    def cell(value: object) -> object:
        if isinstance(value, float) and np.isinf(value):
            value = str(value)
        if not isinstance(value, str):
            return None if pd.isna(value) else value
        text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", value))
        text.data_type = "s"  # never a formula or an error code
        return text

    for row in [frame.columns, *frame.astype(object).to_numpy().tolist()]:
        sheet.append([cell(value) for value in row])
    book.save(path)
