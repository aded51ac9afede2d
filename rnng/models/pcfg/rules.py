"""Reads a grammar in NLTK's syntax, and whatever NLTK prints for one.

NLTK's own reader refuses much of what it prints: small probabilities such as `[1e-05]`, and
labels such as `.`, `PRP$` or `S|<NP-VP>`.
"""

import codecs
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from rnng.errors import InputError

_RULE = re.compile(r"(\S+)\s+->(.*)")
_START = re.compile(r"%\s*start\s+(\S+).*|Grammar with \d+ productions \(start state = (\S+)\)")
_SYMBOL = re.compile(
    r"""\[(?P<probability>[\d.]+(?:[eE][-+]?\d+)?)\]\s*(?P<bar>\|)?(?:\s*\#.*)?"""
    r"""|(?P<quoted>'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|'\\')(?![^\s\['"])"""
    r"""|(?P<label>\S+?)(?=\s|\[[\d.]|$)"""
)
_ESCAPE = re.compile(r"""\\(?:[\\'"tnr]|x[0-9a-f]{2}|u[0-9a-f]{4}|U[0-9a-f]{8})""")
_SUM_TOLERANCE = 0.01


class Symbol(NamedTuple):
    name: str
    is_word: bool


class Rule(NamedTuple):
    label: str
    children: tuple[Symbol, ...]
    probability: float


def read_rules(text: str) -> tuple[str, list[Rule]]:
    """The start symbol, and the rules whose probability is not zero."""
    start, written = None, []
    for number, line in _lines(text):
        if rule := _RULE.fullmatch(line):
            written.append((number, rule[1], rule[2]))
        elif named := _START.fullmatch(line):
            start = named[1] or named[2]
        else:
            raise InputError(f"line {number} is not a rule: it lacks ' -> '")
    if not written:
        raise InputError("it holds no rules")
    labels = {label for _, label, _ in written}
    rules: list[Rule] = []
    for number, label, right in written:
        try:
            rules += _alternatives(label, right, labels)
        except ValueError as error:
            raise InputError(f"line {number}: {error}") from None
    _require_sums(rules)
    rules = [rule for rule in rules if rule.probability > 0]
    return _checked_start(start, rules), rules


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """Without comments, and joined after a final backslash. `# -> …` is a rule for the tag `#`."""
    begun = ""
    for number, line in enumerate(text.split("\n"), 1):
        line, begun = begun + line.strip(), ""
        if not line or (line[0] == "#" and not re.match(r"#(\^<\S+>)? -> .*\]$", line)):
            continue
        if line.endswith("\\"):
            begun = f"{line[:-1]} "
        else:
            yield number, line


def _alternatives(label: str, right: str, labels: set[str]) -> Iterator[Rule]:
    children: list[Symbol] = []
    for symbol in _SYMBOL.finditer(right):
        if symbol["probability"]:
            probability = float(symbol["probability"])
            if probability and not children:
                raise ValueError(f"a rule of {label} is empty, and empty rules are not supported")
            yield Rule(label, tuple(children), probability)
            children = []
        elif symbol[0] in labels:  # the Penn Treebank has a tag `''`
            children.append(Symbol(symbol[0], False))
        elif symbol["quoted"]:
            word = _ESCAPE.sub(lambda m: codecs.decode(m[0], "unicode_escape"), symbol[0][1:-1])
            children += [Symbol(word, True)] * bool(word)
        elif symbol[0] == "|":
            raise ValueError(f"a rule of {label} has no probability")
        else:
            raise ValueError(f"{symbol[0]} has no rule; if it is a word, put it in quotes")
    if children:
        raise ValueError(f"a rule of {label} has no probability")


def _require_sums(rules: list[Rule]) -> None:
    totals: dict[str, float] = defaultdict(float)
    for rule in rules:
        totals[rule.label] += rule.probability
    for label, total in totals.items():
        if abs(total - 1) >= _SUM_TOLERANCE:
            raise InputError(f"the rules of {label} do not sum to 1, but to {total:g}")


def _checked_start(start: str | None, rules: list[Rule]) -> str:
    below: dict[str, set[str]] = defaultdict(set)
    for rule in rules:
        below[rule.label].update(child.name for child in rule.children if not child.is_word)
    if start is not None:
        if start not in below:
            raise InputError(f"the start symbol {start} has no rule")
        return start
    start = rules[0].label
    reached, pending = {start}, [start]
    while pending:
        new = below[pending.pop()] - reached
        reached |= new
        pending += new
    # A stray unused label does no harm. One that leads to the start symbol is the real start.
    unreached = [label for label in below if label not in reached]
    above = [label for label in unreached if start in below[label]]
    if above or len(unreached) >= len(reached):
        other = (above or unreached)[0]
        raise InputError(
            f"the start symbol is {start}, from the first rule, and never leads to {other}: "
            f"name the right one in a line such as %start {other}"
        )
    return start
