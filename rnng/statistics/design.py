"""Which sentences are compared with which: the contrasts that a design names or implies."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from math import prod

import pandas as pd

from rnng.errors import InputError, require_whole
from rnng.options import Names, SharedOptions, Text, listed
from rnng.stimuli import formulas
from rnng.stimuli.sentences import Stimuli
from rnng.stimuli.table import Table

WHOLE = "all"  # the group of a design that has only one
GARDEN_PATH, INTERACTION = "garden_path", "interaction"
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

Contrast = tuple[str, str, str]  # what it adds to the group's name, its own name, and its formula


@dataclass(frozen=True)
class Design(SharedOptions):
    item: str = "item"
    condition: Names = "condition"  # several columns are joined with `_`
    by: Names = None  # columns whose values are analysed apart
    contrast: Text = None  # `name: a - b; other: (a - b) - (c - d)`
    spillover: int = 0  # words after the critical region to report too

    def check(self) -> None:
        require_whole("spillover", self.spillover, least=0)

    @property
    def columns(self) -> list[str]:
        return [self.item, *listed(self.condition), *listed(self.by)]


@dataclass
class Comparison:
    group: str
    name: str
    formula: formulas.Formula
    sentences: pd.DataFrame  # item and condition, indexed by sentence_id


def plan_stimuli(stimuli: Stimuli, design: Design) -> list[Comparison]:
    """Finds a faulty design before any decoding."""
    marked = [bool(row.critical) for row in stimuli.rows]
    ids = range(stimuli.first_id, stimuli.first_id + len(marked))
    return plan(stimuli.own_columns().assign(sentence_id=ids, critical=marked), design)


def plan(table: pd.DataFrame, design: Design) -> list[Comparison]:
    """Needs `sentence_id`, `critical` and the design's columns, but no surprisal."""
    labels, factors = _labels(table, design)
    _refuse_typos(labels["condition"].unique(), design.contrast or "")
    groups = dict(list(labels.groupby("group", sort=False)))
    if design.contrast:
        parts = (part.rpartition(":") for part in design.contrast.split(";") if part.strip())
        named = [("", (name or body).strip(), body) for name, _, body in parts]
        contrasts = dict.fromkeys(groups, named)
    else:
        contrasts = _implied(groups, factors)
    comparisons = []
    for group, part in groups.items():
        for rest, name, text in contrasts[group]:
            formula = formulas.contrast(text, set(labels["condition"]))
            if set(formula.atoms) <= set(part["condition"]):
                members = part[part["condition"].isin(formula.atoms)]
                comparisons.append(
                    Comparison(f"{group} {rest}".strip() or WHOLE, name, formula, members)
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


def _labels(table: pd.DataFrame, design: Design) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each sentence's group, item and condition, and its level of each factor. Not fillers'."""
    if "critical" not in table or not table["critical"].any():
        raise InputError(
            "No word is marked as critical: give critical=COLUMN, or regions= and region=."
        )
    marked = table.groupby("sentence_id")["critical"].any()
    firsts = Table(table.drop_duplicates("sentence_id").set_index("sentence_id", drop=False), "")

    def joined(names: list[str], glue: str) -> pd.Series:
        first, *others = map(firsts.text, names)
        return first.str.cat(others, sep=glue) if others else first

    by = listed(design.by)
    by = ["suite", *by] if firsts.has("suite") and "suite" not in by else by
    factors = pd.DataFrame({name: firsts.text(name) for name in listed(design.condition)})
    conditions = joined(listed(design.condition), "_")
    labels = pd.DataFrame(
        {
            "group": joined(by, " ") if by else "",
            "item": firsts.text(design.item).str.normalize("NFKC"),  # full-width digits too
            "condition": conditions,
        }
    )
    is_blank = (factors == "").all(axis=1)
    if (is_blank & marked).any():
        raise InputError(
            f"A sentence of item {labels['item'][is_blank & marked].iloc[0]!r} has a critical word "
            "but no condition: fill that in, or clear both if it is a filler."
        )
    used = marked.groupby(conditions).transform("any").reindex(labels.index)
    return labels[used], factors[used]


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


def _implied(groups: dict[str, pd.DataFrame], factors: pd.DataFrame) -> dict[str, list[Contrast]]:
    known = {g: list(_garden_paths(list(part["condition"].unique()))) for g, part in groups.items()}
    has_names = any(known.values())
    for group, part in groups.items():
        is_crossed = any(name == INTERACTION for _, name, _ in known[group])
        if not has_names or (len(factors.columns) > 1 and not is_crossed):
            known[group] += _factorial(factors, part.index)
    return known


def _garden_paths(conditions: list[str]) -> Iterator[Contrast]:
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
            yield rest, GARDEN_PATH, effect
            if (0, 1) in cells and (1, 1) in cells:
                yield rest, INTERACTION, f"({effect}) - ({cells[0, 1]} - {cells[1, 1]})"


def _factorial(factors: pd.DataFrame, members: pd.Index) -> Iterator[Contrast]:
    """Each main effect and interaction: a factor's first level minus each other one.

    Levels are in the order in which the table first has them. An effect is averaged over the
    factors that it does not involve.
    """
    present = factors.loc[members]
    levels = {f: [x for x in factors[f].unique() if x in set(present[f])] for f in factors}
    varied = [factor for factor, found in levels.items() if len(found) > 1]
    cells = [dict(zip(levels, cell, strict=True)) for cell in product(*levels.values())]
    if len(cells) > len(present.drop_duplicates()):
        return
    for involved in (c for size in range(len(varied)) for c in combinations(varied, size + 1)):
        n_averaged = prod(len(found) for factor, found in levels.items() if factor not in involved)
        for others in product(*(levels[factor][1:] for factor in involved)):
            signs = {
                f: {levels[f][0]: 1, other: -1} for f, other in zip(involved, others, strict=True)
            }
            weights = {
                "_".join(c.values()): prod(signs[f].get(c[f], 0) for f in involved) for c in cells
            }
            text = " ".join(f"{'+' if w > 0 else '-'} {name}" for name, w in weights.items() if w)[
                2:
            ]
            name = INTERACTION if len(involved) == len(varied) == 2 else " x ".join(involved)
            if any(len(levels[factor]) > 2 for factor in involved):
                name += f" ({', '.join(others)})"
            yield "", name, text if n_averaged == 1 else f"{1 / n_averaged:.12g} * ({text})"
