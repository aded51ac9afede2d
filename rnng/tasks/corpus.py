"""A table of reading times as observations: a response, with its predictors at each lag."""

import logging
from dataclasses import dataclass

import numpy as np
import pandas as pd

from decoding.options import Options
from rnng.errors import InputError, require_choice
from rnng.options import Names, Text, listed
from rnng.scoring import scores
from rnng.scoring.reader import Reader
from rnng.scoring.readings import Readings
from rnng.scoring.tokens import Tokens
from rnng.stimuli import ready
from rnng.stimuli.sources import Source
from rnng.stimuli.table_files import FileOptions, one_table
from rnng.stimuli.words import WordColumns, read_words

log = logging.getLogger(__name__)

BASELINE = ("length", "frequency", "position")
PREDICTOR, CONTROL = "predictor", "control"


@dataclass(frozen=True)
class Times(Options):
    """The columns of a table of reading times."""

    ms: str = "rt"  # the response, which may be any measure
    word: str = "word"
    text: Names = "item"  # the story or sentence that a word belongs to
    position: str | None = "position"  # of the word in that text
    first_position: int | None = None
    sentence: str | None = None  # each row's whole text, for the words that have no row
    participant: str | None = None
    surprisal: str | None = None  # ready values, in place of a model's
    frequency: str | None = None  # log frequencies, in place of wordfreq's
    language: str = "en"


def term(role: str, name: str, lag: int) -> str:
    """The name of a column of observations."""
    return f"{role}:{lag}:{name}"


def terms_of(rows: pd.DataFrame, role: str) -> dict[str, tuple[str, int]]:
    parts = {column: column.split(":", 2) for column in rows if column.startswith(f"{role}:")}
    return {column: (name, int(lag)) for column, (_, lag, name) in parts.items()}


