"""Contrasts between conditions at the critical region, with bootstrap intervals over items."""

import logging
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rnng.errors import InputError, require_whole
from rnng.stimuli import formulas
from rnng.stimuli.sentences import Names, Stimuli, listed, own_columns
from rnng.stimuli.tables import column, has_column

log = logging.getLogger(__name__)

# Levels that name the two factors of a garden-path design, the garden-path level first.
_CUES = ("reduced unreduced", "nocomma comma", "no-comma comma", "nothat that", "no-that that")
_AMBIGUITIES = (
    "ambig unambig",
    "ambiguous unambiguous",
    "amb uamb",
    "amb unamb",
    "no-obj obj",
    "transitive intransitive",
)
_RESAMPLES = 10_000


@dataclass(frozen=True)
class Design:
    item: str = "item"
    condition: Names = "condition"  # several columns are joined with `_`
    by: Names = None  # columns whose values are analysed apart
    contrast: str | None = None  # `name: a - b; other: (a - b) - (c - d)`
    spillover: int = 0  # words after the critical region to report too

    def __post_init__(self) -> None:
        require_whole("spillover", self.spillover, least=0)


@dataclass
class Comparison:
    group: str
    name: str
    formula: formulas.Formula
    sentences: pd.DataFrame  # item and condition, indexed by sentence_id


def _labels(table: pd.DataFrame, design: Design) -> pd.DataFrame:
    """Each sentence's group, item and condition."""
    firsts = table.drop_duplicates("sentence_id").set_index("sentence_id", drop=False)

    def joined(names: list[str], glue: str) -> pd.Series:
        parts = [firsts[column(firsts, name)].astype(str).str.strip() for name in names]
        return parts[0].str.cat(parts[1:], sep=glue) if len(parts) > 1 else parts[0]

    by = listed(design.by)
    by = ["suite", *by] if has_column(firsts, "suite") and "suite" not in by else by
    labels = {"item": joined([design.item], ""), "condition": joined(listed(design.condition), "_")}
    return pd.DataFrame({"group": joined(by, " ") if by else "", **labels})


def plan(table: pd.DataFrame, design: Design) -> list[Comparison]:
    """What will be compared. Needs a sentence_id and the design's columns, but no surprisal."""
    labels = _labels(table, design)
    _refuse_typos(labels["condition"].unique(), design.contrast or "")
    comparisons: list[Comparison] = []
    for group, part in labels.groupby("group", sort=False):
        conditions = list(part["condition"].unique())
        if design.contrast:
            named = _named(design.contrast, set(labels["condition"]))
            found = [("", name, f) for name, f in named if set(f.atoms) <= set(conditions)]
        else:
            found = list(_standard(conditions))
        for rest, name, formula in found:
            members = part[part["condition"].isin(formula.atoms)]
            comparisons.append(
                Comparison(f"{group} {rest}".strip() or "all", name, formula, members)
            )
    if any((comparison.sentences["item"] == "").any() for comparison in comparisons):
        raise InputError(
            f"The column {design.item} is empty in some rows: fill it in on every row."
        )
    if not comparisons:
        conditions = list(labels["condition"].unique()[:12])
        raise InputError(
            f"No contrast fits the conditions ({', '.join(conditions)}): name one, as in "
            f'contrast="{conditions[0]} - {conditions[-1]}", or check condition= and by=.'
        )
    return comparisons


def _refuse_typos(conditions: Sequence[str], contrast: str) -> None:
    spellings: dict[str, str] = {}
    for name in conditions:
        other = spellings.setdefault(
            unicodedata.normalize("NFKC", name).casefold().strip("."), name
        )
        if other != name and not {name, other} <= set(re.findall(r"[\w.]+", contrast)):
            raise InputError(
                f"The conditions {other!r} and {name!r} look like one: spell them alike."
            )


def check(stimuli: Stimuli, design: Design) -> None:
    """Find a faulty design before any decoding."""
    _require_marks(any(row.critical for row in stimuli.rows))
    plan(own_columns(stimuli).assign(sentence_id=range(len(stimuli.rows))), design)


def _require_marks(marked: bool) -> None:
    if not marked:
        raise InputError(
            "No word is marked as critical: give critical=COLUMN, or regions= and region=."
        )


def _named(text: str, conditions: set[str]) -> list[tuple[str, formulas.Formula]]:
    parts = [part.rpartition(":") for part in text.split(";") if part.strip()]
    return [
        ((name or body).strip(), formulas.contrast(body, conditions)) for name, _, body in parts
    ]


def _standard(conditions: list[str]) -> Iterator[tuple[str, str, formulas.Formula]]:
    """Find a 2 × 2 or a two-level design in names like `reduced_ambig` or `NPZ_AMB`."""
    parts = {condition: re.split(r"[_\s/.]+", condition) for condition in conditions}
    present = {part.lower() for split in parts.values() for part in split}
    factors = [
        levels
        for pairs in (_CUES, _AMBIGUITIES)
        for levels in [pair.split() for pair in pairs if set(pair.split()) <= present][:1]
    ]
    designs: dict[str, dict[tuple[int, ...], str]] = {}
    for condition, split in parts.items():
        lower = [part.lower() for part in split]
        cell = tuple(i for levels in factors for i, level in enumerate(levels) if level in lower)
        rest = " ".join(part for part in split if not any(part.lower() in f for f in factors))
        designs.setdefault(rest, {})[cell] = condition
    for rest, cells in designs.items():
        hard, easy = [(0,), (1,)] if (0,) in cells else [(0, 0), (1, 0)]
        if hard in cells and easy in cells:
            effect = f"{cells[hard]} - {cells[easy]}"
            yield rest, "garden_path", formulas.contrast(effect, conditions)
            if (0, 1) in cells and (1, 1) in cells:
                interaction = f"({effect}) - ({cells[0, 1]} - {cells[1, 1]})"
                yield rest, "interaction", formulas.contrast(interaction, conditions)


