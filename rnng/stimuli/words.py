"""Tables with a row for each word, as reading and EEG corpora are, put back into their texts."""

from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import pairwise

import numpy as np
import pandas as pd

from rnng.errors import InputError
from rnng.options import Names, SharedOptions, listed
from rnng.stimuli.sentences import Stimuli, Stimulus, bare
from rnng.stimuli.table import Table
from rnng.text.tokenizer import words_of

POSITION_NAMES = ("word_id", "word_pos", "word_position", "position", "zone")


@dataclass(frozen=True)
class WordColumns(SharedOptions):
    """The columns of a table with a row for each word."""

    word: str | None = None
    text: Names = None  # those that together name the story or sentence
    position: str | None = None  # None: the rows stand in reading order
    first_position: int | None = None  # of a text's first word; None: as the table shows

    @property
    def names(self) -> list[str]:
        return [*listed(self.word), *listed(self.text), *listed(self.position)]


@dataclass
class WordTable:
    table: Table
    words: pd.DataFrame  # text, position and word, for each word of each text in order
    of_row: np.ndarray  # the word that each row of the table is about

    def stimuli(self, references: list[str]) -> tuple[Stimuli, np.ndarray]:
        """The distinct texts, and where each of `words` stands among all their words.

        Each has the columns that readings refer to, with the values of its first row.
        """
        names = self.words["text"].to_numpy()[self.of_row]
        referred = {
            name: self.table.text(name).groupby(names).first().to_dict()
            for name in filter(self.table.has, references)
        }
        firsts: dict[tuple[str, ...], int] = {}
        rows, places, size = [], [], 0
        for text, cells in _by_text(self.words, "word"):
            columns = {name: values[text] for name, values in referred.items()}
            if (key := (*cells, *columns.values())) not in firsts:
                firsts[key], size = size, size + len(cells)
                rows.append(Stimulus(" ".join(cells), f"Text {text}", columns, cells=cells))
            places.append(firsts[key] + np.arange(len(cells)))
        return Stimuli(rows), np.concatenate(places)


def read_words(
    table: Table,
    columns: WordColumns,
    sentence: str | None = None,
    whole: bool = True,
    participant: str | None = None,
) -> WordTable:
    """`sentence` is a column with each row's whole text. A model needs `whole` texts."""
    assert columns.word
    rows = pd.DataFrame(
        {"text": _text_names(table, columns, sentence), "word": table.text(columns.word)}
    )
    _require(
        table,
        ~rows["word"].isin([w for w in rows["word"].unique() if not words_of(w)]),
        "the word is empty",
    )
    if columns.position:
        rows["position"] = table.numbers(columns.position)
        _require(table, rows["position"] % 1 == 0, "the position is empty or not a whole number")
    if sentence:
        rows["sentence"] = table.text(sentence)
        same = rows["sentence"] == rows.groupby("text")["sentence"].transform("first")
        _require(table, same, f"its text has another {sentence} in an earlier row")
    if not columns.position:
        # Each participant's rows go through a text from its start.
        passes = (
            rows.assign(text=rows["text"] + " / " + table.text(participant))
            if participant
            else rows
        )
        rows["position"] = (_positions_in_sentences if sentence else _counted)(table, passes)
    places = rows.groupby(["text", "position"])
    _require(
        table,
        rows["word"] == places["word"].transform("first"),
        "another word has the same text and position",
    )
    words = rows.assign(line=rows.index).groupby(["text", "position"]).first().reset_index()
    if sentence:
        words = _filled_in(table, words, columns.first_position if columns.position else 1)
    elif whole:
        _require_whole(table, words, columns)
    keys = ["text", "position"]
    of_row = pd.MultiIndex.from_frame(words[keys]).get_indexer(pd.MultiIndex.from_frame(rows[keys]))
    return WordTable(table, words[[*keys, "word"]], of_row)


def _require(table: Table, holds: pd.Series, fault: str) -> None:
    if not holds.all():
        raise InputError(
            f"{table.origin(holds.idxmin())}: {fault}. Mend the row, or check which columns are "
            "named for the word, the text and the position."
        )


def _text_names(table: Table, columns: WordColumns, sentence: str | None) -> pd.Series:
    names = listed(columns.text) or listed(sentence)
    if not names:
        return pd.Series("1", table.frame.index)
    first, *others = parts = [table.text(name) for name in names]
    for name, part in zip(names, parts, strict=True):
        _require(table, part != "", f"{name} is empty")
    return first.str.cat(others, sep=" / ") if others else first


def _by_text(words: pd.DataFrame, name: str) -> list[tuple[str, list]]:
    """Each text's name and its values in one column. Much faster than a groupby for many texts."""
    texts, values = words["text"].to_numpy(), words[name].tolist()
    edges = [0, *(np.flatnonzero(texts[1:] != texts[:-1]) + 1).tolist(), len(texts)]
    return [(texts[a], values[a:b]) for a, b in pairwise(edges)]


def _counted(table: Table, rows: pd.DataFrame) -> pd.Series:
    """Positions by the order of the rows, which is right only if no word has several."""
    for name, words in _by_text(rows.sort_values("text", kind="stable"), "word"):
        if len(words) > 3 and _repeats_itself(words):
            raise InputError(
                f"{table.name}: text {name} repeats its words, as if for several participants. "
                "Give position=COLUMN, or add the participant's column to text=."
            )
    for name in filter(table.has, POSITION_NAMES):
        steps = pd.to_numeric(table.text(name), errors="coerce").groupby(rows["text"]).diff()
        for line in steps.index[steps.notna() & (steps != 1)] if steps.any() else ():
            raise InputError(
                f"{table.origin(line)}: by the column {name}, this row does not follow the one "
                f"before it. Give position={name}, or rename that column."
            )
    return rows.groupby("text").cumcount() + 1


