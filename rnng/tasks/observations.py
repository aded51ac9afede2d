"""A table of reading times as observations: a response, with its predictors at each lag."""

import logging
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from decoding.options import Options
from rnng.errors import InputError, require_choice
from rnng.options import Columns, Names, Text, listed
from rnng.scoring import scores
from rnng.scoring.reader import Reader
from rnng.stimuli import ready
from rnng.stimuli.sources import Source
from rnng.stimuli.table import Table
from rnng.stimuli.table_files import FileOptions, one_table
from rnng.stimuli.words import WordColumns, read_words

log = logging.getLogger(__name__)

BASELINE = ("length", "frequency", "position")
PREDICTOR, CONTROL = "predictor", "control"
_FEW_NEGATIVES = 0.02  # a smaller share of a response may be errors


@dataclass(frozen=True)
class Times(Options):
    """The columns of a table of reading times."""

    ms: str = "rt"  # the response, which may be any measure
    missing: Names = None  # values that mark no response; None: 0, if no value is negative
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


@dataclass(frozen=True)
class Terms:
    """The names of what a response is fitted on."""

    predictors: list[str]
    controls: list[str]
    baseline: list[str]

    @classmethod
    def of(cls, predictors: Columns, controls: Columns, baseline: Columns) -> "Terms":
        terms = cls(listed(predictors), listed(controls), listed(baseline))
        if not terms.predictors or set(terms.predictors) & set(terms.controls):
            raise InputError("Give at least one predictor, and none that is also a control.")
        for name in terms.baseline:
            require_choice("baseline", name, BASELINE)
        return terms


class _Variable(NamedTuple):
    role: str
    name: str
    values: pd.Series | None  # None until the reader has measured it
    is_by_row: bool = False  # whether the values are of the table's rows, and not of its words
    is_lagged: bool = True


