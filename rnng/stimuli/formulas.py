"""SyntaxGym's prediction formulas, and contrasts between conditions. Parsed, never `eval`ed.

`* /` bind tightest, then `+ -`, then `< > =`, and then `& |`. All go left to right.
"""

import operator
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from rnng.errors import InputError

_REGION = r"\(\s*(?:\d+|\*)\s*;\s*%[^%]+%\s*\)"
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_LEVELS: list[dict[str, Callable[[Any, Any], Any]]] = [
    {"&": operator.and_, "|": operator.or_},
    {"<": operator.lt, ">": operator.gt, "=": lambda a, b: np.isclose(a, b, rtol=1e-5, atol=1e-3)},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": np.divide},
]
_LOGIC, _COMPARISON, _ARITHMETIC, _SCALING = range(4)
_CLOSING = {"(": ")", "[": "]"}
_MOST_SYMBOLS = 400

Lookup = Callable[[str], np.ndarray]


@dataclass
class Formula:
    evaluate: Callable[[Lookup], Any]
    is_test: bool  # true or false, and not a number
    atoms: list[str]
    text: str = ""


def prediction(text: str) -> Formula:
    formula = _Reader(text, _REGION).whole()
    if not formula.is_test or not formula.atoms:
        raise InputError(f"The prediction {text!r} compares no regions: use <, > or =.")
    return formula


def region_and_condition(atom: str) -> tuple[int | None, str]:
    """`(5;%a%)` is region 5 of condition a. The region of `(*;%a%)` is None."""
    region, condition = atom[1:-1].split(";", 1)
    return None if "*" in region else int(region), condition.strip()[1:-1]


def contrast(text: str, conditions: Collection[str]) -> Formula:
    names = "|".join(map(re.escape, sorted(conditions, key=len, reverse=True)))
    try:
        formula = _Reader(text, rf"(?:{names})(?!\w|\.\d)").whole()
    except InputError as error:
        raise InputError(
            f"{error} The conditions are {', '.join(sorted(conditions)[:20])}."
        ) from None
    if formula.is_test or not formula.atoms:
        raise InputError(f"The contrast {text!r} is not a difference: write it as in a - b.")
    return formula


class _Reader:
    def __init__(self, text: str, atom: str) -> None:
        self.text = text
        symbols = re.finditer(rf"(?P<atom>{atom})|(?P<number>{_NUMBER})|\w+|\S", text)
        self.rest = [(symbol.lastgroup, symbol[0]) for symbol in symbols][::-1]
        if len(self.rest) > _MOST_SYMBOLS or sum(map(text.count, _CLOSING)) > _MOST_SYMBOLS // 4:
            self.fail(f"it has over {_MOST_SYMBOLS} symbols, or {_MOST_SYMBOLS // 4} brackets")

    def fail(self, reason: str) -> NoReturn:
        raise InputError(f"Cannot read the formula {self.text[:200]!r}: {reason}.")

    def whole(self) -> Formula:
        formula = self.level(_LOGIC)
        if self.rest:
            self.fail(f"{self.rest[-1][1]!r} is out of place")
        return replace(formula, text=" ".join(self.text.split()))

    def level(self, level: int) -> Formula:
        if level == len(_LEVELS):
            return self.operand()
        left = self.level(level + 1)
        while self.rest and self.rest[-1][1] in _LEVELS[level]:
            left = self.joined(left, self.rest.pop()[1], self.level(level + 1), level)
        return left

    def joined(self, left: Formula, sign: str, right: Formula, level: int) -> Formula:
        if not left.is_test == right.is_test == (level == _LOGIC):
            self.fail(
                f"{sign!r} needs {'comparisons' if level == _LOGIC else 'numbers'} on both sides"
            )
        if level == _SCALING and right.atoms and (left.atoms or sign == "/"):
            self.fail(f"{sign!r} may only scale by a number")
        combine = _LEVELS[level][sign]
        return Formula(
            lambda lookup: combine(left.evaluate(lookup), right.evaluate(lookup)),
            level < _ARITHMETIC,
            left.atoms + right.atoms,
        )

    def operand(self) -> Formula:
        if not self.rest:
            self.fail("it ends too early")
        kind, symbol = self.rest.pop()
        if kind == "atom":
            return Formula(lambda lookup: lookup(symbol), False, [symbol])
        if kind == "number":
            return Formula(lambda lookup: float(symbol), False, [])
        if symbol == "-":
            return self.joined(
                Formula(lambda lookup: 0.0, False, []), "-", self.operand(), _ARITHMETIC
            )
        if symbol not in _CLOSING:
            self.fail(f"{symbol!r} is not known")
        inner = self.level(_LOGIC)
        if not self.rest or self.rest.pop()[1] != _CLOSING[symbol]:
            self.fail(f"a {symbol!r} is not closed")
        return inner
