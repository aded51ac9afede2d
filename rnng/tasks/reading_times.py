"""How well a reader's measures predict people's, and what that predicts for an experiment."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from decoding.decoder import Decoder
from rnng.errors import InputError, require_whole
from rnng.options import Columns, Names, Output, Text, listed
from rnng.scoring.frames import stacked
from rnng.scoring.reader import ModelSource, Reader, ReaderOptions
from rnng.statistics import contrasts
from rnng.statistics import human as people
from rnng.statistics.design import Design
from rnng.statistics.intervals import correlation_interval, mean_interval
from rnng.statistics.regression import Regression
from rnng.stimuli.sentences import Layout
from rnng.stimuli.sources import Source
from rnng.stimuli.table_files import FileOptions, one_table
from rnng.tasks.items import Items, Ready
from rnng.tasks.observations import (
    BASELINE,
    CONTROL,
    PREDICTOR,
    Observations,
    Terms,
    Times,
    term,
    terms_of,
)
from rnng.tasks.task import Result, drawing, task

log = logging.getLogger(__name__)

_KEYS = ["group", "contrast", "offset"]
_TRIAL = ["text", "position", "participant"]
_ESTIMATE = ["estimate", "lower", "upper"]


def _on_common_rows(results: Sequence[Result]) -> list[Result]:
    """The results fitted again on the rows that all have, each with its distance from the best."""
    each = [result.details["observations"].set_index(_TRIAL) for result in results]
    responses = pd.concat([rows["response"] for rows in each], axis=1, join="inner")
    if responses.empty or not np.allclose(responses, responses.iloc[:, :1], rtol=1e-7, atol=0):
        log.warning("The fits are of different responses, so none is compared with another.")
        return list(results)
    details = [
        result.details | {"observations": rows.loc[responses.index].reset_index()}
        for result, rows in zip(results, each, strict=True)
    ]
    fits = [_regression(parts["observations"]) for parts in details]
    # Gains would mislead where the controls differ, so whole fits are set against each other.
    likelihoods = [fit.held_out[0] for fit in fits]
    best = max(likelihoods, key=np.mean)
    refitted = []
    for result, parts, fit, own in zip(results, details, fits, likelihoods, strict=True):
        table = _report(parts, fit, "loglik" in result, own - best)
        refitted.append(Result.of(table, details=parts))
        refitted[-1].provenance = result.provenance
    return refitted


@task(joint=_on_common_rows)
def reading_times(
    model: ModelSource,
    source: Source,
    decoder: Decoder | None = None,
    *,
    times: Times = Times(),
    predictors: Columns = "surprisal_bits",
    controls: Columns = None,
    baseline: Columns = BASELINE,
    lags: Sequence[int] = (0, 1, 2, 3),
    readings: Text = None,
    level: Literal["summary", "word"] = "summary",
    items: Source = None,
    human: Source = None,
    human_columns: Names = ("coef", "ROI", "mean"),
    plot: Output = None,
    title: Text = None,
    design: Design,
    ready: Ready,
    layout: Layout,
    options: ReaderOptions,
) -> Result:
    """Slopes of `predictors` on a table of reading times, and their held-out gain in likelihood.

    `times` names the table's columns. `items` adds each of an experiment's effects in predicted
    milliseconds, and `human` puts people's beside them. `level="word"` gives each observation's
    held-out log-likelihood instead. `compare` sets several results against each other.
    """
    reader, names = Reader(model, decoder, options), listed(predictors)
    lags = _checked_lags(lags)
    if items is None and (human is not None or ready.surprisal or design != Design()):
        raise InputError(
            "human, surprisal and contrasts describe items: give items=FILE. For ready values in "
            "the table of times, give times.surprisal=."
        )
    if ready.units != "bits" and not (ready.surprisal or times.surprisal):
        raise InputError("units describes ready surprisals: the output is always in bits.")
    if items is None and layout.column and not times.sentence:
        times = replace(times, sentence=listed(layout.column)[0])
    terms = Terms.of(predictors, controls, baseline)
    corpus = Observations(source, reader, times, terms, readings, layout, ready.units)

    details, experiment = {}, None
    if items is not None:
        units = ready if ready.surprisal else Ready()
        experiment = Items(items, reader, design, units, layout, names, readings)
        if experiment.is_ready == corpus.needs_model:
            log.warning(
                "Only one of the times and the items has ready values: both need one model."
            )
        if human is not None:
            details["human"] = _human(human, listed(human_columns), layout, design, experiment)
    if not corpus.needs_model and (experiment is None or experiment.is_ready):
        reader.require_unchosen("every predictor is a column of your own")
    if experiment:
        details["items"] = _item_contrasts(experiment, names, lags, design.spillover)
    details["observations"] = corpus.rows(lags)

    fit = _regression(details["observations"])
    summary = _report(details, fit, per_word=False)
    table = _report(details, fit, per_word=True) if level == "word" else summary
    first = str(fit.predictors.columns[0])
    curve = fit.curve(first) if fit.predictors[first].nunique() > 8 else None
    draw = drawing("reading_times", curve, names[0], times.ms, summary, title)
    return Result.of(table, reader, details=details, draw=draw)


def compare(results: Mapping[str, Result]) -> pd.DataFrame:
    """Named results of `reading_times`, fitted on the same rows and set against the best one."""
    if not results or not all(
        "observations" in getattr(r, "details", ()) for r in results.values()
    ):
        raise InputError("compare takes a dict of results, as reading_times returned them.")
    return stacked([{"name": name} for name in results], _on_common_rows(list(results.values())))


def _checked_lags(lags: Sequence[int]) -> list[int]:
    given = np.atleast_1d(lags).tolist()
    whole = [int(lag) if isinstance(lag, float) and lag.is_integer() else lag for lag in given]
    for lag in whole or [None]:
        require_whole("lags", lag, least=0)
    return sorted(set(whole))


def _human(
    source: Source, names: list[str], layout: Layout, design: Design, items: Items
) -> pd.DataFrame:
    if len(names) != 3:
        raise InputError(
            "human_columns needs three names: the label, the offset and the effect in ms."
        )
    table = one_table(source, names, FileOptions(encoding=layout.encoding))
    return people.match_effects(table, names, design.item, items.comparisons)


def _item_contrasts(
    items: Items, names: list[str], lags: list[int], spillover: int
) -> pd.DataFrame:
    """Each item's contrast in each predictor at each lag. Times the slopes, that is its effect."""
    words, offsets = items.words(), range(max(spillover, 2) + 1)
    values = {
        term(PREDICTOR, name, lag): contrasts.lagged_by_offset(words, offsets, measure, lag)
        for name, measure in zip(names, items.measures, strict=True)
        for lag in lags
    }
    parts = []
    for comparison in items.comparisons:
        for offset in offsets:
            terms = {name: contrasts.per_item(comparison, v[offset]) for name, v in values.items()}
            keys = {"group": comparison.group, "contrast": comparison.name, "offset": offset}
            parts.append(pd.DataFrame(terms).reset_index().assign(**keys))
    return pd.concat(parts, ignore_index=True)


