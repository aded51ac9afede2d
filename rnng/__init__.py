"""Train RNNGs, and decode text to surprisal with a parser that holds only k analyses.

    model = rnng.load("english")
    rnng.surprisal(model, ["The horse raced past the barn fell."], rnng.Beam(k=5))

Each task of `evaluate.py` is a function of the same name here, with the same options.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

# Each is a function in the module of its name in `rnng.tasks`, with a file in configs/task.
TASKS = (
    "surprisal",
    "effects",
    "reading_times",
    "syntaxgym",
    "pairs",
    "parse",
    "memory",
    "generate",
)
_HOMES = {name: f"rnng.tasks.{name}" for name in (*TASKS, "train", "read_stimuli")} | {
    "compare": "rnng.tasks.reading_times",
    "load": "rnng.models.loading",
    "Result": "rnng.tasks.task",
    "InputError": "rnng.errors",
    "WandB": "rnng.options",
    "Beam": "decoding.beam",
    "ParticleFilter": "decoding.particles",
    "Exact": "decoding.exact",
    "EditNoise": "decoding.noise.edit",
    "DeletionNoise": "decoding.noise.deletion",
}
__all__ = sorted(_HOMES)

if TYPE_CHECKING:  # for editors, which do not run `__getattr__`
    from decoding.beam import Beam as Beam
    from decoding.exact import Exact as Exact
    from decoding.noise.deletion import DeletionNoise as DeletionNoise
    from decoding.noise.edit import EditNoise as EditNoise
    from decoding.particles import ParticleFilter as ParticleFilter
    from rnng.errors import InputError as InputError
    from rnng.models.loading import load as load
    from rnng.options import WandB as WandB
    from rnng.tasks.effects import effects as effects
    from rnng.tasks.generate import generate as generate
    from rnng.tasks.memory import memory as memory
    from rnng.tasks.pairs import pairs as pairs
    from rnng.tasks.parse import parse as parse
    from rnng.tasks.read_stimuli import read_stimuli as read_stimuli
    from rnng.tasks.reading_times import compare as compare
    from rnng.tasks.reading_times import reading_times as reading_times
    from rnng.tasks.surprisal import surprisal as surprisal
    from rnng.tasks.syntaxgym import syntaxgym as syntaxgym
    from rnng.tasks.task import Result as Result
    from rnng.tasks.train import train as train


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `--help` need not wait for PyTorch.
    if name not in _HOMES:
        raise AttributeError(f"module 'rnng' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "TASKS", "__version__"]
