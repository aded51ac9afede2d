"""Train RNNGs, and decode text to surprisal with a parser that holds only k analyses.

model = rnng.load("english")
rnng.surprisal(model, ["The horse raced past the barn fell."], rnng.Beam(k=5))
"""

from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"
__all__ = [
    "Beam",
    "DeletionNoise",
    "EditNoise",
    "Exact",
    "InputError",
    "ParticleFilter",
    "effects",
    "generate",
    "load",
    "parse",
    "read_stimuli",
    "surprisal",
    "syntaxgym",
    "train",
]

if TYPE_CHECKING:
    from rnng.api import (
        Beam,
        DeletionNoise,
        EditNoise,
        Exact,
        InputError,
        ParticleFilter,
        effects,
        generate,
        load,
        parse,
        read_stimuli,
        surprisal,
        syntaxgym,
        train,
    )


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `--help` need not wait for PyTorch.
    if name not in __all__:
        raise AttributeError(f"module 'rnng' has no attribute {name!r}")
    from rnng import api

    return getattr(api, name)
