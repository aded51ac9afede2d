"""Reading time as a linear function of surprisal, and what that predicts for garden paths.

The slopes are fitted on ordinary text, and then convert the
surprisal effects of experimental items to milliseconds.
"""

import logging
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from wordfreq import available_languages, zipf_frequency

from rnng.errors import InputError, require_choice
from rnng.stimuli import ready
from rnng.stimuli.sentences import Layout, Stimuli, Stimulus
from rnng.stimuli.tables import Table, column, read_table
from rnng.studies import effects, surprisal
from rnng.studies.parser import Parser
from rnng.text.tokenizer import words_of

log = logging.getLogger(__name__)

LAGS = range(4)  # the word itself and the three before it
_FOLDS = 10
_SURPRISALS = [f"surprisal_{lag}" for lag in LAGS]


@dataclass(frozen=True)
class Times:
    """The columns of a table of reading times."""

    ms: str = "rt"
    word: str = "word"
    text: str = "item"  # the story or sentence that a word belongs to
    position: str = "position"  # of the word in that text
    surprisal: str | None = None  # ready values, in place of a model's
    frequency: str | None = None  # log frequencies, in place of wordfreq's
    language: str = "en"


@dataclass
class Fit:
    slopes: np.ndarray  # ms per bit, by lag
    table: pd.DataFrame


def read_times(path: Path, times: Times, layout: Layout, units: str) -> pd.DataFrame:
    """A row for each word of each text, in order. Repeated readings of a word are averaged."""
    needed = [times.ms, times.word, times.text, times.position]
    table = read_table(path, needed, layout.encoding, layout.sheet)
    words = pd.DataFrame(
        {
            "text": table.frame[column(table.frame, times.text)].str.strip(),
            "position": table.numbers(times.position),
            "word": table.frame[column(table.frame, times.word)].str.strip(),
            "ms": table.numbers(times.ms),
        }
    )
    if len(
        bad := words.index[words["position"].isna() | (words["word"].map(words_of).map(len) == 0)]
    ):
        raise InputError(f"{table.origin(bad[0])}: the word or its position is empty. Fill it in.")
    if skipped := int((words["ms"] <= 0).sum()):
        log.warning("%d times of 0 or less are taken as missing, as for skipped words.", skipped)
        words["ms"] = words["ms"].where(words["ms"] > 0)
    if times.frequency:
        words["frequency"] = table.numbers(times.frequency)
    else:
        require_choice("times.language", times.language, sorted(available_languages()))
        distinct = {word: zipf_frequency(word, times.language) for word in words["word"].unique()}
        words["frequency"] = words["word"].map(distinct)
    if times.surprisal:
        words["surprisal"] = ready.bits(table, times.surprisal, units)
    return _one_row_a_word(words, table)


def _one_row_a_word(words: pd.DataFrame, table: Table) -> pd.DataFrame:
    places = words.groupby(["text", "position"])
    if len(clash := words.index[words["word"] != places["word"].transform("first")]):
        raise InputError(
            f"{table.origin(clash[0])}: another word has the same text and position. "
            "Check times.text and times.position."
        )
    words = places.mean(numeric_only=True).assign(word=places["word"].first()).reset_index()
    gaps = words[words.groupby("text")["position"].diff() > 1]
    if len(gaps) and "surprisal" not in words:
        raise InputError(
            f"{table.name}: text {gaps['text'].iloc[0]} lacks the word before position "
            f"{gaps['position'].iloc[0]:g}. The model must read every word: add it, with no time."
        )
    return words


def with_surprisal(parser: Parser, words: pd.DataFrame) -> pd.DataFrame:
    texts = [
        Stimulus(" ".join(part), f"Text {name}") for name, part in words.groupby("text")["word"]
    ]
    bits = surprisal.read(parser, Stimuli(texts)).table()["surprisal_bits"].to_numpy()
    lengths = words["word"].map(words_of).map(len).to_numpy()  # a row may show several words
    return words.assign(surprisal=np.add.reduceat(bits, np.cumsum(lengths) - lengths))


