"""Surprisal tables that another tool, or an earlier run, has made: a row for each word."""

import math
from pathlib import Path

import pandas as pd

from rnng.errors import InputError, require_choice
from rnng.studies.stimuli import Layout, critical_word, listed
from rnng.studies.tables import Table, column, has_column, read_table

_IN_BITS = {"bits": 1.0, "nats": 1 / math.log(2)}
_POSITIONS = ("word_id", "word_pos", "word_position", "position", "zone")


def bits(table: Table, name: str, units: str) -> pd.Series:
    require_choice("units", units, _IN_BITS)
    values = table.numbers(name)
    if values.median() < 0:
        raise InputError(f"{table.name}: {name} is negative, like a log probability. Negate it.")
    return values * _IN_BITS[units]


def read_ready(
    path: Path, surprisal: str, units: str, layout: Layout, labels: list[str]
) -> pd.DataFrame:
    """As `Reading.table` gives it. `labels` are the columns of item, condition and group."""
    table = read_table(path, [surprisal], layout.encoding, layout.sheet)
    frame = table.frame.copy()
    if has_column(frame, "run"):
        raise InputError(f"{path} has a row for each run: give a table made without per_run.")
    frame["surprisal_bits"] = bits(table, surprisal, units)
    for name in {"eis_bits", "entropy_bits", "entropy_change_bits"} & set(frame):
        frame[name] = table.numbers(name)
    present = [name for name in ("suite", "sentence_id", "sentence") if has_column(frame, name)]
    keys = list(
        dict.fromkeys(column(frame, name) for name in [*labels, *listed(layout.column), *present])
    )
    ids = frame.groupby(keys, sort=False).ngroup() + 1
    order = next(
        (table.numbers(name) for name in _POSITIONS if has_column(frame, name)), frame.index
    )
    frame = frame.assign(sentence_id=ids, _order=order).sort_values(["sentence_id", "_order"])
    if not has_column(frame, "token_id"):
        steps = frame.groupby("sentence_id")["_order"].diff()
        if not isinstance(order, pd.Index) and len(
            odd := steps.index[steps.notna() & (steps != 1)]
        ):
            raise InputError(
                f"{table.origin(odd[0])}: a word is missing or repeated. Give a row a word."
            )
    if "region_number" in frame:
        frame["region_number"] = table.numbers("region_number").astype("Int64")
    if layout.critical:
        name, flags = column(frame, listed(layout.critical)[0]), []
        for _, words in frame.groupby("sentence_id"):
            texts = (
                list(words[column(words, "word")])
                if has_column(words, "word")
                else [""] * len(words)
            )
            marked = critical_word(
                texts, name, words[name].iloc[0], table.origin(words.index[0]), layout
            )
            flags += [i in marked for i in range(len(words))]
        frame["critical"] = flags
    elif layout.region:
        names = frame[column(frame, "region")].str.casefold() == layout.region.casefold()
        frame["critical"] = names | (frame.get("region_number", names).astype(str) == layout.region)
    elif "critical" in frame:
        frame["critical"] = frame["critical"].str.strip().str.lower().isin(["true", "1"])
    return frame.drop(columns="_order").reset_index(drop=True)