def _regression(rows: pd.DataFrame) -> Regression:
    word = rows.groupby(["text", "position"], sort=False).ngroup().to_numpy()
    participant = pd.factorize(rows["participant"])[0]
    predictors, controls = (rows[list(terms_of(rows, role))] for role in (PREDICTOR, CONTROL))
    return Regression(rows["response"].to_numpy(), predictors, controls, word, participant)


def _report(
    details: dict[str, pd.DataFrame],
    fit: Regression,
    per_word: bool,
    behind: np.ndarray | None = None,
) -> pd.DataFrame:
    """`behind` is each observation's log-likelihood minus that under the best fit compared."""
    full, controls = fit.held_out
    if per_word:
        rows = details["observations"][["text", "position", "word", "participant", "response"]]
        rows = rows.drop(columns=["participant"] * (not fit.participant.any()))
        return rows.assign(fold=fit.fold + 1, loglik=full, loglik_controls=controls)
    terms = terms_of(fit.predictors, PREDICTOR)
    report: list[tuple[object, ...]] = []
    for name in dict.fromkeys(name for name, _ in terms.values()):
        own = {column: lag for column, (other, lag) in terms.items() if other == name}
        unit = "ms_per_bit" if name.endswith("_bits") else "slope"
        report += [(unit, lag, *fit.slope([column]), name) for column, lag in own.items()]
        report.append((f"{unit}_total", None, *fit.slope(list(own)), name))
    report.append(("held_out_gain_nats_per_word", None, *fit.over_folds(full - controls), None))
    if behind is not None:
        report.append(("gain_minus_best", None, *fit.over_folds(behind), None))
    table = pd.DataFrame(report, columns=["measure", "offset", *_ESTIMATE, "predictor"])
    table.insert(5, "n", len(full))
    if "items" in details:
        effects = _predicted(details, pd.Series(fit.fitted.params[: len(terms)], list(terms)))
        table = pd.concat([effects[:0], table, effects], ignore_index=True)
    return table.astype({"offset": "Int64"})


def _predicted(details: dict[str, pd.DataFrame], slopes: pd.Series) -> pd.DataFrame:
    """Each contrast in ms and, with people's effects by item, its correlation with those."""
    items = details["items"].assign(ms=details["items"][slopes.index] @ slopes)
    human = dict(list(details["human"].groupby(_KEYS))) if "human" in details else {}
    rows, correlations = [], []
    for key, part in items.groupby(_KEYS, sort=False):
        ms = part.set_index("item")["ms"].dropna()
        theirs = (
            human[key].set_index("item")["human_ms"] if key in human else pd.Series(dtype=float)
        )
        if len(both := theirs.index.intersection(ms.index)):
            theirs = theirs[both]
            estimate = correlation_interval(ms[both].to_numpy(), theirs.to_numpy())
            correlations.append(("item_correlation", *key, *estimate, len(both), np.nan))
        rows.append(("predicted_ms", *key, *mean_interval(ms.to_numpy()), len(ms), theirs.mean()))
    table = pd.DataFrame(
        rows + correlations, columns=["measure", *_KEYS, *_ESTIMATE, "n", "human_ms"]
    )
    return table if human else table.drop(columns="human_ms")