class Observations:
    """Making this reads and checks everything. `rows` then does any decoding."""

    def __init__(
        self,
        source: Source,
        reader: Reader,
        times: Times,
        terms: Terms,
        readings: Text,
        files: FileOptions,
        units: str,
    ) -> None:
        self._reader, self._times, self._readings = reader, times, readings
        columns = WordColumns(times.word, times.text, times.position, times.first_position)
        needed = [times.ms, *columns.names, *listed(times.participant)]
        self._table = one_table(source, needed, files)
        roles = dict.fromkeys(terms.predictors, PREDICTOR) | dict.fromkeys(terms.controls, CONTROL)
        own = {name: self._own_column(name, units) for name in roles}
        self._measured = [name for name, values in own.items() if values is None]
        self.needs_model = bool(self._measured)
        self._words = read_words(
            self._table, columns, times.sentence, self.needs_model, times.participant
        )
        self._require_measures()
        self._variables = [
            *(_Variable(roles[name], name, v, is_by_row=v is not None) for name, v in own.items()),
            *map(self._baseline, terms.baseline),
        ]
        self._response = _response(self._table, times)

    def _own_column(self, name: str, units: str) -> pd.Series | None:
        """None if the name is for the reader to measure."""
        table, given = self._table, self._times.surprisal
        if given and name == scores.SURPRISAL.name:
            return ready.bits(table, given, units)
        if not table.has(name):
            return None
        # With ready surprisals, the table's other measures are taken as ready too.
        is_measure = name in scores.available(self._reader, None) or (
            self._readings and name.startswith(("p_", "holds_"))
        )
        if given or not is_measure:
            return table.numbers(name)
        if not (self._reader.chosen or self._readings):
            raise InputError(
                f"{name} is both a measure and a column of {table.name}. Give "
                f"times.surprisal={scores.SURPRISAL.name} to use the table's values, or rename the "
                "column to measure it afresh."
            )
        return None

    def _require_measures(self) -> None:
        reader, readings = self._reader, None
        if self._readings:
            readings = scores.readings_of_words(reader, self._words, self._readings)
        known = scores.available(reader, readings)
        for name in (name for name in self._measured if name not in known):
            raise InputError(
                f"{name} is neither a measure ({', '.join(known)}) nor a column of "
                f"{self._table.name}."
            )

    def _baseline(self, name: str) -> _Variable:
        words, times, label = self._words.words, self._times, f"baseline {name}"
        if name == "length":
            return _Variable(CONTROL, label, words["word"].str.len())
        if name == "position":
            return _Variable(CONTROL, label, words["position"], is_lagged=False)
        if times.frequency:
            return _Variable(CONTROL, label, self._table.numbers(times.frequency), is_by_row=True)
        return _Variable(CONTROL, label, _frequencies(words["word"], times.language))

    def rows(self, lags: list[int]) -> pd.DataFrame:
        """A row for each word, or for each participant's reading of it, that has every value."""
        words, times = self._words.words, self._times
        who = self._table.text(times.participant) if times.participant else ""
        who_of_row, participants = pd.factorize(pd.Series(who, self._response.index), sort=True)
        # A trial is one participant's reading of one word. Its rows are averaged.
        trial_of_row = self._words.of_row * len(participants) + who_of_row
        response = self._response.groupby(trial_of_row).mean()
        word, person = np.divmod(response.index.to_numpy(), len(participants))
        rows = words.iloc[word].reset_index(drop=True)
        rows = rows.assign(participant=participants[person], response=response.to_numpy())

        variables = [(v, *self._values(v, trial_of_row)) for v in self._with_measures()]
        places = pd.MultiIndex.from_frame(words[["text", "position"]])
        for lag in sorted({0, *lags}):
            earlier = _earlier(words, places, lag, times.sentence is not None)[word]
            for variable, values, is_by_trial in variables:
                if lag in lags if variable.is_lagged else lag == 0:
                    at = earlier * len(participants) + person if is_by_trial else earlier
                    rows[term(variable.role, variable.name, lag)] = values.reindex(at).to_numpy(
                        float
                    )
        return rows.replace([np.inf, -np.inf], np.nan).dropna().reset_index(drop=True)

    def _with_measures(self) -> list[_Variable]:
        if not self.needs_model:
            return self._variables
        state = scores.need_state(self._measured)
        measured = scores.score_words(self._reader, self._words, state, self._readings)
        return [
            v._replace(values=measured[v.name]) if v.values is None else v for v in self._variables
        ]

    def _values(self, variable: _Variable, trial_of_row: np.ndarray) -> tuple[pd.Series, bool]:
        """By word or, with True, by trial: a column that differs between a word's rows is so."""
        assert variable.values is not None
        if not variable.is_by_row:
            return variable.values, False
        by_word = variable.values.groupby(self._words.of_row)
        if (by_word.max() > by_word.min()).any():
            return variable.values.groupby(trial_of_row).mean(), True
        return by_word.mean(), False


def _response(table: Table, times: Times) -> pd.Series:
    """With NaN where it is missing."""
    values = table.numbers(times.ms)
    missing = (
        _missing_by_default(table, values, times.ms) if times.missing is None else times.missing
    )
    marks = Table(pd.DataFrame({"it": listed(missing)}), "times.missing", "value").numbers("it")
    if (is_missing := values.isin(marks)).any():
        shown = " or ".join(f"{mark:g}" for mark in marks)
        log.warning(
            "%d times of %s are taken as missing, as for skipped words.", is_missing.sum(), shown
        )
    values = values.mask(is_missing)
    if values.nunique() < 2:
        raise InputError(
            f"{table.name}: {times.ms} does not vary. Check times.ms and times.missing."
        )
    return values


def _missing_by_default(table: Table, values: pd.Series, name: str) -> list[str]:
    """0 is a skipped word in a column of times, and a value like any other in a centred one."""
    negative = values[values < 0]
    if negative.empty:
        return ["0"]
    is_code = negative.nunique() == 1 and values.nunique() > 10
    if is_code or len(negative) < _FEW_NEGATIVES * values.count():
        raise InputError(
            f"{table.origin(negative.index[0])}: {name} is {negative.iloc[0]:g}, which may be a "
            f"value or mark a missing one. Give times.missing=[0,{negative.iloc[0]:g}] to leave "
            "out such rows, or times.missing=[] to keep all."
        )
    log.info("%d values of %s are negative, so 0 is a value too.", len(negative), name)
    return []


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
