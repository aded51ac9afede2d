"""The base of every group of options, such as a decoder's."""

from dataclasses import dataclass, fields
from numbers import Real
from types import UnionType
from typing import Any, get_args

import numpy as np

from decoding.errors import InputError


@dataclass(frozen=True)
class Options:
    """A frozen dataclass whose values are converted and checked as it is made."""

    def __post_init__(self) -> None:
        for option in fields(self):
            value = converted(option.name, getattr(self, option.name), option.type)
            object.__setattr__(self, option.name, value)
        self.check()

    def check(self) -> None:
        """Raise InputError for values that make no sense."""


def converted(name: str, value: Any, annotation: Any) -> Any:
    """A value as its annotation has it. R, for one, sends every number as a float."""
    kinds = get_args(annotation) if isinstance(annotation, UnionType) else (annotation,)
    if value is None and type(None) in kinds:
        return None
    if bool in kinds:
        if not isinstance(value, bool | np.bool_):
            raise InputError(f"{name}={value!r}: give true or false.")
        return bool(value)
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    return int(value) if int in kinds and is_number and float(value).is_integer() else value
