"""Minimal pairs: BLiMP's JSON Lines, or a table with a good and a bad sentence in each row."""

import json
from collections.abc import Iterable

import pandas as pd

from rnng.errors import InputError
from rnng.files import File
from rnng.stimuli.sentences import Stimuli, Stimulus
from rnng.stimuli.sources import Read
from rnng.stimuli.table import Table
from rnng.stimuli.table_files import FileOptions, NoHeaderError, read_table

_NAMES = (("sentence_good", "sentence_bad"), ("good", "bad"), ("grammatical", "ungrammatical"))


def read_pairs(
    source: Read, good: str | None, bad: str | None, options: FileOptions
) -> tuple[pd.DataFrame, Stimuli]:
    """The user's rows, each with its `suite`, and each row's good and then its bad sentence."""
    if isinstance(source, Stimuli) or bool(good) != bool(bad):
        raise InputError(
            "Minimal pairs need a table, and both good=COLUMN and bad=COLUMN or neither."
        )
    frames, rows = [], []
    for part in source if isinstance(source, list) else [source]:
        table, names = _table(part, [(good, bad)] if good and bad else list(_NAMES), options)
        for line, *pair in zip(table.frame.index, *map(table.text, names), strict=True):
            rows += [Stimulus(text, table.origin(line)) for text in pair]
        frame, named = table.frame.copy(), next(filter(table.has, ("suite", "UID")), None)
        whole = _suite_name(part, source) if isinstance(part, File) else "pairs"
        frame["suite"] = table.text(named).replace("", whole) if named else whole
        frames.append(frame)
    return pd.concat(frames, ignore_index=True), Stimuli(rows)


def _suite_name(file: File, files: Iterable[File]) -> str:
    """Its name without the format's ending, or its path if another file has that name too."""

    def stem(each: File) -> str:
        return each.path.name[: each.path.name.lower().rfind(each.ending)]

    return stem(file) if sum(stem(other) == stem(file) for other in files) == 1 else str(file)


def _table(
    source: File | pd.DataFrame, choices: list[tuple[str, str]], options: FileOptions
) -> tuple[Table, tuple[str, str]]:
    lines = (
        _json_lines(source, options)
        if isinstance(source, File) and source.ending == ".jsonl"
        else None
    )
    for names in choices:
        try:
            table = lines or read_table(source, names, options)
        except NoHeaderError:
            continue
        if all(map(table.has, names)):
            return table, names
    name = source if isinstance(source, File) else "The DataFrame"
    raise InputError(
        f"{name} has no columns {' and '.join(choices[0])}: name yours with good= and bad=."
    )


def _json_lines(file: File, options: FileOptions) -> Table:
    records = {}
    for number, line in enumerate(file.text(options.encoding).split("\n"), 1):
        try:
            if line.strip():
                records[number] = dict(json.loads(line))
        except (ValueError, TypeError) as error:
            raise InputError(f"{file}, line {number} is not a JSON object ({error}).") from None
    return Table(pd.DataFrame(list(records.values()), index=list(records)), str(file))
