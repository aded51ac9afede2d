"""Where results go: standard output, files with their settings beside them, and W&B."""

import csv
import io
import json
import logging
import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from rnng.backend.products import blocks
from rnng.configuration.composing import Settings
from rnng.errors import InputError
from rnng.files import SETTINGS_ENDING, suffix, write_bytes, writing
from rnng.tasks.task import Call

log = logging.getLogger(__name__)

TABLE_ENDINGS = (".tsv", ".csv", ".xlsx")
_ROWS_AT_ONCE = 200_000
_EXCEL_ROWS, _EXCEL_COLUMNS, _EXCEL_CHARACTERS = 1_048_575, 16_384, 32_767


def path_of(settings: Settings) -> Path | None:
    name = settings.values.get("output")
    return Path(str(name)).expanduser() if name else None


def check(settings: Settings, call: Call) -> None:
    """Refuse, before any work, an output that cannot be written."""
    if (path := path_of(settings)) is None:
        return
    if suffix(path) in (".xls", ".ods", ".json"):
        raise InputError(f"output={path}: end the name in {', '.join(TABLE_ENDINGS)}.")
    if str(settings.values["output"]).endswith(("/", os.sep)):
        raise InputError(f"output={settings.values['output']} is a folder: name a file in it.")
    call.check_outputs(path)


def deliver(
    table: pd.DataFrame,
    trees: list[str] | None,
    settings: Settings,
    origin: dict[str, Any],
    others: Sequence[Path],
) -> None:
    """Trees take the place of the table, unless the output is named like one."""
    path, unfit = path_of(settings), None
    if path and suffix(path) == ".xlsx" and (unfit := _too_large_for_excel(table)):
        path = _unused(path.with_name(f"{path.name}.tsv"))  # the work is done, and must not be lost
    if trees is None or (path and suffix(path) in TABLE_ENDINGS):
        write_table(table, path)
    elif path:
        with writing(path) as file:
            file.writelines(f"{tree}\n" for tree in trees)
    else:
        sys.stdout.writelines(f"{tree}\n" for tree in trees)
    for written in filter(Path.is_file, [*([path] if path else []), *others]):
        write_settings(written, origin)
        log.info("Wrote %s", written)
    log_to_wandb(settings, table, others)
    if unfit:
        raise InputError(f"A workbook cannot hold {unfit}, so the whole table is in {path}.")


def _unused(path: Path) -> Path:
    return _unused(path.with_name(f"{path.stem}_.tsv")) if path.exists() else path


def write_settings(beside: Path, origin: dict[str, Any]) -> None:
    text = json.dumps(origin, indent=1, ensure_ascii=False) + "\n"
    write_bytes(f"{beside}{SETTINGS_ENDING}", text.encode(errors="backslashreplace"))


def write_table(table: pd.DataFrame, path: Path | None) -> None:
    """TSV, unless the name ends in .csv or .xlsx. With no path, to standard output."""
    if path is None:
        _write_text(table, sys.stdout, "\t")
    elif suffix(path) == ".xlsx":
        with writing(path, binary=True) as file:
            file.write(_workbook(table))
    else:
        with writing(path) as file:
            _write_text(table, file, "," if suffix(path) == ".csv" else "\t")


def _write_text(table: pd.DataFrame, file: IO[str], delimiter: str) -> None:
    """Faster than `to_csv`, because each distinct number is formatted once."""
    writer = csv.writer(file, delimiter=delimiter, lineterminator="\n")
    writer.writerow(table.columns)
    for rows in blocks(len(table), _ROWS_AT_ONCE):
        columns = (_cells(column) for _, column in table.iloc[rows].items())
        writer.writerows(zip(*columns, strict=True))


def _cells(column: pd.Series) -> list[object]:
    if not pd.api.types.is_float_dtype(column):
        return column.to_numpy(object, na_value="").tolist()
    places, distinct = pd.factorize(column + 0.0)  # with no -0.0, and a missing value at -1
    return np.array([*(f"{x:.8g}" for x in distinct.tolist()), ""], object)[places].tolist()


def _too_large_for_excel(table: pd.DataFrame) -> str | None:
    if len(table) > _EXCEL_ROWS or len(table.columns) > _EXCEL_COLUMNS:
        return f"{len(table):,} rows of {len(table.columns):,} columns"
    for name, cells in table.select_dtypes(["object", "string"]).items():
        # Excel counts in UTF-16, where one character may take two places.
        longest = max((len(str(c).encode("utf-16-le")) // 2 for c in cells.unique()), default=0)
        if longest > _EXCEL_CHARACTERS:
            return f"a cell of {longest:,} characters in {name}"
    return None


def _workbook(table: pd.DataFrame) -> bytes:
    import xlsxwriter

    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        for row, cells in enumerate([table.columns, *table.astype(object).to_numpy().tolist()]):
            for place, cell in enumerate(cells):
                if isinstance(cell, str) or (isinstance(cell, float) and np.isinf(cell)):
                    sheet.write_string(row, place, str(cell))  # never a formula or a link
                elif isinstance(cell, list | dict):
                    sheet.write_string(row, place, json.dumps(cell))
                elif not pd.isna(cell):
                    sheet.write(row, place, cell)
    return content.getvalue()


def log_to_wandb(settings: Settings, table: pd.DataFrame, files: Sequence[Path]) -> None:
    if not (options := settings.options().get("logger")):
        return
    import wandb

    try:
        run = wandb.init(
            project=options.project,
            entity=options.entity,
            mode="offline" if options.offline else None,
            config=settings.recorded(),
        )
    except wandb.errors.Error as error:
        raise InputError(f"W&B: {error} Log in, or give logger.offline=true.") from None
    with tempfile.TemporaryDirectory() as scratch, run:
        logged: dict[str, Any] = {}
        if len(table) <= wandb.Table.MAX_ROWS:
            logged["table"] = wandb.Table(dataframe=table.astype(object).where(table.notna(), None))
        else:  # W&B would show only the first rows of a table, but keeps a file whole
            write_table(table, Path(scratch, "table.tsv"))
            run.log_artifact(Path(scratch, "table.tsv"), name="table", type="result")
        for path in files:
            if path.suffix == ".png":
                logged[path.stem] = wandb.Image(str(path))
            elif path.suffix == ".html":
                logged[path.stem] = wandb.Html(path.read_text("utf-8"))
        run.log(logged)
