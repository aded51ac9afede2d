"""Putting tables together without losing a column of the user's."""

import logging
from collections.abc import Sequence
from typing import Any

import pandas as pd

log = logging.getLogger(__name__)


def beside(theirs: pd.DataFrame, ours: pd.DataFrame) -> pd.DataFrame:
    """The user's columns and then ours. One of theirs that has a name of ours gets a prefix."""
    theirs = theirs.reset_index(drop=True)
    for name in [name for name in theirs.columns if name in ours]:
        new = name
        while new in ours or new in theirs:
            new = f"input_{new}"
        log.warning("Your column %r is kept as %r, because the output has its own.", name, new)
        theirs = theirs.rename(columns={name: new})
    return pd.concat([theirs, ours.reset_index(drop=True)], axis=1)


def stacked(labels: Sequence[dict[str, Any]], tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """The tables one under another, with their labels as the first columns."""
    settings = pd.DataFrame(list(labels), dtype=object).infer_objects().convert_dtypes()
    settings = settings.loc[settings.index.repeat([len(table) for table in tables])]
    joined = beside(pd.concat(tables, ignore_index=True), settings)
    return joined[[*settings.columns, *joined.columns.drop(settings.columns)]]
