"""Surprisal tables that another tool, or an earlier run, has made: a row for each word."""

import math
from pathlib import Path

import pandas as pd

from rnng.errors import InputError, require_choice
from rnng.stimuli.sentences import Layout, critical_word, listed
from rnng.stimuli.tables import Table, column, has_column, read_table
from rnng.studies.surprisal import END_WORD
from rnng.text.tokenizer import words_of

_IN_BITS = {"bits": 1.0, "nats": 1 / math.log(2)}
_POSITIONS = ("word_id", "word_pos", "word_position", "position", "zone")


def bits(table: Table, name: str, units: str) -> pd.Series:
    require_choice("units", units, _IN_BITS)
    values = table.numbers(name)
    if values.median() < 0:
        raise InputError(f"{table.name}: {name} is negative, like a log probability. Negate it.")
    return values * _IN_BITS[units]


def read_ready(
    path: Path, surprisal: str, units: str, layout: Layout, labels: list[str], measures: list[str]
) -> pd.DataFrame:
    """As `Reading.table` gives it. `labels` are the columns of item, condition and group."""
    table = read_table(path, [surprisal], layout.encoding, layout.sheet)
    frame = table.frame.apply(lambda cells: cells.str.strip())
    for name in [*measures, *{"eis_bits", "region_number"} & set(frame)]:
        if name != "surprisal_bits":
            frame[column(frame, name)] = table.numbers(name)
    frame["surprisal_bits"] = bits(table, surprisal, units)
    present = [name for name in ("suite", "sentence_id", "sentence") if has_column(frame, name)]
    keys = dict.fromkeys(
        column(frame, name) for name in [*labels, *listed(layout.column), *present]
    )
    frame["sentence_id"] = frame.groupby(list(keys), sort=False).ngroup() + 1
    position = next((name for name in _POSITIONS if has_column(frame, name)), None)
    # With no such column, a sentence's rows must follow one another.
    frame["word_id"] = table.numbers(position) if position else range(len(frame))
    frame = frame.dropna(subset="word_id") if position == "word_id" else frame
    if "token_id" in frame and position:
        frame["token_id"] = table.numbers("token_id")
        frame = frame.sort_values(["sentence_id", "token_id"])
        repeats = frame.duplicated(["sentence_id", "token_id"])
        odd = repeats | (frame.groupby("sentence_id")["word_id"].diff() > 1)
    else:
        frame = frame.drop(columns="token_id", errors="ignore").sort_values(
            ["sentence_id", "word_id"]
        )
        steps = frame.groupby("sentence_id")["word_id"].diff().fillna(1)
        odd = (steps != 1) | frame["word_id"].isna()
    if odd.any():
        raise InputError(
            f"{table.origin(odd.idxmax())}: a word is missing or repeated. Give one row for each "
            f"word, with the same {', '.join(keys)} throughout a sentence, or name the column "
            "that tells the repeats apart in by=."
        )
    if layout.critical:
        sentences = (words for _, words in frame.groupby("sentence_id"))
        frame["critical"] = pd.concat([_marked(table, s, position, layout) for s in sentences])
    elif layout.region:
        named = frame[column(frame, "region")].str.casefold() == layout.region.casefold()
        numbered = frame.get("region_number", -1) == pd.to_numeric(layout.region, errors="coerce")
        frame["critical"] = named | numbered
    elif "critical" in frame:
        frame["critical"] = frame["critical"].str.strip().str.lower().isin(["true", "1"])
    return frame.reset_index(drop=True)


def _marked(table: Table, rows: pd.DataFrame, position: str | None, layout: Layout) -> pd.Series:
    """Which rows of one sentence are critical."""
    words, origin = rows.drop_duplicates("word_id"), table.origin(rows.index[0])
    name = column(rows, listed(layout.critical)[0])
    texts = list(words[column(words, "word")]) if has_column(words, "word") else [""] * len(words)
    marked = critical_word(texts, name, words[name].iloc[0], origin, layout)
    if marked and layout.count_from is not None:
        # Positions only count right if no word, such as the first, was left out.
        sentence = [*listed(layout.column), "sentence"][0]
        if has_column(words, sentence):
            typed = words_of(words[column(words, sentence)].iloc[0])
            whole = len(typed) == len(texts) - (texts[-1] == END_WORD)
        else:
            whole = position in (None, "word_id") or words["word_id"].iloc[0] <= layout.count_from
        if not whole:
            raise InputError(
                f"{origin}: the rows may not be the sentence's words, one each, so {name} is "
                "unsafe. Keep a row for every word, even with no value, "
                "or mark the word by its text."
            )
    return rows["word_id"].isin(words["word_id"].iloc[sorted(marked)])
