"""Accuracy on SyntaxGym suites."""

from functools import partial

import numpy as np
import pandas as pd

from decoding.decoder import Decoder
from rnng.errors import InputError
from rnng.scoring.reader import ModelSource, Reader, ReaderOptions
from rnng.scoring.scores import score
from rnng.scoring.tokens import Tokens
from rnng.stimuli.forms import read_stimuli
from rnng.stimuli.formulas import region_and_condition
from rnng.stimuli.sentences import Layout
from rnng.stimuli.sources import Source
from rnng.stimuli.suites import Suite
from rnng.tasks.task import Result, task

NOT_IN_HU_2020 = {"fgd-embed3", "fgd-embed4", "nn-nv-rpl"}

RegionValues = dict[tuple[str, str, int], float]  # by item, condition and region


@task()
def syntaxgym(
    model: ModelSource,
    source: Source,
    decoder: Decoder | None = None,
    *,
    encoding: str | None = None,
    options: ReaderOptions,
) -> Result:
    """A row for each suite, then the mean. `accuracy` is of the first prediction."""
    reader, stimuli = (
        Reader(model, decoder, options),
        read_stimuli(source, Layout(encoding=encoding)),
    )
    if not stimuli.suites or not all(row.regions for row in stimuli.rows):
        raise InputError("task=syntaxgym needs SyntaxGym suites: give .json files or their folder.")
    for suite in stimuli.suites:
        _score(suite, {})  # finds a faulty formula before any decoding
    tokens = score(reader, Tokens(reader, stimuli)).table("token")
    by_suite = dict(list(tokens.groupby("suite")))
    table = pd.DataFrame([_score(s, _region_values(s, by_suite[s.name])) for s in stimuli.suites])
    means = {"mean": table}
    in_paper = table[~table["suite"].isin(NOT_IN_HU_2020)]
    if 0 < len(in_paper) < len(table):
        means["mean_hu2020"] = in_paper
    rows = [(name, part["items"].sum(), part["accuracy"].mean()) for name, part in means.items()]
    table = pd.concat([table, pd.DataFrame(rows, columns=table.columns[:3])], ignore_index=True)
    return Result.of(table, reader)


def _region_values(suite: Suite, tokens: pd.DataFrame) -> RegionValues:
    regions = tokens.groupby(["item", "condition", "region_number"])["surprisal_bits"]
    values = regions.max() - regions.min() if suite.metric == "range" else regions.agg(suite.metric)
    return values.to_dict()


def _score(suite: Suite, values: RegionValues) -> dict[str, object]:
    if not suite.predictions:
        raise InputError(f"The suite {suite.name} has no predictions: add a formula.")
    items = list(dict.fromkeys(item for item, _ in suite.sentences))
    row: dict[str, object] = {"suite": suite.name, "items": len(items)}
    for n, prediction in enumerate(suite.predictions, 1):
        with np.errstate(invalid="ignore"):  # inf - inf fails every comparison
            held = prediction.evaluate(partial(_lookup, suite, items, values))
        row["accuracy" if n == 1 else f"accuracy_{n}"] = float(np.mean(held))
    return row


def _lookup(suite: Suite, items: list[str], values: RegionValues, atom: str) -> np.ndarray:
    region, condition = region_and_condition(atom)
    found = []
    for item in items:
        numbers = [r.number for r in suite.sentences.get((item, condition), [])]
        wanted = [number for number in numbers if region in (None, number)]
        if not wanted:
            raise InputError(f"Suite {suite.name}: item {item} has no {atom}. Check the formula.")
        # An empty region has no tokens, and counts as 0.
        found.append(sum(values.get((item, condition, number), 0.0) for number in wanted))
    return np.array(found)
