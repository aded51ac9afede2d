"""Runs the cells of a sweep that are not finished, and keeps each one's result."""

import json
import logging
import tempfile
from collections import defaultdict
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

import decoding
from decoding.particles import ParticleFilter
from rnng.cli import launching
from rnng.cli.calls import Calls
from rnng.configuration.composing import Composer, Settings
from rnng.errors import InputError
from rnng.files import DATA, code_hash, list_results, listed_results, sha256, write_bytes
from rnng.models.loading import load
from rnng.scoring.company import Company
from rnng.tasks.task import Call, Result

log = logging.getLogger(__name__)

_NOT_IN_RESULTS = ("output", "logger", "device", "memory_gib", "progress", "study")


class Sweep:
    """Making this checks every cell, and reads each model and input once for all of them."""

    def __init__(
        self, composer: Composer, cells: list[Settings], labels: list[dict[str, Any]], calls: Calls
    ) -> None:
        self.composer, self.cells, self.labels = composer, cells, labels
        self.calls = [calls.prepare(settings) for settings in cells]

    def run(self, folder: Path | None) -> list[Result]:
        """A cell is finished if it has a result for its settings, model, inputs and code."""
        is_remote = launching.has_launcher(self.cells[0])
        if folder is None:
            if is_remote:
                raise InputError("A launcher needs output=FILE, on a disk that the jobs share.")
            with tempfile.TemporaryDirectory() as scratch:
                return self.run(Path(scratch, "cells"))
        code = code_hash(DATA.parent, Path(decoding.__file__).parent)
        paths = [
            folder.absolute() / f"{_identity(settings, call, code)}.json"
            for settings, call in zip(self.cells, self.calls, strict=True)
        ]
        results = list(map(_read_cell, paths))
        pending = [i for i, result in enumerate(results) if result is None]
        log.info(
            "%d cells, of which %d are already finished.", len(paths), len(paths) - len(pending)
        )
        list_results(folder.parent, sorted({folder.name, *listed_results(folder.parent)}))
        companies = self._companies([] if is_remote else pending)
        jobs: list[launching.Job] = [
            partial(_run_cell, _Remote.of(self.calls[i]), paths[i])
            if is_remote
            else partial(_run_cell, self.calls[i], paths[i], companies.get(i))
            for i in pending
        ]
        try:
            launching.launch(jobs, self.composer, self.cells[0], folder / "jobs")
        except launching.UnfinishedError as error:
            names = list(map(launching.name_of, self.labels))
            progress = launching.progress_of(
                names, [_read_cell(path) is not None for path in paths]
            )
            raise InputError(f"{error} {progress} Repeat the command to run the rest.") from None
        for i in pending:
            results[i] = _read_cell(paths[i])
        if any(result is None for result in results):
            raise InputError(f"A result in {folder} cannot be read back: repeat the command.")
        return [result for result in results if result is not None]

    def _companies(self, pending: list[int]) -> dict[int, Company]:
        """For the cells that differ from others only in their particle filter."""
        alike: dict[str, dict[int, ParticleFilter]] = defaultdict(dict)
        for i in pending:
            if isinstance(decoder := self.calls[i].arguments.get("decoder"), ParticleFilter):
                rest = self.cells[i].values | {"decoder": None, "output": None}
                alike[json.dumps(rest, sort_keys=True)][i] = decoder
        companies: dict[int, Company] = {}
        for filters in alike.values():
            companies |= dict.fromkeys(filters, Company(list(filters.values())))
        return companies


def _identity(settings: Settings, call: Call, code: str) -> str:
    decisive = {key: value for key, value in settings.values.items() if key not in _NOT_IN_RESULTS}
    read = [call.model and call.model.sha256, call.inputs_sha256]
    return sha256(json.dumps([decisive, read, code]).encode())[:20]


@dataclass
class _Remote:
    """A call for another machine. It carries its inputs, but only its model's name and hash."""

    call: Call
    model_name: str
    model_sha256: str

    @classmethod
    def of(cls, call: Call) -> "_Remote":
        assert call.model
        bare = Call(call.task, call.arguments | {"model": None}, None, call.files)
        return cls(bare, call.model.name, call.model.sha256)

    def run(self) -> Result:
        model = load(self.model_name)
        if model.sha256 != self.model_sha256:
            raise InputError(
                f"The model {model.name} has changed since the sweep began: repeat it."
            )
        # A requeued job is pickled again, so the model must not become part of it.
        return replace(self.call, arguments=self.call.arguments | {"model": model}).run()


def _run_cell(call: Call | _Remote, path: Path, company: Company | None = None) -> None:
    with company.present() if company else nullcontext():
        result = call.run()
    frames = {
        name: {"types": frame.dtypes.astype(str).to_dict(), "columns": frame.to_dict("list")}
        for name, frame in ({"": result} | result.details).items()
    }
    content = json.dumps([frames, result.trees, result.provenance]).encode()
    write_bytes(path, sha256(content).encode() + b"\n" + content)


def _read_cell(path: Path) -> Result | None:
    """None if it is missing or damaged."""
    checksum, _, content = (path.read_bytes() if path.exists() else b"").partition(b"\n")
    if checksum != sha256(content).encode():
        return None
    stored, trees, provenance = json.loads(content)
    frames = {
        name: pd.DataFrame(each["columns"]).astype(each["types"]) for name, each in stored.items()
    }
    result = Result.of(frames.pop(""), trees=trees, details=frames)
    result.provenance = provenance
    return result
