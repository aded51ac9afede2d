"""Kinds of option, by which one signature serves Python, the command line and sweeps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from decoding.options import Options
from rnng.files import Files, PathLike

# These marks in an annotation say how to treat a value. A sweep cuts none of them at a comma.
TEXT, READ, WRITTEN = "text", "read", "written"
MODEL = "model"  # to be loaded

Text = Annotated[str | None, TEXT]
Names = Annotated[str | Sequence[str] | None, TEXT]
Columns = str | Sequence[str] | None  # like Names, but a sweep may go over them
Paths = Annotated[Files | None, TEXT]
Output = Annotated[PathLike | None, WRITTEN]


@dataclass(frozen=True)
class SharedOptions(Options):
    """Options that several tasks have. Users give each by its own name, with no prefix."""


@dataclass(frozen=True)
class WandB(Options):
    """Where on Weights & Biases to log."""

    project: str = "rnng"
    entity: str | None = None
    offline: bool = False


def listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names or [])
