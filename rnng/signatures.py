"""A task's options, read off its function's signature.

A parameter whose type is a group of `SharedOptions` stands for all of that group's fields, so
the options that many tasks have are declared once, and users still give each by its own name.
"""

import difflib
import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import MISSING, fields
from inspect import Parameter
from typing import Any

from decoding.options import converted
from rnng.errors import InputError
from rnng.options import TEXT, SharedOptions


def marks(annotation: Any) -> tuple[Any, ...]:
    return getattr(annotation, "__metadata__", ())


def parameters_of(group: type) -> list[Parameter]:
    """The fields of a dataclass, as keyword parameters."""
    return [
        Parameter(
            field.name,
            Parameter.KEYWORD_ONLY,
            default=field.default if field.default_factory is MISSING else field.default_factory(),
            annotation=field.type,
        )
        for field in fields(group)
    ]


def suggestion(name: str, known: Collection[str]) -> str | None:
    close = [other for other in known if other.endswith(f".{name.split('.')[-1]}")]
    return next(iter(close or difflib.get_close_matches(name, known, 1, cutoff=0.7)), None)


class Signature:
    def __init__(self, function: Callable[..., Any], name: str | None = None) -> None:
        self.name, own = name or function.__name__, inspect.signature(function)
        self._groups = {
            name: parameter.annotation
            for name, parameter in own.parameters.items()
            if isinstance(parameter.annotation, type)
            and issubclass(parameter.annotation, SharedOptions)
        }
        flat = [
            each
            for name, parameter in own.parameters.items()
            for each in (parameters_of(self._groups[name]) if name in self._groups else [parameter])
        ]
        self.flat = own.replace(parameters=flat)

    def marked(self, mark: str) -> list[str]:
        return [name for name, p in self.flat.parameters.items() if mark in marks(p.annotation)]

    def is_required(self, name: str) -> bool:
        return self.flat.parameters[name].default is Parameter.empty

    def values(self, arguments: tuple[Any, ...], options: Mapping[str, Any]) -> dict[str, Any]:
        """Every option's value, given or not."""
        for name in options.keys() - self.flat.parameters.keys():
            close = suggestion(name, self.flat.parameters)
            hint = f"did you mean {close}?" if close else f"help(rnng.{self.name}) lists them."
            raise InputError(f"{self.name} has no option {name}: {hint}")
        bound = self.flat.bind(*arguments, **options)
        bound.apply_defaults()
        for name in self.marked(TEXT):
            if isinstance(bound.arguments[name], Mapping):
                raise InputError(f"{name} cannot be a dict: write it as on the command line.")
        return {
            name: converted(name, value, self.flat.parameters[name].annotation)
            for name, value in bound.arguments.items()
        }

    def grouped(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """The values as the function itself takes them."""
        rest = dict(values)
        groups = {
            name: group(**{field.name: rest.pop(field.name) for field in fields(group)})
            for name, group in self._groups.items()
        }
        return rest | groups
