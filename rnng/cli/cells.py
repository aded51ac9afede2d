"""A command's cells: one, or one for each combination of a sweep's values."""

from argparse import Namespace
from collections.abc import Callable
from typing import Any

from omegaconf import OmegaConf

from rnng.configuration.composing import Composer, Settings, flatten
from rnng.configuration.overrides import Overrides, expand
from rnng.options import READ, TEXT, WRITTEN
from rnng.signatures import marks


def compose_cells(
    composer: Composer,
    flags: Namespace,
    overrides: Overrides,
    adjust: Callable[[list[Overrides]], list[Overrides]] = list,
) -> tuple[list[Settings], list[str] | None]:
    """Each cell's settings, and the keys that differ between them. Those are None for one run."""
    if not flags.multirun:
        settings = composer.settings(overrides)
        if not settings.composed.hydra.sweeper.params:
            return [settings], None
    of_groups = expand({k: v for k, v in overrides.items() if composer.choices(k)}, lambda _: False)
    bases = [composer.base(groups) for groups in of_groups]
    # An experiment file may list the values to sweep over.
    in_file = {
        key: str(text) for key, text in (bases[0].composed.hydra.sweeper.params or {}).items()
    }
    annotations = {
        key: annotation for base in bases for key, annotation in base.annotations.items()
    }
    texts = {key for key, kind in annotations.items() if {TEXT, READ, WRITTEN} & set(marks(kind))}
    cells = expand(in_file | overrides, texts.__contains__)
    swept = [key.lstrip("+") for key in cells[0] if len({cell[key] for cell in cells}) > 1]
    distinct = dict.fromkeys(tuple(cell.items()) for cell in adjust(applicable(composer, cells)))
    return [composer.settings(dict(cell)) for cell in distinct], swept


def applicable(composer: Composer, cells: list[Overrides]) -> list[Overrides]:
    """Drop `decoder.m` and its like from the cells whose decoder lacks it."""
    known = [composer.base(cell).annotations for cell in cells]
    somewhere = {key for keys in known for key in keys}
    return [
        {key: text for key, text in cell.items() if key in keys or key not in somewhere}
        for cell, keys in zip(cells, known, strict=True)
    ]


def label(settings: Settings, keys: list[str]) -> dict[str, Any]:
    """A cell's values for the swept keys."""
    values = dict(flatten(settings.values))
    choices = settings.composed.hydra.runtime.choices
    found = {key: values.get(key, choices.get(key)) for key in keys}
    return {k: f"[{','.join(map(str, v))}]" if isinstance(v, list) else v for k, v in found.items()}


def show(settings: Settings, part: str) -> None:
    """What `--cfg` prints. The job's part can be saved, and run again with --config-name."""
    hydras = {} if part == "job" else {"hydra": settings.composed.hydra}
    print(OmegaConf.to_yaml(hydras | ({} if part == "hydra" else settings.values)), end="")
