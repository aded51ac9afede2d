"""From command-line arguments to settings.

Hydra composes the config groups and parses numbers and lists. Text, such as a path, is
taken as typed, since Hydra's grammar would reject its commas, brackets and accents.
"""

import copy
import difflib
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_dir
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from omegaconf import OmegaConf

from rnng.errors import InputError, require_choice

Settings = dict[str, Any]

_PACKAGE = Path(__file__).resolve().parents[1]
# An installed copy holds the configs inside the package; a checkout, beside it.
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"

_GROUPS = {
    "train": ("logger", "experiment"),
    "evaluate": ("decoder", "noise", "logger", "experiment"),
}
# Options that default to null are text, but for these.
_TYPES = {
    "data.tags": bool,
    "data.workers": int,
    "decoder.action_beam": int,
    "decoder.fast_track": int,
    "count_from": int,
    "memory_gib": float,
}
_LISTS = {
    "data.train",
    "data.dev",
    "input",
    "items",
    "column",
    "critical",
    "regions",
    "condition",
    "by",
}
_NEVER_SWEPT = _LISTS | {"output", "plot", "analyses", "human", "contrast", "prefix"}
_NAMES = {bool: "true or false", int: "a whole number", float: "a number"}


def split_arguments(arguments: Sequence[str]) -> dict[str, str]:
    pairs = {}
    for argument in arguments:
        key, equals, value = argument.partition("=")
        if not equals or key.startswith("-"):
            raise InputError(f"Cannot read {argument!r}: write options as name=value (see --help).")
        pairs[key.lstrip("+")] = value
    return pairs


def resolve(command: str, overrides: dict[str, str]) -> Settings:
    groups = {key: value for key, value in overrides.items() if key in _GROUPS[command]}
    for group, choice in groups.items():
        require_choice(group, choice, _choices(command, group))
    settings = copy.deepcopy(_composed(command, tuple(groups.items())))
    for key, value in overrides.items():
        if key not in groups:
            _assign(settings, key, value)
    return settings


def _choices(command: str, group: str) -> list[str]:
    files = sorted((CONFIGS / group).glob("*.yaml"))
    if group == "experiment":
        files = [file for file in files if f"# For {command}.py" in file.read_text("utf-8")]
    return [file.stem for file in files]


@cache
def _composed(command: str, groups: tuple[tuple[str, str], ...]) -> Any:
    with initialize_config_dir(str(CONFIGS), version_base="1.3"):
        return OmegaConf.to_container(compose(command, [f"{k}={v}" for k, v in groups]))


@cache
def plain_defaults(command: str) -> Any:
    """The main file's own options. Unlike composing, this also works inside a Hydra job."""
    return OmegaConf.to_container(OmegaConf.load(CONFIGS / f"{command}.yaml"))


def flatten(settings: Settings, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _assign(settings: Settings, key: str, text: str) -> None:
    known = dict(flatten(settings))
    *sections, name = key.split(".")
    if sections == ["trainer"] and "trainer" in settings:  # Lightning checks its own options
        settings["trainer"][name] = _parsed(key, text).value()
        return
    if name == "name" and key in known:
        raise InputError(f"Unknown option {key}: give {sections[0]}={text}.")
    if key not in known:
        if sections and f"{sections[0]}.name" in known:
            chosen = f"{sections[0]}={known[f'{sections[0]}.name']}"
            options = ", ".join(sorted(settings[sections[0]].keys() - {"name"})) or "no options"
            raise InputError(f"Unknown option {key}: {chosen} takes {options}.")
        close = [other for other in known if other.endswith(f".{name}")]
        close = close or difflib.get_close_matches(key, known, 1)
        hint = f"did you mean {close[0]}?" if close else "--help lists the options."
        raise InputError(f"Unknown option {key}: {hint}")
    for section in sections:
        settings = settings[section]
    default = known[key]
    settings[name] = _value(key, text, _TYPES.get(key, str if default is None else type(default)))
    if settings[name] is None and default is not None:
        raise InputError(f"{key} needs a value, such as {key}={default}.")


def _value(key: str, text: str, kind: type) -> Any:
    if text in ("null", ""):
        return None
    if kind is str:
        if key in _LISTS and text[0] + text[-1] == "[]" and not _exists(text):
            return _items(text[1:-1])
        return _unquoted(text)
    value = _parsed(key, text).value()
    if kind is list:
        return value if isinstance(value, list) else [value]
    if type(value) is not kind and (kind, type(value)) != (float, int):
        raise InputError(f"{key}={text}: give {_NAMES[kind]}.")
    return value


def _exists(text: str) -> bool:
    return os.path.exists(os.path.expanduser(text))


def _unquoted(text: str) -> str:
    """Hydra's users quote paths twice; that works here too."""
    quoted = (
        len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" and text[0] not in text[1:-1]
    )
    return text[1:-1] if quoted and not _exists(text) else text


def _items(text: str) -> list[str]:
    return [
        _unquoted(item.strip()) for item in re.findall(r"""\s*'[^']*'|\s*"[^"]*"|[^,]+""", text)
    ]


def _parsed(key: str, text: str, sweep: bool = False) -> Any:
    try:
        override = OverridesParser.create().parse_override(f"x={text}")
    except HydraException:
        raise InputError(f"Cannot read {key}={text}: give a number, a word or a [list].") from None
    if override.is_sweep_override() and not sweep:
        raise InputError(f"{key}={text} names several values: add -m to sweep over them.")
    return override


def expand(overrides: dict[str, str]) -> list[dict[str, str]]:
    """The cells of a sweep: every combination of comma-separated values and ranges."""

    def values(key: str, text: str) -> list[str]:
        if key in _NEVER_SWEPT or text.startswith("[") or _exists(text):
            return [text]
        if text.startswith(("range(", "choice(")):
            return list(_parsed(key, text, sweep=True).sweep_string_iterator())
        return _items(text) or [text]

    combinations = itertools.product(*(values(key, text) for key, text in overrides.items()))
    return [dict(zip(overrides, cell, strict=True)) for cell in combinations]


def help_text(command: str) -> str:
    """The commented config files themselves."""
    files = [CONFIGS / f"{command}.yaml"]
    for group in _GROUPS[command]:
        files += [CONFIGS / group / f"{choice}.yaml" for choice in _choices(command, group)]
    parts = [files[0].read_text("utf-8")]
    parts += [f"== {file.parent.name}={file.stem}\n{file.read_text('utf-8')}" for file in files[1:]]
    return "\n".join(parts).replace("# @package _global_\n", "")
