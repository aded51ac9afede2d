"""Sweeps: run the cells that are not finished, through a Hydra launcher, into one table."""

import json
import logging
import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import hydra
import pandas as pd
from hydra.errors import HydraException

from rnng.cli.main import show_logs
from rnng.cli.output import Result, check_outputs, deliver
from rnng.cli.settings import Settings, expand, flatten, resolve
from rnng.cli.tasks import Job
from rnng.errors import InputError
from rnng.files import hash_files, sha256, write_bytes
from rnng.studies.surprisal import beside

log = logging.getLogger(__name__)

Overrides = dict[str, str]
_PACKAGES = Path(__file__).resolve().parents[2]
_NOT_IN_RESULTS = ("output", "logger", "device", "memory_gib", "study")


def split_launcher(overrides: Overrides) -> tuple[Overrides, list[str]]:
    """Our options, and Hydra's own."""
    hydras = {key for key in overrides if key.startswith(("hydra.", "hydra/"))}
    ours = {key: value for key, value in overrides.items() if key not in hydras}
    return ours, [f"{key}={value}" for key, value in overrides.items() if key in hydras]


def sweep_evaluation(overrides: Overrides) -> None:
    overrides, launcher = split_launcher(overrides)
    cells = expand(overrides)
    swept = [key for key in overrides if len({cell[key] for cell in cells}) > 1]
    cells = _applicable(cells)
    settings = [resolve("evaluate", cell) for cell in cells]
    first = settings[0]
    if first["plot"] or first["analyses"]:
        raise InputError("A sweep writes one table: leave out plot and analyses, or -m.")
    if launcher and not first["output"]:
        raise InputError(
            "A sweep with a launcher needs output=FILE, on a disk that the jobs share."
        )
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(f"{first['output']}.cells" if first["output"] else scratch).expanduser()
        sweep = Sweep(settings, folder)
        check_outputs(first, sweep.sources)
        results = sweep.run(launcher)
    labels = [{key: _setting(cell, key) for key in swept if key != "shard"} for cell in settings]
    table = stacked(labels, [result.table for result in results])
    deliver(Result(table), first, lambda: {"cells": sweep.origins})


def _setting(settings: Settings, key: str) -> Any:
    values = dict(flatten(settings))
    return values.get(key, values.get(f"{key}.name"))


def _applicable(cells: list[Overrides]) -> list[Overrides]:
    """Drop `decoder.m` and its like from the cells whose decoder lacks it, then drop repeats."""
    known = [
        dict(flatten(resolve("evaluate", {g: cell[g] for g in ("decoder", "noise") if g in cell})))
        for cell in cells
    ]
    somewhere = {key for keys in known for key in keys}
    trimmed = [
        tuple((key, value) for key, value in cell.items() if key in keys or key not in somewhere)
        for cell, keys in zip(cells, known, strict=True)
    ]
    return [dict(cell) for cell in dict.fromkeys(trimmed)]


def stacked(labels: Sequence[dict[str, Any]], tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """The tables one under another, with their settings as the first columns."""
    settings = pd.DataFrame(list(labels), dtype=object).infer_objects().convert_dtypes()
    settings = settings.loc[settings.index.repeat([len(table) for table in tables])]
    joined = beside(pd.concat(tables, ignore_index=True), settings)
    return joined[[*settings.columns, *joined.columns.drop(settings.columns)]]


class Sweep:
    """A cell is finished if the folder holds a result for its settings, model, inputs and code."""

    def __init__(self, cells: list[Settings], folder: Path) -> None:
        self.cells, self.folder = cells, folder.absolute()
        self.origins, self.paths, self.sources = [], [], []
        code = hash_files(
            sorted(f for p in ("rnng", "decoding") for f in (_PACKAGES / p).rglob("*.py"))
        )
        for settings in cells:
            job = Job(settings)  # checks every cell before any runs
            decisive = {key: value for key, value in settings.items() if key not in _NOT_IN_RESULTS}
            identity = [job.provenance | {"settings": decisive}, "study" in settings, code]
            self.origins.append(job.provenance)
            self.paths.append(self.folder / f"{sha256(json.dumps(identity).encode())[:20]}.json")
            self.sources += job.sources

    def run(self, launcher: list[str]) -> list[Result]:
        pending = [
            cell for cell in zip(self.cells, self.paths, strict=True) if not cell[1].exists()
        ]
        log.info(
            "%d cells, of which %d are already finished.",
            len(self.cells),
            len(self.cells) - len(pending),
        )
        launch([partial(_run_cell, *cell) for cell in pending], launcher, self.folder / "jobs")
        return [_read_cell(path) for path in self.paths]


def _run_cell(settings: Settings, path: Path) -> None:
    result = Job(settings).run()
    stored = [
        {"types": frame.dtypes.astype(str).to_dict(), "columns": frame.to_dict("list")}
        for frame in (result.table, result.profile)
    ]
    write_bytes(path, json.dumps(stored).encode())


def _read_cell(path: Path) -> Result:
    table, profile = (
        pd.DataFrame(stored["columns"]).astype(stored["types"])
        for stored in json.loads(path.read_bytes())
    )
    return Result(table, profile=profile)


def sweep_training(overrides: Overrides) -> None:
    """Each cell trains into a folder of its own under `output`, named for its settings."""
    overrides, launcher = split_launcher(overrides)
    cells = expand(overrides)
    swept = [key for key in overrides if len({cell[key] for cell in cells}) > 1]
    settings = [resolve("train", cell) for cell in cells]
    if not settings[0]["output"]:
        raise InputError("A sweep needs output=FOLDER, under which each model gets its own.")
    folder = Path(settings[0]["output"]).expanduser()
    for cell, each in zip(cells, settings, strict=True):
        each["output"] = str(folder / "_".join(f"{key}-{cell[key]}" for key in swept))
    launch([partial(_train, each) for each in settings], launcher, folder.absolute() / "jobs")


def _train(settings: Settings) -> None:
    from rnng.training.run import train

    train(settings)


def launch(jobs: list[Callable[[], None]], launcher: list[str], folder: Path) -> None:
    """A Hydra multirun over the jobs' numbers, so that any list of cells suits any launcher."""
    if not jobs:
        return

    def run_job(config: Any) -> None:
        show_logs()
        log.info("Cell %d of %d", config.job + 1, len(jobs))
        jobs[config.job]()

    quoted = str(folder).replace("'", "\\'").replace("${", "\\${")
    arguments = [
        "--multirun",
        f"+job=range({len(jobs)})",
        f"hydra.sweep.dir='{quoted}'",
        "hydra/job_logging=none",
        "hydra/hydra_logging=none",
        "hydra.output_subdir=null",
        *launcher,
    ]
    # Jobs in other processes must find this copy of the package, installed or not.
    search_path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(_PACKAGES)]))
    # Hydra takes its arguments from the process, and hides exceptions unless told not to.
    with (
        patch.object(sys, "argv", [sys.argv[0], *arguments]),
        patch.dict("os.environ", HYDRA_FULL_ERROR="1", PYTHONPATH=search_path),
    ):
        try:
            hydra.main(config_path=None, version_base="1.3")(run_job)()
        except HydraException as error:
            raise InputError(f"Hydra: {error}") from None
