"""An experiment's items as a table of words, whether a model reads them or they come ready."""

from dataclasses import dataclass
from typing import Literal

import pandas as pd

from decoding.noise.edit import ERROR_SIGNAL
from rnng.errors import InputError
from rnng.options import SharedOptions, Text
from rnng.scoring import scores
from rnng.scoring.reader import Reader
from rnng.scoring.readings import Readings
from rnng.scoring.tokens import Tokens
from rnng.statistics.design import Design, plan, plan_stimuli
from rnng.stimuli.forms import read_stimuli
from rnng.stimuli.ready import read_ready
from rnng.stimuli.sentences import Layout
from rnng.stimuli.sources import Source
from rnng.stimuli.table import column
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
        if ready.units != "bits" and not ready.surprisal:
            raise InputError("units describes ready surprisals: the output is always in bits.")
        name = ready.surprisal or (scores.SURPRISAL.name if _is_our_table(source, layout) else None)
        self.is_ready, self._reader = bool(name), reader
        if name:
            if readings:
                raise InputError("readings= needs a model to read the items: leave out surprisal=.")
            table = one_table(source, [name], layout)
            measures = measures or [scores.SURPRISAL.name, *filter(table.has, [ERROR_SIGNAL.name])]
            self._words = read_ready(table, name, ready.units, layout, design.columns, measures)
            self.comparisons = plan(self._words, design)
            self.measures = [
                scores.measure_named(column(self._words, n), self._words.columns) for n in measures
            ]
            return
        stimuli = read_stimuli(source, layout)
        self.comparisons = plan_stimuli(stimuli, design)
        self._tokens = Tokens(reader, stimuli)
        self._readings = Readings.of(readings, reader, self._tokens)
        available = scores.available(reader, self._readings)
        for unknown in (n for n in measures if n not in available):
            raise InputError(f"{unknown} is not a measure: give one of {', '.join(available)}.")
        default = [n for n in available if not scores.need_state([n])]
        self.measures = [available[n] for n in measures or default]

    def words(self, only_critical: bool = False) -> pd.DataFrame:
        if self.is_ready:
            return self._words
        tokens, names = self._tokens, [measure.name for measure in self.measures]
        record = (
            tokens.is_last("word") & tokens.is_critical()
            if self._readings and only_critical
            else None
        )
        state = scores.need_state(names)
        return scores.score(self._reader, tokens, state, self._readings, record).table()


def _is_our_table(source: Source, layout: Layout) -> bool:
    """Whether this is a result of `surprisal`, whose rows must not be read as sentences again."""
    names = ["word_id", scores.SURPRISAL.name]
    try:
        return all(map(one_table(source, names, layout).has, names))
    except InputError:  # reading it as stimuli will name any fault
        return False
