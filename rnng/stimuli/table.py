"""A user's table, whose columns are found however their names are typed."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rnng.errors import InputError
from rnng.files import composed

_MISSING = ("", "na", "nan", "n/a", "#n/a")


@dataclass
class Table:
    frame: pd.DataFrame  # indexed by line or row; a file's cells are all text
    name: str
    unit: str = "line"

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "Table":
        if frame.empty:
            raise InputError("The DataFrame has no rows: add some.")
        for name in frame.columns[frame.columns.duplicated()]:
            raise InputError(f"The DataFrame has more than one column {name!r}: rename one.")
        numbered = frame.set_axis(range(1, len(frame) + 1)).rename(columns=str)
        return cls(numbered, "The DataFrame", "row")

    def origin(self, line: object) -> str:
        return f"{self.name}, {self.unit} {line}"

    def has(self, name: str) -> bool:
        return has_column(self.frame, name)

    def text(self, name: str) -> pd.Series:
        """A column as text without spaces around it. A missing value is empty."""
        return as_text(self.frame[column(self.frame, name)])

    def numbers(self, name: str) -> pd.Series:
        """A column of numbers, with NaN for cells that are empty or say NA."""
        cells = self.frame[column(self.frame, name)]
        if pd.api.types.is_numeric_dtype(cells):
            return cells.astype(float)
        # Long tables repeat their values, so each distinct one is read once.
        which, distinct = pd.factorize(cells, use_na_sentinel=False)
        firsts = cells.index[np.unique(which, return_index=True)[1]]
        try:
            values = np.array(distinct, object).astype(float)
        except (ValueError, TypeError):
            values = self._typed_numbers(as_text(pd.Series(distinct, firsts)), name).to_numpy()
        return pd.Series(values[which], cells.index)

    def _typed_numbers(self, text: pd.Series, name: str) -> pd.Series:
        text = text.str.replace("−", "-")
        commas = text[text.str.contains(",")]
        if len(commas) and not text.str.contains(".", regex=False).any():
            if commas.str.fullmatch(r"-?[1-9]\d{0,2},\d{3}").all():
                raise InputError(
                    f"{self.origin(commas.index[0])}: {commas.iloc[0]} in {name} may have a "
                    "decimal comma or a thousands separator. Save the column with decimal points."
                )
            text = text.str.replace(",", ".")
        values = pd.to_numeric(text, errors="coerce").astype(float)
        wrong = text[values.isna() & ~text.str.lower().isin(_MISSING)]
        if len(wrong):
            raise InputError(
                f"{self.origin(wrong.index[0])}: {wrong.iloc[0]!r} in {name} is not a number."
            )
        return values


def as_text(cells: pd.Series) -> pd.Series:
    def shown(value: object) -> str:
        if isinstance(value, str):
            return composed(value.strip())
        if isinstance(value, float) and value.is_integer():  # as R and Excel store 3
            return str(int(value))
        return "" if pd.isna(value) else str(value)

    which, distinct = pd.factorize(cells, use_na_sentinel=False)
    texts = np.array([shown(value) for value in distinct.tolist()], object)
    return pd.Series(texts[which], cells.index, dtype=object)


def column_key(name: object) -> str:
    return re.sub(r"[\s_]+", "_", composed(str(name)).strip().casefold())


def has_column(frame: pd.DataFrame, name: str) -> bool:
    return column_key(name) in map(column_key, frame.columns)


def column(frame: pd.DataFrame, name: str) -> str:
    """The column that a user means, whatever its case and spacing."""
    similar = (other for other in frame.columns if column_key(other) == column_key(name))
    matches = [name] if name in frame else list(similar)
    if len(matches) != 1:
        fault = "more than one column" if matches else "no column"
        raise InputError(
            f"There is {fault} {name!r}: the columns are {', '.join(map(str, frame))}."
        )
    return matches[0]