def _repeats_itself(words: list[str]) -> bool:
    """Word by word, or from its start, as when a second reader's rows follow, with some missing."""
    stutters = sum(a == b for a, b in pairwise(words)) >= len(words) / 2
    again = next((i for i in range(4, len(words)) if words[i : i + 2] == words[:2]), None)
    first, rest = words[:again], words[again:] if again else []
    is_nothing_new = len(set(rest) - set(first)) < len(set(rest)) / 10
    restarts = is_nothing_new and SequenceMatcher(None, first, rest[:again], False).ratio() > 0.7
    joined = "".join(f"{word}\n" for word in words)
    return stutters or restarts or joined in (joined + joined)[1:-1]


def _fits(cell: str, words: list[str], index: int) -> bool:
    parts = words_of(cell)
    there = words[index : index + len(parts)] if index >= 0 else []
    return [bare(word).casefold() for word in there] == [bare(part).casefold() for part in parts]


def _positions_in_sentences(table: Table, rows: pd.DataFrame) -> pd.Series:
    """Each row is the next such word of its sentence, which must leave no choice."""
    positions = pd.Series(0, rows.index)
    for _, part in rows.groupby("text"):
        words, cells = words_of(part["sentence"].iloc[0]), part["word"].tolist()
        earliest = _matched(cells, words)
        backward = [" ".join(words_of(cell)[::-1]) for cell in reversed(cells)]
        latest = _matched(backward, words[::-1])[::-1]
        for line, cell, early, late in zip(part.index, cells, earliest, latest, strict=True):
            if early < 0 or early + late + len(words_of(cell)) != len(words):
                raise InputError(
                    f"{table.origin(line)}: the order of the rows does not show which word of "
                    f"its sentence {cell!r} is. Give position=COLUMN."
                )
        positions[part.index] = np.add(earliest, 1)
    return positions


def _matched(cells: list[str], words: list[str]) -> list[int]:
    found, start = [], 0
    for cell in cells:
        found.append(next((i for i in range(start, len(words)) if _fits(cell, words, i)), -1))
        start = found[-1] + len(words_of(cell)) if found[-1] >= 0 else len(words)
    return found


def _filled_in(table: Table, words: pd.DataFrame, first: int | None) -> pd.DataFrame:
    """Every word of each sentence, as the sentence spells it, whether it has a row or not."""
    split = {sentence: words_of(sentence) for sentence in words["sentence"].unique()}
    cases = words.drop_duplicates(["sentence", "position", "word"])
    listed_cases = list(
        zip(cases["word"], cases["sentence"], cases["position"].astype(int), strict=True)
    )
    fitting = {
        start: np.array([_fits(cell, split[s], p - start) for cell, s, p in listed_cases])
        for start in ((1, 0) if first is None else (first,))
    }
    first = max(fitting, key=lambda start: fitting[start].sum())
    for case in cases[~fitting[first]].head(1).itertuples():
        raise InputError(
            f"{table.origin(case.line)}: {case.word!r} is not word {case.position:g} of its "
            f"sentence, counting from {first}. Mend the row, or check the columns."
        )
    filled = []
    columns = (_by_text(words, name) for name in ("sentence", "position", "word"))
    for (name, sentences), (_, positions), (_, cells) in zip(*columns, strict=True):
        lengths = {int(p) - first: len(words_of(c)) for p, c in zip(positions, cells, strict=True)}
        typed, index = split[sentences[0]], 0
        while index < len(typed):
            stop = index + lengths.pop(index, 1)
            filled.append((name, float(index + first), " ".join(typed[index:stop])))
            index = stop
        if lengths:
            raise InputError(f"{table.name}: two rows of text {name} share a word. Mend one.")
    return pd.DataFrame(filled, columns=["text", "position", "word"])


def _require_whole(table: Table, words: pd.DataFrame, columns: WordColumns) -> None:
    """A text without one of its words, above all its first, would get wrong values throughout."""
    remedy = "The model must read every word: add a row for it, or name the column of sentences."
    texts = words.groupby("text")
    starts, ends = texts.first(), texts["position"].max()
    first = columns.first_position
    if first is None:
        first = int(min(1, starts["position"].min()))
    # Some tables number their words straight through, from one text into the next.
    goes_on = (starts["position"] - 1).isin(ends) & (not words["position"].duplicated().any())
    late = starts[(starts["position"] != first) & ~goes_on].reset_index()
    for gap in pd.concat([late, words[texts["position"].diff() > 1]]).head(1).itertuples():
        raise InputError(
            f"{table.name}: text {gap.text} lacks the word before position {gap.position:g}. "
            f"{remedy}"
        )
    # Positions from 1 may also be positions from 0 that have lost their first words.
    is_lower = starts["word"].map(bare).str[0].str.islower()
    is_cased = any(word != word.lower() for word in words["word"].unique())
    unsure = columns.first_position is None and first == 1
    if unsure and is_cased and is_lower.mean() > 0.5:
        raise InputError(
            f"{table.name}: most texts start in lower case, as with "
            f"{starts['word'][is_lower].iloc[0]!r}, so they seem to lack their first word. "
            f"{remedy} If they are whole, give first_position=1."
        )
