"""Tables of surprisal and other measures, with a row for each token, word or sentence."""

import logging
import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import numpy as np
import pandas as pd

from decoding.decoder import Decoded
from decoding.measures import STATE_MEASURES
from decoding.protocol import Measure
from rnng.garbage import no_garbage_collection
from rnng.scoring.frames import beside
from rnng.scoring.reader import Reader
from rnng.scoring.readings import Readings, references
from rnng.scoring.tokens import END_WORD, Tokens
from rnng.stimuli.words import WordTable
from rnng.text.tokenizer import words_of

log = logging.getLogger(__name__)

Level = Literal["word", "token", "sentence"]
SURPRISAL = Measure("surprisal_bits", "sum")


def available(reader: Reader, readings: Readings | None) -> dict[str, Measure]:
    """The measures that this reader can give, by name."""
    noise = reader.options.noise
    found = [
        SURPRISAL,
        *(noise.measures if noise else ()),
        *(readings.measures if readings else ()),
    ]
    return {measure.name: measure for measure in [*found, *reader.model.state_measures]}


def measure_named(name: str, columns: Collection[str]) -> Measure:
    """For one of a ready table's columns. One that we do not know is summed."""
    kind, _, reading = name.partition("_")
    is_reading = kind == "holds" or (kind == "p" and f"holds_{reading}" in columns)
    is_last = is_reading or Measure(name, "last") in STATE_MEASURES
    return Measure(name, "last" if is_last else "sum")


def need_state(names: list[str]) -> bool:
    return any(measure.name in names for measure in STATE_MEASURES)


def score(
    reader: Reader,
    tokens: Tokens,
    state: bool = False,
    readings: Readings | None = None,
    record: np.ndarray | None = None,
) -> "Scores":
    """`record` marks the tokens after which analyses are kept, and readings are measured."""
    tokens.report_cuts()
    if readings and record is None:
        record = tokens.is_last("word")
    decoded = reader.decode(tokens.sentences, tokens.end, state, record)
    if readings:
        decoded.measures |= readings.measure(decoded)
    return Scores(reader, tokens, decoded)


def _tokens_of_words(
    reader: Reader, words: WordTable, readings: str | None
) -> tuple[Tokens, np.ndarray]:
    stimuli, places = words.stimuli(references(readings))
    return Tokens(reader, stimuli), places


def readings_of_words(reader: Reader, words: WordTable, readings: str) -> Readings:
    return Readings(readings, reader, _tokens_of_words(reader, words, readings)[0])


def score_words(
    reader: Reader, words: WordTable, state: bool, readings: str | None
) -> pd.DataFrame:
    """Our columns for each of a word table's words."""
    tokens, places = _tokens_of_words(reader, words, readings)
    texts = tokens.stimuli.rows
    log.info("Read %d distinct texts. The first starts %r.", len(texts), texts[0].text[:80])
    scores = score(reader, tokens, state, Readings.of(readings, reader, tokens))
    ours = scores.own_table("word", per_run=False, parts=False)
    return ours.drop(columns=["sentence_id", "word_id", "word"]).iloc[places].reset_index(drop=True)


