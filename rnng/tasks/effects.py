"""Contrasts between the conditions of an experiment."""

from typing import Literal

import pandas as pd

from decoding.decoder import Decoder
from rnng.options import Columns, Output, Text, listed
from rnng.scoring.reader import ModelSource, Reader, ReaderOptions
from rnng.statistics import contrasts
from rnng.statistics.design import Design
from rnng.stimuli.sentences import Layout
from rnng.stimuli.sources import Source
from rnng.tasks.items import Items, Ready
from rnng.tasks.task import Result, drawing, task


@task()
def effects(
    table: Source,
    model: ModelSource = "english",
    decoder: Decoder | None = None,
    *,
    measure: Columns = None,
    readings: Text = None,
    readings_at: Literal["all", "critical"] = "all",
    plot: Output = None,
    title: Text = None,
    design: Design,
    ready: Ready,
    layout: Layout,
    options: ReaderOptions,
) -> Result:
    """A row for each contrast, with its `effect` at the critical region and a 95% interval.

    `table` is a result of `surprisal`, a table with ready values in the column `surprisal=`, or
    stimuli for the model to read. `details["regions"]` has the means that the figure draws.
    """
    reader = Reader(model, decoder, options)
    items = Items(table, reader, design, ready, layout, listed(measure), readings)
    if items.is_ready:
        reader.require_unchosen("the table's own surprisals are used")
    words = items.words(only_critical=readings_at == "critical")
    contrasts.report_leftovers(words, items.comparisons)
    found, profiles = (
        [each(words, items.comparisons, design.spillover, m) for m in items.measures]
        for each in (contrasts.effects, contrasts.profile)
    )
    regions = pd.concat(profiles, ignore_index=True)
    return Result.of(
        pd.concat(found, ignore_index=True),
        reader,
        details={"regions": regions},
        draw=drawing("regions", regions, title),
    )
