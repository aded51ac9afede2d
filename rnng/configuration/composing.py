"""Composes the config files with a user's overrides, and checks the result against a signature."""

import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from hydra import compose, initialize_config_dir
from hydra.errors import HydraException
from hydra.utils import get_class
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rnng.configuration import schemas
from rnng.configuration.overrides import (
    CONFIGS,
    Overrides,
    for_hydra,
    is_hydras,
    quoted,
    split_arguments,
)
from rnng.configuration.schemas import TARGET
from rnng.errors import InputError, require_choice
from rnng.signatures import suggestion

Config = dict[str, Any]


def flatten(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


@dataclass
class Settings:
    values: Config  # typed and resolved
    annotations: dict[str, Any]  # by dotted key
    composed: DictConfig  # with Hydra's own settings
    overrides: list[str]  # in Hydra's grammar

    def options(self) -> Config:
        """As a function takes them, with the object that each group's config names."""
        return {
            key: _built(value) if _is_choice(key, value) else value
            for key, value in self.values.items()
        }

    def recorded(self) -> Config:
        return {
            key: {k: v for k, v in value.items() if k != TARGET}
            if isinstance(value, dict)
            else value
            for key, value in self.values.items()
        }


def _is_choice(key: str, value: Any) -> bool:
    return isinstance(value, dict) and "name" in value


def _built(group: Config) -> Any:
    options = {key: value for key, value in group.items() if key not in ("name", TARGET)}
    return get_class(group[TARGET])(**options) if TARGET in group else None


class Composer:
    def __init__(
        self,
        command: str,
        signature_of: Callable[[Mapping[str, Any]], inspect.Signature],
        config_name: str | None = None,
        config_dir: str | None = None,
    ) -> None:
        """`signature_of` gives the options that a composed config may have."""
        self.signature_of, self.config_name = (
            signature_of,
            (config_name or command).removesuffix(".yaml"),
        )
        # Training's `model` is a group and decoding's is a value, so that group has its own root.
        self.folders = [CONFIGS, *[CONFIGS / "training"] * (command == "train")]
        if config_dir:
            if not Path(config_dir).expanduser().is_dir():
                raise InputError(f"--config-dir {config_dir} is not a folder: check the path.")
            self.folders.append(Path(config_dir).expanduser().resolve())
        # Hydra looks for the main file only in the first folder.
        self.folders.sort(key=lambda folder: not (folder / f"{self.config_name}.yaml").exists())
        if not (self.folders[0] / f"{self.config_name}.yaml").exists():
            raise InputError(
                f"There is no {self.config_name}.yaml: give its folder with --config-dir."
            )
        self._bases: dict[tuple[tuple[str, str], ...], Settings] = {}

    def choices(self, key: str) -> list[str]:
        """Those of a config group. Any other key has none."""
        name = key.lstrip("+")
        return (
            sorted({file.stem for folder in self.folders for file in folder.glob(f"{name}/*.yaml")})
            if name.isidentifier()
            else []
        )

    @contextmanager
    def initialized(self) -> Iterator[None]:
        with initialize_config_dir(str(self.folders[0]), job_name="rnng", version_base="1.3"):
            yield

    def base(self, overrides: Overrides) -> Settings:
        """The settings under these overrides' choices of groups alone."""
        groups = tuple((key, text) for key, text in overrides.items() if self.choices(key))
        if groups not in self._bases:
            self._bases[groups] = self.settings(dict(groups))
        return self._bases[groups]

    def settings(self, given: Overrides | Iterable[str]) -> Settings:
        overrides = given if isinstance(given, dict) else split_arguments(given)
        for key, text in overrides.items():
            if (choices := self.choices(key)) and text != "null":
                _require_one_value(key, text)
                require_choice(key, text, choices)
            elif key.endswith((".name", TARGET)) and not is_hydras(key):
                raise InputError(f"Unknown option {key}: give {key.rpartition('.')[0]}={text}.")
        written = [for_hydra(key, text, bool(self.choices(key))) for key, text in overrides.items()]
        written += [
            f"hydra.searchpath=[{quoted(f'file://{folder}')}]" for folder in self.folders[1:]
        ]
        try:
            with self.initialized():
                composed = compose(self.config_name, written, return_hydra_config=True)
        except (HydraException, OmegaConfBaseException, ValueError) as error:
            if (named := self._task_named_in_file(overrides)) is not None:
                return self.settings({"task": named} | overrides)
            self._explain(error, overrides)
        chosen = composed.hydra.runtime.choices.get("task")
        if chosen and composed.get("task") != chosen and "task" not in overrides:
            return self.settings({"task": composed.task} | overrides)  # a file said `task: …`
        return self._checked(composed, written, overrides)

    def _task_named_in_file(self, overrides: Overrides) -> str | None:
        """An experiment may say `task: effects`, which the command line's overrides then need."""
        if "task" in overrides or "experiment" not in overrides or len(overrides) == 1:
            return None
        return self.base({"experiment": overrides["experiment"]}).values.get("task")

    def _checked(self, composed: DictConfig, written: list[str], overrides: Overrides) -> Settings:
        config: Any = OmegaConf.to_container(composed)
        del config["hydra"]
        parameters = self.signature_of(config).parameters.values()
        annotations = dict(schemas.annotations(parameters, config))
        for key, value in flatten(config):
            if (
                isinstance(value, list)
                and key in annotations
                and not schemas.takes_lists(annotations[key])
            ):
                raise InputError(f"{key}={value}: give {schemas.wanted(annotations[key])}.")
            if self.choices(key) and key != "task":
                raise InputError(
                    f"A config file cannot say `{key}: {value}`: under defaults, write "
                    f"`- override /{key}: {value}`."
                )
        typed = OmegaConf.structured(schemas.schema(parameters, config))
        try:
            for key, value in flatten(config):
                if annotations.get(key) == Sequence[int] and not isinstance(value, list):
                    OmegaConf.update(config := OmegaConf.create(config), key, [value])
            typed.merge_with(config)
            values: Any = OmegaConf.to_container(typed, resolve=True, throw_on_missing=True)
        except OmegaConfBaseException as error:
            key = re.sub(r"\[\d+\]$", "", str(getattr(error, "full_key", "") or ""))
            if key not in annotations:
                self._refuse_unknown(key, config, annotations)
            value = overrides.get(key, dict(flatten(config)).get(key))
            if "${" in str(value):
                raise InputError(f"{key}={value}: {str(error).splitlines()[0]}.") from None
            _require_one_value(key, str(value))
            raise InputError(f"{key}={value}: give {schemas.wanted(annotations[key])}.") from None
        return Settings(values, annotations, composed, written)

    def _explain(self, error: Exception, overrides: Overrides) -> NoReturn:
        refused = re.search(r"Could not override '([^'@]+)", str(error))
        if refused and not is_hydras(key := refused[1]):
            base = self.base({name: text for name, text in overrides.items() if name != key})
            self._refuse_unknown(key, base.values, base.annotations)
        for key, text in overrides.items():
            if key.lstrip("+").startswith("trainer.") and "[" not in text:
                _require_one_value(key, text)
        raise InputError(f"Hydra: {' '.join(str(error).splitlines()[:3])}") from None

    def _refuse_unknown(
        self, key: str, config: Mapping[str, Any], known: Iterable[str]
    ) -> NoReturn:
        group = key.split(".")[0]
        if "." in key and _is_choice(group, config.get(group)):
            own = [k.partition(".")[2] for k in known if k.startswith(f"{group}.")]
            options = ", ".join(sorted(set(own) - {"name", TARGET})) or "no options"
            raise InputError(
                f"Unknown option {key}: {group}={config[group]['name']} takes {options}."
            ) from None
        if "task" in config:
            owners = [name for name in self.choices("task") if _has(self._of_task(name), key)]
            if owners:
                raise InputError(
                    f"{key} has no effect on task={config['task']}: use task={' or '.join(owners)}."
                ) from None
        close = suggestion(key, list(known))
        hint = f"did you mean {close}?" if close else "--help lists the options."
        raise InputError(f"Unknown option {key}: {hint}") from None

    def _of_task(self, name: str) -> Settings:
        return Composer("evaluate", self.signature_of).base({"task": name})


def _has(settings: Settings, key: str) -> bool:
    return key in settings.values or key in settings.annotations


def _require_one_value(key: str, text: str) -> None:
    if ("," in text.strip("[]") and text[0] != "[") or text.startswith(("range(", "choice(")):
        raise InputError(f"{key}={text} names several values: add -m to sweep over them.")