def fit(words: pd.DataFrame) -> Fit:
    """Least squares, controlling for position and for all four words' length and frequency."""
    words = words.assign(length=words["word"].str.len()).set_index(["text", "position"], drop=False)
    rows = {"ms": words["ms"].to_numpy(), "position": words["position"].to_numpy()}
    for lag in LAGS:
        earlier = words.reindex(pd.MultiIndex.from_arrays([words["text"], words["position"] - lag]))
        for name in ("surprisal", "length", "frequency"):
            rows[f"{name}_{lag}"] = earlier[name].to_numpy()
    data = pd.DataFrame(rows).replace([np.inf, -np.inf], np.nan).dropna()
    if len(data) < 5 * len(data.columns):
        raise InputError(
            f"Only {len(data)} words have a time and three words before them: give more."
        )
    times, predictors = data.pop("ms"), sm.add_constant(data, has_constant="add")
    # Neighbouring words are not independent, so the errors are Newey-West's.
    result = sm.OLS(times, predictors).fit(cov_type="HAC", cov_kwds={"maxlags": 10})
    total = result.t_test(predictors.columns.isin(_SURPRISALS).astype(float))
    gains = _held_out(times, predictors) - _held_out(times, predictors.drop(columns=_SURPRISALS))
    by_fold = np.array([part.mean() for part in np.array_split(gains, _FOLDS)])
    bounds = result.conf_int()
    report = [
        ("ms_per_bit", lag, result.params[n], *bounds.loc[n]) for lag, n in enumerate(_SURPRISALS)
    ]
    report += [
        ("ms_per_bit_total", None, total.effect.item(), *total.conf_int()[0]),
        ("held_out_gain_nats_per_word", None, gains.mean(), *effects.interval(by_fold, 0)[1:]),
    ]
    table = pd.DataFrame(report, columns=["measure", "offset", "estimate", "lower", "upper"])
    table = table.astype({"offset": "Int64"}).assign(n=len(times))
    return Fit(result.params[_SURPRISALS].to_numpy(), table)


def _held_out(times: pd.Series, predictors: pd.DataFrame) -> np.ndarray:
    """Each word's log-likelihood under a fit that never saw its tenth of the corpus."""
    y, x = times.to_numpy(), predictors.to_numpy()
    logp = np.empty(len(y))
    for held in np.array_split(np.arange(len(y)), _FOLDS):
        result = sm.OLS(np.delete(y, held), np.delete(x, held, axis=0)).fit()
        errors = y[held] - result.predict(x[held])
        logp[held] = -0.5 * (np.log(2 * np.pi * result.scale) + errors**2 / result.scale)
    return logp


def predict(fitted: Fit, table: pd.DataFrame, design: effects.Design, seed: int) -> pd.DataFrame:
    """Each contrast in ms, at the critical word and the words after it."""
    offsets = range(max(design.spillover, 2) + 1)
    # Words before a sentence's start have no surprisal to spill over.
    bits = effects.by_offset(table, range(-LAGS[-1], offsets.stop), "surprisal_bits")
    starts_late = bits.notna().cummax(axis=1)
    bits = bits.where(starts_late, 0.0).where(bits[0].notna(), axis=0)
    rows = []
    for comparison in effects.plan(table, design):
        for offset in offsets:
            ms = sum(fitted.slopes[lag] * bits[offset - lag] for lag in LAGS)
            items = effects.per_item(comparison, ms)
            estimate = effects.interval(items, seed)
            rows.append((comparison.group, comparison.name, offset, *estimate, len(items)))
    columns = ["group", "contrast", "offset", "estimate", "lower", "upper", "n"]
    return pd.DataFrame(rows, columns=columns).assign(measure="predicted_ms")


def with_human(
    predicted: pd.DataFrame, path: Path, names: list[str], layout: Layout
) -> pd.DataFrame:
    """Add `human_ms`. `names` are the columns of the group, the offset and the effect."""
    if len(names) != 3:
        raise InputError(
            "human_columns needs three names: the group, the offset and the effect in ms."
        )
    table = read_table(path, names, layout.encoding)
    labels = table.frame[column(table.frame, names[0])]
    means = table.numbers(names[2]).groupby([labels, table.numbers(names[1])]).mean()

    def parts(label: str) -> set[str]:
        return set(re.split(r"[_\s]+", label.casefold()))

    def human(group: str, offset: int) -> float:
        best = [label for label in labels.unique() if parts(label) >= parts(group)]
        if len(best) > 1:
            raise InputError(
                f"{path}: {' and '.join(best)} both match the group {group}. Rename one."
            )
        return means.get((best[0], offset), np.nan) if best else np.nan

    found = [human(*row) for row in zip(predicted["group"], predicted["offset"], strict=True)]
    if np.isnan(found).all():
        groups = ", ".join(predicted["group"].unique())
        raise InputError(f"{path}: no {names[0]} matches a group ({groups}). Use those names.")
    first = predicted["contrast"] == predicted.groupby("group")["contrast"].transform("first")
    return predicted.assign(human_ms=pd.Series(found).where(first))
