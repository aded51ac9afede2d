"""An experiment's items as a table of words, whether a model reads them or they come ready."""

from dataclasses import dataclass
from typing import Literal

import pandas as pd

from decoding.protocol import Measure
from rnng.errors import InputError
from rnng.options import SharedOptions, Text
from rnng.scoring import scores
from rnng.scoring.reader import Reader
from rnng.scoring.readings import Readings
from rnng.scoring.tokens import Tokens
from rnng.statistics.design import Design, plan, plan_stimuli
from rnng.stimuli.reading import read_stimuli
from rnng.stimuli.ready import read_ready
from rnng.stimuli.sentences import Layout
from rnng.stimuli.sources import Source
from rnng.stimuli.table import Table, column
from rnng.stimuli.table_files import one_table


@dataclass(frozen=True)
class Ready(SharedOptions):
    surprisal: str | None = None  # the items' own column, in place of a model's values
    units: Literal["bits", "nats"] = "bits"


class Items:
    """Making this checks the design and the measures. `words` then does any decoding."""

    def __init__(
        self,
        source: Source,
        reader: Reader,
        design: Design,
        ready: Ready,
        layout: Layout,
        measures: list[str],
        readings: Text,
    ) -> None:
        is_ours = isinstance(source, pd.DataFrame) and {"word_id", scores.SURPRISAL.name} <= {
            *source
        }
        name = ready.surprisal or (scores.SURPRISAL.name if is_ours else None)
        self.is_ready, self._reader = bool(name), reader
        if name:
            if readings:
                raise InputError("readings= needs a model to read the items: leave out surprisal=.")
            table = one_table(source, [name], layout)
            self._words = read_ready(table, name, ready.units, layout, design.columns, measures)
            self.comparisons = plan(self._words, design)
            default = [n for n in (scores.SURPRISAL.name, "eis_bits") if n in self._words]
            self.measures = [
                scores.measure_named(column(self._words, n)) for n in measures or default
            ]
            return
        if ready.units != "bits":
            raise InputError("units describes ready surprisals: the output is always in bits.")
        stimuli = read_stimuli(source, layout)
        self.comparisons = plan_stimuli(stimuli, design)
        self._tokens = Tokens(reader, stimuli)
        self._readings = Readings.of(readings, reader, self._tokens)
        available = scores.available(reader, self._readings)
        default = [n for n in available if not scores.need_state([n])]
        self._own = Table(stimuli.own_columns(), "The input")
        self.measures = [
            available.get(n) or self._own_measure(n, list(available)) for n in measures or default
        ]

    def _own_measure(self, name: str, available: list[str]) -> Measure:
        """A number for each sentence, which every word of it then has."""
        if not self._own.has(name):
            raise InputError(f"{name} is not a measure: give one of {', '.join(available)}.")
        self._own.numbers(name)
        return Measure(column(self._own.frame, name), "last")

    def words(self, only_critical: bool = False) -> pd.DataFrame:
        if self.is_ready:
            return self._words
        tokens, names = self._tokens, [measure.name for measure in self.measures]
        record = (
            tokens.is_last("word") & tokens.is_critical()
            if self._readings and only_critical
            else None
        )
        words = scores.score(
            self._reader, tokens, scores.need_state(names), self._readings, record
        ).table()
        return words.assign(**{name: Table(words, "").numbers(name) for name in names})
