"""Where results go: standard output, files with their settings beside them, and W&B."""

import json
import logging
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import torch
from xopen import xopen

import rnng
from rnng.cli.settings import Settings
from rnng.errors import InputError, require_choice
from rnng.files import hash_files, replacing, suffix, write_bytes
from rnng.stimuli.tables import SETTINGS_ENDING, TABLE_ENDINGS, write_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

log = logging.getLogger(__name__)


@dataclass
class Result:
    table: pd.DataFrame
    lines: list[str] | None = None  # trees, which are written in place of a table
    profile: pd.DataFrame = field(default_factory=pd.DataFrame)
    figure: "Figure | None" = None
    notes: dict[Any, Any] = field(default_factory=dict)


def provenance(settings: Settings, model_sha256: str, inputs: Sequence[Path]) -> dict[str, Any]:
    return {
        "settings": settings,
        "model_sha256": model_sha256,
        "inputs_sha256": {str(path): hash_files([path]) for path in inputs if path.is_file()},
        "versions": {"rnng": rnng.__version__, "torch": str(torch.__version__)},
    }


def check_outputs(settings: Settings, sources: Sequence[Path]) -> None:
    paths = [
        Path(settings[name]).expanduser()
        for name in ("output", "plot", "analyses")
        if settings[name]
    ]
    if settings["plot"]:
        require_choice(
            "plot's ending", Path(settings["plot"]).suffix.lower(), (".png", ".pdf", ".svg")
        )
    if settings["output"] and suffix(settings["output"]) in (".xls", ".ods", ".json"):
        raise InputError(
            f"output={settings['output']}: end the name in {', '.join(TABLE_ENDINGS)}."
        )
    if (settings["output"] or "").endswith(("/", os.sep)):
        raise InputError(f"output={settings['output']} is a folder: name a file in it.")
    check_paths(paths, sources)


def check_paths(paths: Sequence[Path], sources: Sequence[Path]) -> None:
    """Refuse, before any work, what would fail or do harm after it."""
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("Two outputs have the same path: give each its own.")
    for path in paths:
        if path.is_dir():
            raise InputError(f"{path} is a folder: name a file, such as {path / 'result.tsv'}.")
        if path.is_file() and any(source.is_file() and path.samefile(source) for source in sources):
            raise InputError(f"{path} is also an input, and would be lost: name another output.")
        parent = next(folder for folder in path.absolute().parents if folder.exists())
        is_stream = path.exists() and not path.is_file()
        if not is_stream and not (parent.is_dir() and os.access(parent, os.W_OK)):
            raise InputError(
                f"Cannot write {path}: {parent} is not a folder that you may write in."
            )


def deliver(result: Result, settings: Settings, origin: Callable[[], dict[str, Any]]) -> None:
    output = settings["output"] and Path(settings["output"]).expanduser()
    if result.lines is None or (output and suffix(output) in TABLE_ENDINGS):
        write_table(result.table, output)
    elif output:
        with (
            replacing(output) as temporary,
            xopen(temporary, "w", encoding="utf-8", threads=0) as file,
        ):
            file.writelines(f"{line}\n" for line in result.lines)
    else:
        sys.stdout.writelines(f"{line}\n" for line in result.lines)
    figures = []
    if result.figure:
        from rnng.studies import plots

        figures.append(Path(settings["plot"]).expanduser())
        plots.save(result.figure, figures[0])
    for name in ("output", "plot", "analyses"):
        if settings[name] and (path := Path(settings[name]).expanduser()).is_file():
            write_settings(path, origin() | result.notes)
            log.info("Wrote %s", path)
    log_to_wandb(settings, result.table, figures)


def write_settings(beside: Path, origin: dict[str, Any]) -> None:
    text = json.dumps(origin, indent=1, ensure_ascii=False) + "\n"
    write_bytes(f"{beside}{SETTINGS_ENDING}", text.encode(errors="backslashreplace"))


def log_to_wandb(settings: Settings, table: pd.DataFrame, files: Sequence[Path]) -> None:
    options = settings["logger"]
    if options["name"] != "wandb":
        return
    import wandb

    try:
        run = wandb.init(
            project=options["project"],
            entity=options["entity"],
            mode="offline" if options["offline"] else None,
            config=settings,
        )
    except wandb.errors.Error as error:
        raise InputError(f"W&B: {error} Log in, or give logger.offline=true.") from None
    with run:
        logged: dict[str, Any] = {
            "table": wandb.Table(dataframe=table.astype(object).where(table.notna(), None))
        }
        for path in files:
            if path.suffix == ".png":
                logged[path.stem] = wandb.Image(str(path))
            elif path.suffix == ".html":
                logged[path.stem] = wandb.Html(path.read_text("utf-8"))
        run.log(logged)
