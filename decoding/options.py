"""The base of every group of options, such as a decoder's."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Real
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

import numpy as np

from decoding.errors import InputError, require_choice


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

    def given(self) -> set[str]:
        """The names of the options that are not at their defaults."""
        return {o.name for o in fields(self) if getattr(self, o.name) != o.default}


def converted(name: str, value: Any, annotation: Any) -> Any:
    """A value as its annotation has it. R, for one, sends every number as a float."""
    if get_origin(annotation) is Literal:
        require_choice(name, value, get_args(annotation))
    is_union = get_origin(annotation) in (UnionType, Union)
    kinds = get_args(annotation) if is_union else (annotation,)
    if value is None and type(None) in kinds:
        return None
    groups = [kind for kind in kinds if isinstance(kind, type) and issubclass(kind, Options)]
    if groups and isinstance(value, Mapping):
        known = [option.name for option in fields(groups[0])]
        for key in value.keys() - known:
            raise InputError(f"Unknown option {name}.{key}: give {', '.join(known)}.")
        return groups[0](**value)
    if groups and not isinstance(value, tuple(groups)):
        raise InputError(f"{name}={value!r}: give an instance of {groups[0].__name__}.")
    if bool in kinds:
        if not isinstance(value, bool | np.bool_):
            raise InputError(f"{name}={value!r}: give true or false.")
        return bool(value)
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    return int(value) if int in kinds and is_number and float(value).is_integer() else value