def _in_order(table: pd.DataFrame, measure: str) -> pd.DataFrame:
    if not pd.api.types.is_numeric_dtype(table[column(table, measure)]):
        raise InputError(f"measure={measure} is not a column of numbers: name one that is.")
    keys = ["sentence_id", "token_id" if "token_id" in table else "word_id"]
    table = table.dropna(subset="word_id").sort_values(keys, ignore_index=True)
    if table.duplicated(keys).any():
        raise InputError("The table has a word twice: give one setting at a time, without per_run.")
    return table


def by_offset(table: pd.DataFrame, offsets: Sequence[int], measure: str) -> pd.DataFrame:
    """[sentence, offset]: the critical region's sum at 0, and the words before and after it."""
    _require_marks("critical" in table and table["critical"].eq(True).any())
    table = _in_order(table, measure)
    position = table.groupby("sentence_id").cumcount()
    marked = position.where(table["critical"]).groupby(table["sentence_id"])
    offset = position - position.clip(marked.transform("min"), marked.transform("max"))
    offset = offset.where(marked.transform("count") > 0)
    values = table[column(table, measure)]
    cells = [table["sentence_id"], offset]
    sums = values.groupby(cells).sum().mask(values.isna().groupby(cells).any())
    return sums.unstack().reindex(columns=offsets)


def per_item(comparison: Comparison, values: pd.Series) -> np.ndarray:
    """The contrast for each item that has a finite value in every one of its conditions."""
    sentences = comparison.sentences
    finite = values.reindex(sentences.index).replace([np.inf, -np.inf], np.nan)
    cells = finite.groupby([sentences["item"], sentences["condition"]]).mean().unstack()
    contrasts = np.asarray(comparison.formula.evaluate(lambda name: cells[name].to_numpy()))
    return contrasts[np.isfinite(contrasts)]


def interval(values: np.ndarray, seed: int) -> tuple[float, float, float]:
    """The mean, and its 95% percentile bootstrap interval."""
    if len(values) < 2:
        return values.mean() if len(values) else np.nan, np.nan, np.nan
    generator = np.random.default_rng(seed)
    values = np.sort(values)  # so that the order of items does not matter
    means = [generator.choice(values, (_RESAMPLES // 20, len(values))).mean(1) for _ in range(20)]
    lower, upper = np.percentile(means, [2.5, 97.5])
    return values.mean(), lower, upper


def effects(
    table: pd.DataFrame, design: Design, measure: str = "surprisal_bits", seed: int = 0
) -> pd.DataFrame:
    values = by_offset(table, range(design.spillover + 1), measure)
    comparisons, rows = plan(table, design), []
    used = set().union(*(comparison.sentences.index for comparison in comparisons))
    if unused := table["sentence_id"].nunique() - len(used):
        log.warning("%d sentences are in no contrast.", unused)
    for comparison in comparisons:
        sentences = comparison.sentences
        if sentences.duplicated(["item", "condition"]).any():
            log.warning(
                "%s: sentences of the same item and condition are averaged.", comparison.group
            )
        for offset in values.columns:
            items = per_item(comparison, values[offset])
            if offset == 0 and (lost := sentences["item"].nunique() - len(items)):
                log.warning(
                    "%s: %d items lack a condition or a finite value.", comparison.group, lost
                )
            rows.append(
                (comparison.group, comparison.name, offset, *interval(items, seed), len(items))
            )
    if not any(row[-1] for row in rows):
        raise InputError(
            "No item has a finite value in every condition: check item= and condition=."
        )
    names = ["group", "contrast", "offset", "effect", "lower", "upper", "items"]
    return pd.DataFrame(rows, columns=names).assign(measure=measure)


def profile(
    table: pd.DataFrame, design: Design, measure: str = "surprisal_bits", seed: int = 0
) -> pd.DataFrame:
    """Means by group, condition and place: a region, or a distance from the critical word."""
    if "region_number" in table:
        regions = table.groupby(["sentence_id", "region_number"])[column(table, measure)]
        values = regions.sum().unstack()
    else:
        values = by_offset(table, range(-2, max(3, design.spillover + 1)), measure)
    members: dict[str, list[pd.DataFrame]] = {}
    for comparison in plan(table, design):
        members.setdefault(comparison.group, []).append(comparison.sentences)
    rows = []
    for group, parts in members.items():
        sentences = pd.concat(parts).groupby(level=0).first()
        words = table[table["sentence_id"].isin(sentences.index)]
        names = {place: f"{place:+d}" if place else "critical" for place in values.columns}
        critical = {0}
        if "region_number" in table:
            names = dict(words.groupby("region_number")["region"].first())
            critical = set(words["region_number"][words["critical"]])
        for condition, part in sentences.groupby("condition", sort=False):
            for place, name in names.items():
                found = values[place].reindex(part.index).to_numpy(float)
                estimate = interval(found[np.isfinite(found)], seed)
                rows.append((group, condition, int(place), name, place in critical, *estimate))
    columns = ["group", "condition", "place", "name", "critical", "mean", "lower", "upper"]
    return pd.DataFrame(rows, columns=columns).assign(measure=measure)
