"""Hydra's structured configs, derived from the signatures that Python's callers see."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import field, is_dataclass, make_dataclass
from inspect import Parameter
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from hydra.utils import get_class

from rnng.signatures import parameters_of

TARGET = "_target_"


def _kinds(annotation: Any) -> tuple[Any, ...]:
    origin = get_origin(annotation)
    if origin is Annotated:
        return _kinds(get_args(annotation)[0])
    if origin in (Union, UnionType):
        return tuple(kind for part in get_args(annotation) for kind in _kinds(part))
    return (str,) if origin is Literal else (annotation,)


def _members(parameter: Parameter, value: Any) -> list[Parameter] | None:
    """The options inside a group: those of the class that its config names, or of its own type."""
    kinds = _kinds(parameter.annotation)
    if isinstance(value, Mapping) and "name" in value and dict[str, Any] not in kinds:
        keys = [
            Parameter(k, Parameter.KEYWORD_ONLY, annotation=str)
            for k in ("name", TARGET)
            if k in value
        ]
        return keys + (parameters_of(get_class(value[TARGET])) if TARGET in value else [])
    is_group = len(kinds) == 1 and is_dataclass(kinds[0])
    return parameters_of(kinds[0]) if is_group and isinstance(value, Mapping) else None


def schema(parameters: Iterable[Parameter], config: Mapping[str, Any]) -> type:
    """A dataclass with the keys of `config` that are options, so that any other key is refused."""
    fields = []
    for parameter in parameters:
        if parameter.name in config:
            members = _members(parameter, config[parameter.name])
            if members is None:
                fields.append(
                    (parameter.name, _plain_type(parameter.annotation), field(default="???"))
                )
            else:
                group = schema(members, config[parameter.name])
                fields.append((parameter.name, group, field(default_factory=group)))
    return make_dataclass("Options", fields)


def _plain_type(annotation: Any) -> Any:
    """The nearest type that OmegaConf can convert text to."""
    kinds = set(_kinds(annotation))
    optional, kinds = type(None) in kinds, kinds - {type(None)}
    if kinds == {Sequence[int]}:
        return list[int]
    if kinds == {str, int}:
        kinds = {str}
    if len(kinds) == 1 and (kind := kinds.pop()) in (bool, int, float, str):
        return kind | None if optional else kind
    return Any


def annotations(
    parameters: Iterable[Parameter], config: Mapping[str, Any]
) -> Iterator[tuple[str, Any]]:
    """The dotted key and the annotation of each option that `config` has."""
    for parameter in parameters:
        if parameter.name in config:
            members = _members(parameter, config[parameter.name])
            if members is None:
                yield parameter.name, parameter.annotation
            for key, annotation in annotations(members or [], config[parameter.name]):
                yield f"{parameter.name}.{key}", annotation


def takes_lists(annotation: Any) -> bool:
    return any(get_origin(kind) is Sequence for kind in _kinds(annotation))


def wanted(annotation: Any) -> str:
    kinds = _kinds(annotation)
    names = {bool: "true or false", str: "one value", float: "a number", int: "a whole number"}
    return next(
        (name for kind, name in names.items() if kind in kinds), "a [list] of whole numbers"
    )
