"""The error that users are meant to read."""

import math
from collections.abc import Collection
from numbers import Integral, Real


class InputError(ValueError):
    """A fault in a file or a setting. The message names the cause and the remedy."""


def require_whole(name: str, value: object, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name}={value}: give a whole number of at least {least}.")


def require_positive(name: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name}={value}: give a finite number above 0.")


def require_rate(name: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < 1:
        raise InputError(f"{name}={value}: give a number that is at least 0 and below 1.")


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"{name}={value}: choose one of {', '.join(choices)}.")
