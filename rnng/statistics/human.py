"""People's effects in milliseconds, matched to a design's contrasts and items."""

import logging
import re
import unicodedata

import pandas as pd

from rnng.errors import InputError
from rnng.statistics.design import GARDEN_PATH, WHOLE, Comparison
from rnng.stimuli.table import Table

log = logging.getLogger(__name__)


def match_effects(
    table: Table, names: list[str], item: str, comparisons: list[Comparison]
) -> pd.DataFrame:
    """group, contrast, offset, item and human_ms. `item` is empty unless the table is by item.

    `names` are the table's columns of the label, the offset and the effect.
    """
    labels, found = table.text(names[0]), {}
    for label in labels.unique():
        fitting = _fitting(label, comparisons, is_only=labels.nunique() == 1)
        if len(fitting) > 1:
            both = " and ".join(f"{c.group} {c.name}" for c in fitting[:2])
            raise InputError(f"{table.name}: the label {label} fits both {both}. Rename it.")
        if fitting:
            found[label] = fitting[0]
    known = ", ".join(f"{c.group} {c.name}".removeprefix(f"{WHOLE} ") for c in comparisons)
    if unmatched := ", ".join(label for label in labels.unique() if label not in found):
        message = f"{table.name}: no contrast ({known}) fits the labels {unmatched}."
        if not found:
            raise InputError(f"{message} Name the contrasts or the groups as the labels do.")
        log.warning("%s", message)
    parts = []
    owners: dict[int, str] = {}
    for label, comparison in found.items():
        if (other := owners.setdefault(id(comparison), label)) != label:
            raise InputError(
                f"{table.name}: {other} and {label} both fit {comparison.group} "
                f"{comparison.name}. Rename one."
            )
        rows = pd.DataFrame(
            {"offset": table.numbers(names[1]), "human_ms": table.numbers(names[2])}
        )
        rows["item"] = table.text(item).str.normalize("NFKC") if table.has(item) else ""
        rows = rows[labels == label].dropna()
        if table.has(item):
            rows = rows[rows["item"].isin(comparison.sentences["item"])]
        if rows.empty:
            raise InputError(
                f"{table.name}: no {item} of {label} is one of the stimuli's. Number them alike."
            )
        log.info("Human effects %s go with %s.", label, comparison.formula.text)
        parts.append(rows.assign(group=comparison.group, contrast=comparison.name))
    keys = ["group", "contrast", "offset", "item"]
    return pd.concat(parts).astype({"offset": int}).groupby(keys, as_index=False)["human_ms"].mean()


def _parts(name: str) -> set[str]:
    """`NP/Z` and `NPZ` are one name."""
    plain = unicodedata.normalize("NFKC", name).casefold().strip(".")
    return set(re.split(r"[_\s]+", plain.replace("/", "")))


def _fitting(label: str, comparisons: list[Comparison], is_only: bool) -> list[Comparison]:
    """Those whose group and name the label holds, or else the main one of a group that it names."""
    parts = _parts(label)
    in_group = [c for c in comparisons if c.group == WHOLE or _parts(c.group) <= parts]
    named = [c for c in in_group if _parts(c.name) <= parts]
    if named:
        most = max(len(_parts(c.name) | _parts(c.group)) for c in named)
        return [c for c in named if len(_parts(c.name) | _parts(c.group)) == most]
    in_group = [c for c in in_group if is_only or _parts(c.group) <= parts]
    return [c for c in in_group if c.name == GARDEN_PATH] or in_group
