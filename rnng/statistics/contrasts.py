"""Contrasts between conditions around the critical region, with intervals over items."""

import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd

from decoding.protocol import Measure
from rnng.errors import InputError
from rnng.statistics.design import Comparison
from rnng.statistics.intervals import mean_interval
from rnng.stimuli.table import column, has_column

log = logging.getLogger(__name__)


def offsets_of(table: pd.DataFrame) -> pd.Series:
    """Each row's distance in words from its sentence's critical region, or NaN if it has none."""
    position = table["word_id"].astype(float)
    marked = position.where(table["critical"]).groupby(table["sentence_id"])
    offset = position - position.clip(marked.transform("min"), marked.transform("max"))
    return offset.where(marked.transform("count") > 0)


def by_place(table: pd.DataFrame, places: pd.Series, measure: Measure) -> pd.DataFrame:
    """[sentence, place]: a measure over the words of each place. NaN if one of them is missing."""
    cells = [table["sentence_id"], places]
    values, words = (
        table[column(table, measure.name)].groupby(cells),
        table["word_id"].groupby(cells),
    )
    if measure.combine == "last":
        return values.last(skipna=False).unstack()
    is_whole = (values.count() == values.size()) & (
        words.max() - words.min() + 1 == words.nunique()
    )
    return values.sum().where(is_whole).unstack()


def by_offset(table: pd.DataFrame, offsets: Sequence[int], measure: Measure) -> pd.DataFrame:
    """[sentence, offset]: the critical region at 0, and the words before and after it."""
    return by_place(table, offsets_of(table), measure).reindex(columns=offsets)


def lagged_by_offset(
    table: pd.DataFrame, offsets: Sequence[int], measure: Measure, lag: int
) -> pd.DataFrame:
    """Like `by_offset`, for a regression: each word adds the value of the word `lag` before it."""
    keys = ["sentence_id", "word_id"]
    own = by_place(table, table["word_id"], measure).stack()
    words = table.dropna(subset="word_id").groupby(keys, as_index=False)["critical"].any()
    earlier = words["word_id"] - lag
    values = own.reindex(pd.MultiIndex.from_arrays([words["sentence_id"], earlier])).to_numpy(float)
    # Nothing spills over from before a sentence's start.
    words["value"] = np.where(earlier < 1, 0.0, values)
    return by_offset(words, offsets, Measure("value", "sum"))


def per_item(comparison: Comparison, values: pd.Series) -> pd.Series:
    """The contrast for each item. NaN unless it has a finite value in each of its conditions."""
    sentences = comparison.sentences
    finite = values.reindex(sentences.index).replace([np.inf, -np.inf], np.nan)
    cells = finite.groupby([sentences["item"], sentences["condition"]]).mean().unstack()
    return pd.Series(comparison.formula.evaluate(lambda name: cells[name].to_numpy()), cells.index)


def example_sentences(sentences: pd.DataFrame) -> pd.Series:
    """The id of one sentence for each condition, all from the first item if it has them all."""
    is_first = sentences["item"] == sentences["item"].iloc[0]
    chosen = pd.concat([sentences[is_first], sentences]).drop_duplicates("condition")
    return pd.Series(chosen.index, chosen["condition"])


def words_by_place(
    table: pd.DataFrame, places: pd.Series, ids: pd.Series
) -> dict[tuple[int, int], str]:
    if not has_column(table, "word"):
        return {}
    rows = table[table["sentence_id"].isin(ids)].drop_duplicates(["sentence_id", "word_id"])
    words = rows[column(rows, "word")]
    return words.groupby([rows["sentence_id"], places[rows.index]]).agg(" ".join).to_dict()


def report_leftovers(table: pd.DataFrame, comparisons: list[Comparison]) -> None:
    used = set().union(*(comparison.sentences.index for comparison in comparisons))
    if unused := table["sentence_id"].nunique() - len(used):
        log.warning("%d sentences are in no contrast.", unused)
    repeated = {c.group for c in comparisons if c.sentences.duplicated(["item", "condition"]).any()}
    for group in sorted(repeated):
        log.warning("%s: sentences of the same item and condition are averaged.", group)


def effects(
    table: pd.DataFrame, comparisons: list[Comparison], spillover: int, measure: Measure
) -> pd.DataFrame:
    values, offsets, rows = by_offset(table, range(spillover + 1), measure), offsets_of(table), []
    for comparison in comparisons:
        group, examples = comparison.group, example_sentences(comparison.sentences)
        words = words_by_place(table, offsets, examples)
        for offset in values.columns:
            items = per_item(comparison, values[offset])
            if offset == 0 and (lost := items.isna().sum()):
                log.warning("%s: %d items lack a condition or a finite value.", group, lost)
            example = "; ".join(
                f"{name}: {words.get((at, offset), '')}".strip() for name, at in examples.items()
            )
            estimate = (*mean_interval(items.dropna().to_numpy()), items.count())
            rows.append(
                (
                    group,
                    comparison.name,
                    offset,
                    *estimate,
                    measure.name,
                    comparison.formula.text,
                    example,
                )
            )
    names = "group contrast offset effect lower upper items measure formula example"
    result = pd.DataFrame(rows, columns=names.split())
    if not result["items"].any():
        raise InputError(
            "No item has a finite value in every condition: check item= and condition=."
        )
    return result


def profile(
    table: pd.DataFrame, comparisons: list[Comparison], spillover: int, measure: Measure
) -> pd.DataFrame:
    """Means by group, condition and place: a region, or a distance from the critical word."""
    has_regions = "region_number" in table
    places = table["region_number"] if has_regions else offsets_of(table)
    places = places if has_regions else places.where(places.between(-2, max(2, spillover)))
    values, rows = by_place(table, places, measure), []
    members: dict[str, list[pd.DataFrame]] = {}
    for comparison in comparisons:
        members.setdefault(comparison.group, []).append(comparison.sentences)
    for group, parts in members.items():
        sentences = pd.concat(parts).groupby(level=0).first()
        inside, examples = (
            table[table["sentence_id"].isin(sentences.index)],
            example_sentences(sentences),
        )
        words, by = words_by_place(table, places, examples), inside.groupby(places[inside.index])
        for condition, part in sentences.groupby("condition", sort=False):
            for place, is_critical in by["critical"].any().items():
                offset = f"{int(place):+d}" if place else "critical"
                name = by["region"].first()[place] if has_regions and "region" in table else offset
                found = values[place].reindex(part.index).to_numpy(float)
                estimate = mean_interval(found[np.isfinite(found)])
                example = words.get((examples[condition], place), "")
                rows.append(
                    (
                        group,
                        condition,
                        int(place),
                        name,
                        is_critical,
                        *estimate,
                        measure.name,
                        example,
                    )
                )
    names = "group condition place name critical mean lower upper measure example"
    return pd.DataFrame(rows, columns=names.split())
