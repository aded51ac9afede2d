"""Surprisal tables: a row for each word as typed, or for each token."""

import logging
import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from decoding.search import Decoded, Record
from rnng.errors import require_choice
from rnng.stimuli.sentences import Stimuli, own_columns
from rnng.studies.parser import Parser
from rnng.text.tokenizer import words_of

log = logging.getLogger(__name__)

END_WORD = "</s>"
# A word of several tokens sums these measures, and takes the rest from its last token.
_SUMMED = {"eis_bits", "entropy_change_bits", "actions"}


@dataclass
class Reading:
    """Stimuli as the parser read them. Rows of `tokens` are rows of `decoded`."""

    parser: Parser
    stimuli: Stimuli
    sentences: list[list[str]]
    tokens: pd.DataFrame  # row (of the stimuli), sentence, word (index; -1 at an end), text
    decoded: Decoded

    def table(self, level: str = "word", per_run: bool = False) -> pd.DataFrame:
        require_choice("level", level, ("word", "token"))
        row, word = self.tokens["row"].to_numpy(), self.tokens["word"].to_numpy()
        new_word = (np.diff(row, prepend=-1) != 0) | (np.diff(word, prepend=-2) != 0)
        starts = np.flatnonzero(new_word | (level == "token"))
        ours = self._labels(starts, level)
        bits = np.add.reduceat(self.decoded.logp, starts)
        bits *= -1 / math.log(2)
        bits += 0.0  # turns -0.0 into 0.0
        lasts = np.append(starts[1:], len(row)) - 1
        measures = {
            name: np.add.reduceat(values, starts) if name in _SUMMED else values[lasts]
            for name, values in self.decoded.measures.items()
        }
        alive, runs = np.isfinite(bits), self.parser.runs
        self._warn(ours, alive)
        rows = row[starts]
        if per_run:
            ours = ours.loc[ours.index.repeat(runs)].assign(
                run=np.tile(np.arange(runs) + 1, len(ours))
            )
            rows = rows.repeat(runs)
            for name, values in ({"surprisal_bits": bits} | measures).items():
                ours[name] = np.broadcast_to(values, (len(values), runs)).ravel()
        else:
            ours["surprisal_bits"] = _mean(bits, alive, empty=np.inf)
            if runs > 1:
                ours["surprisal_sd"] = _sd(bits, alive, ours["surprisal_bits"].to_numpy())
            for name, values in measures.items():
                ours[name] = _mean(values, alive, empty=np.nan)
        if self.parser.model.can_fail:
            ours["dead"] = np.isinf(ours["surprisal_bits"])
            if runs > 1 and not per_run:
                ours["runs_alive"] = alive.sum(1) * (runs // alive.shape[1])
        return beside(own_columns(self.stimuli).iloc[rows], ours)

    def _labels(self, starts: np.ndarray, level: str) -> pd.DataFrame:
        vocabulary, stimuli = self.parser.model.vocabulary, self.stimuli.rows
        shown, knows = cache(vocabulary.shown), cache(vocabulary.knows)
        rows, words, texts = (self.tokens[name].tolist() for name in ("row", "word", "text"))
        seen = [text if i < 0 else shown(text) for text, i in zip(texts, words, strict=True)]
        unknown = [i >= 0 and not knows(text) for text, i in zip(texts, words, strict=True)]
        typed = [words_of(stimulus.text) for stimulus in stimuli]
        places = [(rows[start], words[start]) for start in starts.tolist()]
        stops = [*starts[1:].tolist(), len(rows)]
        # An end inside a line has no place among its words.
        ends_line = np.diff(self.tokens["row"], append=-1)[starts] != 0
        word_ids = [
            i + 1 if i >= 0 else len(typed[row]) + 1 if last else None
            for (row, i), last in zip(places, ends_line.tolist(), strict=True)
        ]
        columns: dict[str, Any] = {
            "sentence_id": self.tokens["row"].to_numpy()[starts] + self.stimuli.first_id,
            "word_id": pd.array(word_ids, "Int64") if None in word_ids else word_ids,
        }
        if level == "token":
            columns["token_id"] = self.tokens.groupby("row").cumcount() + 1
        columns["word"] = [END_WORD if i < 0 else typed[row][i] for row, i in places]
        columns["tokens"] = [
            " ".join(seen[a:b]) for a, b in zip(starts.tolist(), stops, strict=True)
        ]
        columns["unknown"] = np.logical_or.reduceat(unknown, starts)
        if any(stimulus.regions for stimulus in stimuli):
            by_word = [[r for r in s.regions or [] for _ in words_of(r.text)] for s in stimuli]
            regions = [by_word[row][i] if i >= 0 and by_word[row] else None for row, i in places]
            columns["region_number"] = pd.array([r.number if r else None for r in regions], "Int64")
            columns["region"] = [r.name if r else "" for r in regions]
        if any(stimulus.critical is not None for stimulus in stimuli):
            columns["critical"] = [i in (stimuli[row].critical or ()) for row, i in places]
        return pd.DataFrame(columns)

    def _warn(self, labels: pd.DataFrame, alive: np.ndarray) -> None:
        if len(unknown := labels["word"][labels["unknown"]]):
            examples = ", ".join(unknown.unique()[:5])
            log.warning(
                "%d of %d words are unknown to the model: %s", len(unknown), len(labels), examples
            )
        if len(failed := labels[~alive.all(1)]):
            log.warning(
                "In %d sentences, runs were left with no analysis, first at %r in sentence %d. "
                "Their surprisal is inf, and means are over the runs still alive.",
                failed["sentence_id"].nunique(),
                *failed.iloc[0][["word", "sentence_id"]],
            )


def read(
    parser: Parser,
    stimuli: Stimuli,
    end: bool = False,
    state: bool = False,
    record: Record = "none",
) -> Reading:
    sentences: list[list[str]] = []
    tokens: list[tuple[int, int, int, str]] = []
    for row, stimulus in enumerate(stimuli.rows):
        for sentence in parser.sentences(stimulus.text, stimulus.origin):
            tokens += [(row, len(sentences), token.word, token.text) for token in sentence]
            tokens += [(row, len(sentences), -1, END_WORD)] * end
            sentences.append([token.text for token in sentence])
    frame = pd.DataFrame(tokens, columns=["row", "sentence", "word", "text"])
    return Reading(parser, stimuli, sentences, frame, parser.decode(sentences, end, state, record))


def beside(theirs: pd.DataFrame, ours: pd.DataFrame) -> pd.DataFrame:
    """The user's columns and then ours. One of theirs that has a name of ours gets a prefix."""
    theirs = theirs.reset_index(drop=True)
    for name in [name for name in theirs.columns if name in ours]:
        new = name
        while new in ours or new in theirs:
            new = f"input_{new}"
        log.warning("Your column %r is kept as %r, because the output has its own.", name, new)
        theirs = theirs.rename(columns={name: new})
    return pd.concat([theirs, ours.reset_index(drop=True)], axis=1)


def _mean(values: np.ndarray, alive: np.ndarray, empty: float) -> np.ndarray:
    counts = alive.sum(1)
    return np.where(counts > 0, values.sum(1, where=alive) / counts.clip(min=1), empty)


def _sd(values: np.ndarray, alive: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Missing where fewer than two runs are alive, and 0 for a decoder without chance."""
    counts = alive.sum(1)
    squares = np.subtract(values, means[:, None], out=np.zeros_like(values), where=alive)
    spread = np.sqrt(np.square(squares, out=squares).sum(1) / (counts - 1).clip(min=1))
    return np.where(counts >= min(2, values.shape[1]), spread, np.nan)
