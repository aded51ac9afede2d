"""Surprisal tables that another tool, or an earlier run, has made: a row for each word."""

import math

import pandas as pd

from rnng.errors import MAX_SENTENCE_TOKENS, InputError, require_choice
from rnng.options import listed
from rnng.stimuli.sentences import Layout, bare, critical_words, marked_position
from rnng.stimuli.table import Table, column
from rnng.stimuli.words import POSITION_NAMES
from rnng.text.tokenizer import words_of

_IN_BITS = {"bits": 1.0, "nats": 1 / math.log(2)}


def bits(table: Table, name: str, units: str) -> pd.Series:
    require_choice("units", units, _IN_BITS)
    values = table.numbers(name)
    if values.median() < 0:
        raise InputError(f"{table.name}: {name} is negative, like a log probability. Negate it.")
    return values * _IN_BITS[units]


def read_ready(
    table: Table, surprisal: str, units: str, layout: Layout, labels: list[str], measures: list[str]
) -> pd.DataFrame:
    """As a decoded table has it. `labels` are the columns of item, condition and group."""
    frame = pd.DataFrame({name: table.text(name) for name in table.frame})
    for name in [*measures, *{"region_number", "token_id"} & set(frame)]:
        if name != "surprisal_bits":
            frame[column(frame, name)] = table.numbers(name)
    frame[column(frame, surprisal)] = frame["surprisal_bits"] = bits(table, surprisal, units)
    present = [name for name in ("suite", "sentence_id", "sentence") if table.has(name)]
    names = [*labels, *listed(layout.column), *present]
    keys = list(dict.fromkeys(column(frame, name) for name in names))
    frame["sentence_id"] = frame.groupby(keys, sort=False).ngroup() + 1
    position = next(filter(table.has, POSITION_NAMES), None)
    frame = _in_order(table, frame, position, keys)
    if layout.critical:
        first = _first_position(frame, position, layout)
        sentences = (words for _, words in frame.groupby("sentence_id"))
        frame["critical"] = pd.concat([_marked(table, s, first, layout) for s in sentences])
    elif layout.region is not None:
        named = frame[column(frame, "region")].str.casefold() == str(layout.region).casefold()
        numbered = frame.get("region_number", -1) == pd.to_numeric(layout.region, errors="coerce")
        frame["critical"] = named | numbered
    elif "critical" in frame:
        frame["critical"] = frame["critical"].str.lower().isin(["true", "1"])
    if position != "word_id" and frame["word_id"].min() == 0:
        frame["word_id"] += 1
    return frame.reset_index(drop=True)


def _in_order(
    table: Table, frame: pd.DataFrame, position: str | None, keys: list[str]
) -> pd.DataFrame:
    """With a `word_id`, which may have gaps where rows were filtered out."""
    if position:
        frame["word_id"] = table.numbers(position)
        if position == "word_id":  # the end of a sentence inside a line has none
            frame = frame.dropna(subset="word_id")
        order = ["sentence_id", "token_id" if "token_id" in frame else "word_id"]
        frame = frame.sort_values(order)
        is_odd = frame.duplicated(order) | (frame["word_id"] % 1 != 0)
    else:
        frame = frame.drop(columns="token_id", errors="ignore")
        frame["word_id"] = frame.groupby("sentence_id").cumcount() + 1
        # A sentence's rows must then follow one another.
        is_odd = (frame["word_id"] > 1) & (frame["sentence_id"].diff() != 0)
    if is_odd.any():
        raise InputError(
            f"{table.origin(is_odd.idxmax())}: a word's position is missing or repeated. Give no "
            f"word twice under the same {', '.join(keys)}, or name the column that tells the "
            "repeats apart in by=."
        )
    return frame


def _first_position(frame: pd.DataFrame, position: str | None, layout: Layout) -> int | None:
    """The position that a sentence's first word has in this table, if the positions show it."""
    lowest = frame["word_id"].min()
    if position in (None, "word_id") or lowest == layout.count_from == 1:
        return 1
    return 0 if lowest == 0 else None


def _first_in_sentence(typed: list[str], words: dict[int, str]) -> int | None:
    """The same, from a sentence's own text and the words that have rows."""
    words = {place: word for place, word in words.items() if word != "</s>"}
    if len(words) == len(typed) == max(words) - min(words) + 1:
        return min(words)
    for first in (1, 0):
        wanted = dict(enumerate(typed, first))
        if all(
            bare(wanted.get(at, "")).casefold() == bare(w).casefold() for at, w in words.items()
        ):
            return first
    return None


def _marked(table: Table, rows: pd.DataFrame, first: int | None, layout: Layout) -> pd.Series:
    """Which rows of one sentence are critical."""
    origin, name = table.origin(rows.index[0]), column(rows, listed(layout.critical)[0])
    mark, places = rows[name].iloc[0], rows["word_id"].astype(int)
    cells = rows[column(rows, "word")] if table.has("word") else ["?"] * len(rows)
    words = dict(zip(places, cells, strict=True))
    sentence = [*listed(layout.column), "sentence"][0]
    if table.has(sentence) and len(typed := words_of(rows[column(rows, sentence)].iloc[0])) > 1:
        first = _first_in_sentence(typed, words)
    if first is None and marked_position(mark) is not None:
        raise InputError(
            f"{origin}: the rows may not be the sentence's words, one each, so {name} is unsafe. "
            "Keep a row for every word, even with no value, or mark the word by its text."
        )
    first = min(words) if first is None else first
    # A word whose row was filtered out keeps its place, even the critical one.
    n_words = max(max(words) - first, min(marked_position(mark) or 0, MAX_SENTENCE_TOKENS)) + 1
    texts = [words.get(first + i, "") for i in range(n_words)]
    return (places - first).isin(critical_words(texts, name, mark, origin, layout))
