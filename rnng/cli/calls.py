"""From the settings of `evaluate.py` to a task's call."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from inspect import Parameter
from typing import Any

from decoding.options import Options
from rnng.configuration.composing import Settings
from rnng.configuration.overrides import Overrides
from rnng.errors import InputError
from rnng.models.loading import DEFAULT, load
from rnng.options import MODEL, READ, Columns, Output, WandB
from rnng.signatures import parameters_of
from rnng.stimuli.sources import input_files
from rnng.tasks.task import Call, Task, find

INPUT = "input"  # the command line's name for a task's first source


@dataclass(frozen=True)
class Study(Options):
    """The grid of `experiment=garden_paths`."""

    models: Columns = None
    decoders: Columns = None
    k: Sequence[int] = ()
    m: int = 100
    reference: int = 20_000


@dataclass(frozen=True)
class _Command(Options):
    """The options that the command line has beside its task's."""

    task: str = "surprisal"
    output: Output = None
    logger: WandB | None = None
    study: Study = Study()


def _renamed(task: Task) -> dict[str, str]:
    return dict.fromkeys(task.signature.marked(READ)[:1], INPUT)


def signature_of(config: Mapping[str, Any]) -> inspect.Signature:
    task = find(config.get("task", ""))
    own = [
        Parameter(_renamed(task).get(name, name), Parameter.KEYWORD_ONLY, annotation=p.annotation)
        for name, p in task.signature.flat.parameters.items()
    ]
    return inspect.Signature(parameters_of(_Command) + own)


class Calls:
    """Prepares calls that share their models and files, each of which is read once."""

    def __init__(self) -> None:
        self.load, self._read = cache(load), cache(input_files)

    def sparing_baselines(self, cells: list[Overrides]) -> list[Overrides]:
        """Among several models, those without trees take no decoder, and so run only once."""
        if len({cell.get("model") for cell in cells}) < 2:
            return cells
        return [
            cell
            if self.load(cell["model"]).builds_trees or cell.get("noise", "none") != "none"
            else {key: text for key, text in cell.items() if not is_of_decoder(key)}
            for cell in cells
        ]

    def prepare(self, settings: Settings) -> Call:
        task, given = find(settings.values["task"]), settings.options()
        renamed = _renamed(task)
        if renamed and not given.get(INPUT):
            raise InputError(f"task={task.signature.name} needs input=FILE, or try input=demo.")
        names = {renamed.get(name, name): name for name in task.signature.flat.parameters}
        options = {names[key]: value for key, value in given.items() if key in names}
        for name in task.signature.marked(READ):
            if source := options.get(name):
                options[name] = self._read(_paths(source))
        for name in task.signature.marked(MODEL):
            options[name] = self.load(str(options.get(name, DEFAULT)))
        return task.prepare(**options)


def is_of_decoder(key: str) -> bool:
    return key.lstrip("+").partition(".")[0] == "decoder"


def _paths(source: Any) -> str | tuple[str, ...]:
    return tuple(map(str, source)) if isinstance(source, list) else str(source)