@dataclass
class Scores:
    reader: Reader
    tokens: Tokens
    decoded: Decoded  # whose rows are the tokens

    def table(
        self, level: Level = "word", per_run: bool = False, parts: bool = False
    ) -> pd.DataFrame:
        """After the user's own columns. `parts` asks for `sentence_part` even with no cut."""
        ours = self.own_table(level, per_run, parts)
        theirs = self.tokens.stimuli.own_columns()
        if level == "sentence" and "sentence" in (name.casefold() for name in theirs):
            ours = ours.drop(columns="sentence")
        return beside(theirs.iloc[ours["sentence_id"] - self.tokens.stimuli.first_id], ours)

    def own_table(self, level: Level, per_run: bool, parts: bool) -> pd.DataFrame:
        starts = self.tokens.starts(level)
        labels = self._labels(starts, level, parts or self.tokens.part.max() > 1)
        lasts = np.append(starts[1:], len(self.tokens)) - 1
        bits = np.add.reduceat(self.decoded.logp, starts)  # [rows, runs], as are the measures
        bits *= -1 / math.log(2)
        bits += 0.0  # turns -0.0 into 0.0
        measures = {
            name: np.add.reduceat(values, starts) if combine == "sum" else values[lasts]
            for (name, combine), values in self.decoded.measures.items()
        }
        self._warn(labels, np.isfinite(bits))
        if per_run:
            runs = bits.shape[1]
            table = labels.loc[labels.index.repeat(runs)].assign(
                run=np.tile(np.arange(runs) + 1, len(labels))
            )
            table = table.assign(
                **{k: v.ravel() for k, v in ({SURPRISAL.name: bits} | measures).items()}
            )
        else:
            table = labels.assign(surprisal_bits=_mean(bits, empty=np.inf))
            if self.reader.options.runs > 1:
                table["surprisal_sd"] = _sd(bits, table[SURPRISAL.name].to_numpy())
            table = table.assign(**{k: _mean(v, empty=np.nan) for k, v in measures.items()})
        if self.reader.model.allows_zero:
            table["dead"] = np.isinf(table[SURPRISAL.name])
            if self.reader.options.runs > 1 and not per_run:
                table["runs_alive"] = np.isfinite(bits).sum(1)
        return table

    @no_garbage_collection()
    def _labels(self, starts: np.ndarray, level: Level, parts: bool) -> pd.DataFrame:
        tokens, model = self.tokens, self.reader.model
        shown, knows = cache(model.shown), cache(model.knows)
        pairs = list(zip(tokens.texts, (tokens.word < 0).tolist(), strict=True))
        unknown = np.logical_or.reduceat([not (end or knows(text)) for text, end in pairs], starts)
        rows, stops = tokens.row[starts], [*starts[1:].tolist(), len(tokens)]
        columns: dict[str, Any] = {"sentence_id": rows + tokens.stimuli.first_id}
        if level == "sentence":
            columns["sentence"] = [row.text for row in tokens.stimuli.rows]
            columns["words"] = list(map(len, tokens.typed))
            columns |= {"sentence_parts": tokens.part[np.subtract(stops, 1)]} if parts else {}
            return pd.DataFrame(columns | {"unknown": unknown})
        places = list(zip(rows.tolist(), tokens.word[starts].tolist(), strict=True))
        # An end inside a line has no place among its words.
        ends_line = np.diff(tokens.row, append=-1)[starts] != 0
        word_ids = [
            i + 1 if i >= 0 else len(tokens.typed[row]) + 1 if last else None
            for (row, i), last in zip(places, ends_line.tolist(), strict=True)
        ]
        columns["word_id"] = pd.array(word_ids, "Int64") if None in word_ids else word_ids
        columns |= {"token_id": tokens.ids} if level == "token" else {}
        columns["word"] = [END_WORD if i < 0 else tokens.typed[row][i] for row, i in places]
        seen = [text if end else shown(text) for text, end in pairs]
        columns["tokens"] = [
            " ".join(seen[a:b]) for a, b in zip(starts.tolist(), stops, strict=True)
        ]
        columns["unknown"] = unknown
        columns |= {"sentence_part": tokens.part[starts]} if parts else {}
        return pd.DataFrame(columns | self._marks(places))

    def _marks(self, places: list[tuple[int, int]]) -> dict[str, Any]:
        """The regions and the critical words, where the stimuli have them."""
        stimuli = self.tokens.stimuli.rows
        columns: dict[str, Any] = {}
        if any(stimulus.regions for stimulus in stimuli):
            by_word = [[r for r in s.regions or [] for _ in words_of(r.text)] for s in stimuli]
            regions = [by_word[row][i] if i >= 0 and by_word[row] else None for row, i in places]
            columns["region_number"] = pd.array([r.number if r else None for r in regions], "Int64")
            columns["region"] = [r.name if r else "" for r in regions]
        if any(stimulus.critical is not None for stimulus in stimuli):
            columns["critical"] = [i in (stimuli[row].critical or ()) for row, i in places]
        return columns

    def _warn(self, labels: pd.DataFrame, alive: np.ndarray) -> None:
        unit = "word" if "word" in labels else "sentence"
        if len(unknown := labels[unit][labels["unknown"]]):
            examples = ", ".join(unknown.unique()[:5])
            state = "are unknown" if unit == "word" else "have words that are unknown"
            log.warning(
                "%d of %d %ss %s to the model: %s", len(unknown), len(labels), unit, state, examples
            )
        if len(failed := labels[~alive.all(1)]):
            log.warning(
                "In %d sentences, runs were left with no analysis, first at %r in sentence %d. "
                "Their surprisal is inf, and means are over the runs still alive.",
                failed["sentence_id"].nunique(),
                *failed.iloc[0][[unit, "sentence_id"]],
            )


def _mean(values: np.ndarray, empty: float) -> np.ndarray:
    """Over the runs that have a value."""
    has_value = np.isfinite(values)
    counts = has_value.sum(1)
    return np.where(counts > 0, values.sum(1, where=has_value) / counts.clip(min=1), empty)


def _sd(values: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Missing where fewer than two runs are alive, and 0 for a decoder without chance."""
    alive = np.isfinite(values)
    counts = alive.sum(1)
    squares = np.subtract(values, means[:, None], out=np.zeros_like(values), where=alive)
    spread = np.sqrt(np.square(squares, out=squares).sum(1) / (counts - 1).clip(min=1))
    return np.where(counts >= min(2, values.shape[1]), spread, np.nan)
