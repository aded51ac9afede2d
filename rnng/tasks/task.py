"""What all tasks share: reading their inputs once, guarding their outputs, and their result."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import torch

import rnng
from rnng.errors import InputError, require_choice
from rnng.files import File, PathLike, check_writable
from rnng.logs import show_logs
from rnng.models.loading import load
from rnng.models.protocol import Model
from rnng.options import MODEL, READ, WRITTEN
from rnng.scoring.reader import Reader, RunOptions
from rnng.signatures import Signature
from rnng.stimuli.sources import read_source

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Result(pd.DataFrame):
    """A task's table. Whatever is derived from it is a plain DataFrame.

    `provenance` has the hashes of what was read, and the device and back end that were used.
    `trees` has the bracketed trees of a task that makes some, and `details` its further tables.
    """

    _metadata = ["provenance", "trees", "details", "draw"]  # noqa: RUF012 (pandas' own convention)

    @classmethod
    def of(
        cls,
        table: pd.DataFrame,
        reader: Reader | None = None,
        trees: list[str] | None = None,
        details: dict[str, pd.DataFrame] | None = None,
        draw: Callable[[], "Figure"] | None = None,
    ) -> "Result":
        result = cls(table)
        result.provenance = dict(reader.provenance) if reader else {}
        result.trees, result.details, result.draw = trees, details or {}, draw
        return result

    def figure(self) -> "Figure":
        """The matplotlib figure that `plot=` would save."""
        if not self.draw:
            raise InputError("This result has no figure: effects, memory and reading_times do.")
        return self.draw()


def drawing(name: str, *arguments: Any) -> Callable[[], "Figure"]:
    """A function of `rnng.figures.plots`, for later. Matplotlib is slow to import."""
    return functools.partial(_draw, name, *arguments)


def _draw(name: str, *arguments: Any) -> "Figure":
    from rnng.figures import plots

    return getattr(plots, name)(*arguments)


class Task:
    def __init__(self, function: Callable[..., Result], joint: Callable[..., Any] | None) -> None:
        """`joint` turns the results of a sweep's cells into results that can be compared."""
        self.function, self.joint, self.signature = function, joint, Signature(function)

    def __reduce__(self) -> tuple[Any, ...]:
        return find, (self.signature.name,)

    def prepare(self, *arguments: Any, **options: Any) -> "Call":
        """Check the options, load the model and read the files. Nothing long starts here."""
        values = self.signature.values(arguments, options)
        call = Call(self, self.signature.grouped(values))
        for name in self.signature.marked(READ):
            if values[name] is not None or self.signature.is_required(name):
                call.arguments[name] = source = read_source(values[name])
                if not isinstance(source, pd.DataFrame):
                    call.files += source if isinstance(source, list) else source.files
        for name in self.signature.marked(MODEL):
            model = values[name]
            call.arguments[name] = call.model = model if isinstance(model, Model) else load(model)
            for group in call.arguments.values():
                if isinstance(group, RunOptions):
                    Reader(call.model, values.get("decoder"), group)
        written = (values[name] for name in self.signature.marked(WRITTEN))
        call.outputs = [Path(path).expanduser() for path in written if path]
        if plot := values.get("plot"):
            require_choice("plot's ending", Path(plot).suffix.lower(), (".png", ".pdf", ".svg"))
        call.check_outputs()
        return call


@dataclass
class Call:
    task: Task
    arguments: dict[str, Any]
    model: Model | None = None
    files: list[File] = field(default_factory=list)
    outputs: list[Path] = field(default_factory=list)

    def check_outputs(self, *others: PathLike) -> None:
        read = [*(file.path for file in self.files), *(self.model.paths if self.model else ())]
        check_writable([*self.outputs, *map(Path, others)], read)

    @property
    def inputs_sha256(self) -> dict[str, str]:
        return {str(file): file.sha256 for file in self.files}

    def run(self) -> Result:
        result = self.task.function(**self.arguments)
        result.provenance |= {
            "inputs_sha256": self.inputs_sha256,
            "versions": {"rnng": rnng.__version__, "torch": str(torch.__version__)},
        }
        if plot := self.arguments.get("plot"):
            from rnng.figures import plots

            plots.save(result.figure(), Path(plot).expanduser())
        return result


def task(
    joint: Callable[..., Any] | None = None,
) -> Callable[[Callable[..., Result]], Callable[..., Result]]:
    """Makes a function public. It is handed loaded models, read files and groups of options."""

    def decorate(function: Callable[..., Result]) -> Callable[..., Result]:
        definition = Task(function, joint)

        @functools.wraps(function)
        def public(*arguments: Any, **options: Any) -> Result:
            show_logs(unless_configured=True)
            return definition.prepare(*arguments, **options).run()

        vars(public).update(task=definition, __signature__=definition.signature.flat)
        return public

    return decorate


def find(name: str) -> Task:
    require_choice("task", name, rnng.TASKS)
    return getattr(rnng, name).task
