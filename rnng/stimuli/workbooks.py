"""The cells of an .xlsx file, as the text that Excel shows."""

import io
import zipfile
from collections.abc import Iterator

from rnng.errors import InputError
from rnng.files import File, composed


def sheets(file: File) -> Iterator[tuple[str, list[list[str]]]]:
    import openpyxl

    try:
        book = openpyxl.load_workbook(io.BytesIO(file.unpacked()), data_only=True)
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError) as error:
        raise InputError(f"{file} is not a readable workbook ({error}): save it again.") from None
    for sheet in book.worksheets:
        # A value merged down a column belongs to each of its rows.
        for merged in list(sheet.merged_cells.ranges):
            top = sheet.cell(merged.min_row, merged.min_col)
            sheet.unmerge_cells(str(merged))
            if merged.size["columns"] == 1:
                for row in range(merged.min_row + 1, merged.max_row + 1):
                    sheet.cell(row, merged.min_col, top.value).number_format = top.number_format
        rows = sheet.iter_rows()
        yield sheet.title, [[_shown(c.value, c.number_format) for c in row] for row in rows]


def _shown(value: object, number_format: str) -> str:
    if isinstance(value, int | float) and not isinstance(value, bool) and value == int(value):
        return str(int(value)).zfill(len(number_format) if set(number_format) == {"0"} else 0)
    return "" if value is None else composed(str(value).removesuffix(" 00:00:00"))