class Corpus:
    """Everything is read and checked before `observations` does any decoding."""

    def __init__(
        self, source: Source, times: Times, sentence: str | None, files: FileOptions, units: str
    ) -> None:
        self.times, self.sentence = times, sentence
        self.columns = WordColumns(times.word, times.text, times.position, times.first_position)
        needed = [times.ms, *self.columns.names, *listed(times.participant)]
        self.table = one_table(source, needed, files)
        # Values for each row of the table, and for each word, under (is ours, name).
        self._of_rows: dict[tuple[bool, str], pd.Series] = {}
        self._of_words: dict[tuple[bool, str], pd.Series] = {}
        if times.surprisal:
            self._of_rows[False, scores.SURPRISAL.name] = ready.bits(
                self.table, times.surprisal, units
            )

    def choose(
        self,
        reader: Reader,
        predictors: list[str],
        controls: list[str],
        baseline: list[str],
        readings: Text,
    ) -> None:
        """Find each name among the reader's measures, or else among the table's columns."""
        if not predictors or set(predictors) & set(controls):
            raise InputError("Give at least one predictor, and none that is also a control.")
        names = [*predictors, *controls]
        known = scores.available(reader, None)
        # With ready surprisals, the table's other measures are taken as ready too.
        for name in filter(self.table.has, names if self.times.surprisal else []):
            self._of_rows.setdefault((False, name), self.table.numbers(name))
        self._measured = [
            name
            for name in names
            if (False, name) not in self._of_rows
            and (name in known or (readings and not self.table.has(name)))
        ]
        self.needs_model = bool(self._measured)
        self.words = read_words(self.table, self.columns, self.sentence, whole=self.needs_model)
        if readings:
            known = scores.available(
                reader, Readings(readings, reader, Tokens(reader, self.words.stimuli[0]))
            )
        for name in names:
            if name not in known and (name in self._measured or not self.table.has(name)):
                raise InputError(
                    f"{name} is neither a measure ({', '.join(known)}) nor a column of "
                    f"{self.table.name}."
                )
            if name not in self._measured and (False, name) not in self._of_rows:
                self._of_rows[False, name] = self.table.numbers(name)
        for name in baseline:
            self._add_baseline(name)
        self._reader, self._readings = reader, readings
        self._roles = {(False, name): PREDICTOR for name in predictors}
        self._roles |= {(False, name): CONTROL for name in controls}
        self._roles |= {(True, name): CONTROL for name in baseline}
        self._response = self._read_response()

    def _add_baseline(self, name: str) -> None:
        require_choice("baseline", name, BASELINE)
        words = self.words.words
        if name == "frequency" and self.times.frequency:
            self._of_rows[True, name] = self.table.numbers(self.times.frequency)
        elif name == "frequency":
            self._of_words[True, name] = _frequencies(words["word"], self.times.language)
        else:
            self._of_words[True, name] = (
                words["word"].str.len() if name == "length" else words["position"]
            )

    def _read_response(self) -> pd.Series:
        response = self.table.numbers(self.times.ms)
        if n_negative := int((response < 0).sum()):
            log.info(
                "%d values of %s are negative, so 0 is a value too.", n_negative, self.times.ms
            )
        elif n_skipped := int((response == 0).sum()):
            log.warning("%d times of 0 are taken as missing, as for skipped words.", n_skipped)
            return response.where(response != 0)
        return response

    def observations(self, lags: list[int]) -> pd.DataFrame:
        """A row for each word, or for each participant's reading of it, that has every value."""
        words, times = self.words.words, self.times
        if self.needs_model:
            measured = scores.score_words(
                self._reader, self.words, scores.need_state(self._measured), self._readings
            )
            self._of_words |= {(False, name): measured[name] for name in self._measured}
        who = (
            self.table.text(times.participant)
            if times.participant
            else pd.Series("", self.table.frame.index)
        )
        who_number, participants = pd.factorize(who, sort=True)
        # Several rows of one participant for one word are averaged.
        reading = self.words.of_row * len(participants) + who_number
        response = self._response.groupby(reading).mean()
        word, person = np.divmod(response.index.to_numpy(), len(participants))
        rows = words.iloc[word].reset_index(drop=True)
        rows = rows.assign(
            id=response.index,
            word_number=word,
            participant=participants[person],
            response=response.to_numpy(),
        )

        places = pd.MultiIndex.from_frame(words[["text", "position"]])
        for lag in sorted({0, *lags}):
            earlier = _earlier(words, places, lag, self.sentence is not None)[word]
            for key, role in self._roles.items():
                if (lag == 0) if key == (True, "position") else (lag in lags):
                    values = self._values(
                        key, reading, earlier, earlier * len(participants) + person
                    )
                    rows[term(role, "baseline " * key[0] + key[1], lag)] = values
        return rows.replace([np.inf, -np.inf], np.nan).dropna().reset_index(drop=True)

    def _values(
        self, key: tuple[bool, str], reading: np.ndarray, words: np.ndarray, readings: np.ndarray
    ) -> np.ndarray:
        """A column that differs between participants is each one's own. Others are the word's."""
        if key in self._of_words:
            return self._of_words[key].reindex(words).to_numpy(float)
        by_word = self._of_rows[key].groupby(self.words.of_row)
        if (by_word.max() > by_word.min()).any():
            return self._of_rows[key].groupby(reading).mean().reindex(readings).to_numpy()
        return by_word.mean().reindex(words).to_numpy()


def _earlier(words: pd.DataFrame, places: pd.MultiIndex, lag: int, is_complete: bool) -> np.ndarray:
    """For each word, the number of the one so many places before it in its text, or -1."""
    if is_complete:  # a row may cover several positions here
        return pd.Series(words.index).groupby(words["text"]).shift(lag, fill_value=-1).to_numpy()
    return places.get_indexer(pd.MultiIndex.from_arrays([words["text"], words["position"] - lag]))


def _frequencies(words: pd.Series, language: str) -> pd.Series:
    from wordfreq import available_languages, zipf_frequency

    require_choice("times.language", language, sorted(available_languages()))
    try:
        return words.map({word: zipf_frequency(word, language) for word in words.unique()})
    except ImportError as error:
        raise InputError(
            f"times.language={language} needs the package {error.name}: pip install "
            "'wordfreq[cjk]', or name a column of log frequencies in times.frequency."
        ) from None
