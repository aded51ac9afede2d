"""Arguments as users type them, rewritten in Hydra's grammar.

That grammar rejects the commas, brackets and accents of ordinary paths, and would turn `007` into
a number. So each value reaches Hydra as quoted text, and the option's own type converts it.
"""

import itertools
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from rnng.errors import InputError

Overrides = dict[str, str]

_PACKAGE = Path(__file__).resolve().parents[1]
# An installed copy holds the configs inside the package; a checkout, beside it.
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def split_arguments(arguments: Iterable[str]) -> Overrides:
    pairs = {}
    for argument in arguments:
        key, equals, value = argument.partition("=")
        if not equals or key.startswith("-"):
            raise InputError(f"Cannot read {argument!r}: write options as name=value (see --help).")
        pairs[key] = value
    return pairs


def is_hydras(key: str) -> bool:
    return key.lstrip("+~").startswith(("hydra.", "hydra/"))


def for_hydra(key: str, text: str, is_group: bool) -> str:
    if is_group or is_hydras(key):
        return f"{key if is_hydras(key) else key.lstrip('+')}={text}"
    if key.lstrip("+").startswith("trainer."):  # any of Lightning's options, which we do not list
        return f"++{key.lstrip('+')}={text or 'null'}"
    key = f"++{key.lstrip('+')}" if key.startswith("+") else key
    if text in ("null", ""):
        return f"{key}=null"
    if _is_list(text):
        return f"{key}=[{','.join(map(quoted, _items(text[1:-1])))}]"
    return f"{key}={quoted(_unquoted(text))}"


def quoted(text: str) -> str:
    from hydra.core.override_parser.types import Quote, QuotedString

    literal = text.replace("${", "\\${") if _exists(text) else text
    return QuotedString(literal, Quote.single).with_quotes()


def _exists(text: str) -> bool:
    return os.path.exists(os.path.expanduser(text))


def _is_list(text: str) -> bool:
    return text[:1] + text[-1:] == "[]" and not _exists(text)


def _unquoted(text: str) -> str:
    """Hydra's users quote paths twice; that works here too."""
    is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
    return text[1:-1] if is_quoted and text[0] not in text[1:-1] and not _exists(text) else text


def _items(text: str) -> list[str]:
    found = re.findall(r"""\s*'[^']*'|\s*"[^"]*"|[^,]+""", text)
    return [_unquoted(item.strip()) for item in found]


def expand(overrides: Overrides, is_text: Callable[[str], bool]) -> list[Overrides]:
    """The cells of a sweep: every combination of comma-separated values and ranges."""

    def values(key: str, text: str) -> list[str]:
        if is_hydras(key) or _exists(text):
            return [text]
        if _is_list(text):
            return re.split(r"(?<=\]),(?=\[)", text)
        if is_text(key.lstrip("+")):
            return [text]
        return (
            _swept(key, text) if text.startswith(("range(", "choice(")) else _items(text) or [text]
        )

    combinations = itertools.product(*(values(key, text) for key, text in overrides.items()))
    return [dict(zip(overrides, cell, strict=True)) for cell in combinations]


def _swept(key: str, text: str) -> list[str]:
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.errors import HydraException

    try:
        values = list(OverridesParser.create().parse_override(f"x={text}").sweep_string_iterator())
    except HydraException:
        values = []
    if not values:
        raise InputError(f"Cannot sweep over {key}={text}: write it as in range(1,4) or 1,2,3.")
    return values
