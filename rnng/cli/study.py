"""`experiment=garden_paths`: the sweep, its tables, its figures and its report."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

import rnng
from rnng.cli import cells, output
from rnng.cli.calls import Calls, Study
from rnng.cli.sweep import Sweep
from rnng.configuration.composing import Composer
from rnng.configuration.overrides import Overrides
from rnng.errors import MOST_PICTURED_TOKENS, InputError, require_choice
from rnng.figures import plots, report
from rnng.files import SETTINGS_ENDING, list_results, listed_results
from rnng.options import listed
from rnng.scoring.frames import stacked
from rnng.scoring.reader import Reader
from rnng.scoring.readings import OF_SUITE
from rnng.scoring.tokens import Tokens
from rnng.stimuli.forms import read_stimuli
from rnng.stimuli.sentences import Stimuli
from rnng.tasks.task import Call

log = logging.getLogger(__name__)

_SET_BY_STUDY = {"decoder": "decoders", "decoder.k": "k", "decoder.m": "m"}
_OF_BASELINE = {"runs": "1", "readings": "null"}
_PICTURED_K = 5
_CELLS, _EFFECTS, _REGIONS, _READINGS, _PAGE = (
    "cells",
    "effects.tsv",
    "regions.tsv",
    "readings.tsv",
    "report.html",
)

Captioned = tuple[str, str, Figure]  # a file's stem, a caption and a figure


def run_study(composer: Composer, overrides: Overrides) -> None:
    for key in overrides.keys() & _SET_BY_STUDY.keys():
        raise InputError(f"The study sweeps {key} itself: give study.{_SET_BY_STUDY[key]}=….")
    for key in overrides.keys() & {"task", "plot", "surprisal", "noise"}:
        raise InputError(f"{key} cannot be set for the study: use task=effects with -m.")
    if "," in overrides.get("seed", ""):
        raise InputError("The study takes one seed: give runs= for more simulated readers.")
    settings = composer.settings(
        {k: v for k, v in overrides.items() if not k.startswith("decoder.")}
    )
    study, folder = Study(**settings.values["study"]), output.path_of(settings)
    if folder is None:
        raise InputError("The study needs output=FOLDER.")
    if not (study.k and listed(study.decoders) and listed(study.models)):
        raise InputError("The study needs at least one each of study.models, decoders and k.")
    calls = Calls()
    first = calls.prepare(settings)
    first.check_outputs(*(folder / name for name in (_EFFECTS, _REGIONS, _READINGS, _PAGE)))
    stimuli = read_stimuli(first.arguments["table"], first.arguments["layout"])
    readings = settings.values["readings"] or (
        OF_SUITE if all(r.readings for r in stimuli.rows) else None
    )
    models = [settings.values["model"]] if "model" in overrides else listed(study.models)

    parsers = [name for name in models if calls.load(name).builds_trees]
    if not parsers:
        raise InputError("The study varies a parser's memory: give an RNNG among study.models.")
    baselines = [
        ({"model": name, "decoder": plots.BASELINE, "k": 1}, {"model": name} | _OF_BASELINE)
        for name in models
        if name not in parsers
    ]
    of_parsers = _grid(study, parsers, settings.values["runs"], readings)
    labels, grid = zip(*of_parsers, *baselines, strict=True)
    each = [
        composer.settings(cell)
        for cell in calls.sparing_baselines(
            cells.applicable(composer, [overrides | c for c in grid])
        )
    ]
    sweep = Sweep(composer, each, list(labels), calls)
    results = sweep.run(folder / _CELLS)
    table, profiles = (
        stacked(labels, results),
        stacked(labels, [r.details["regions"] for r in results]),
    )

    is_reading = profiles["measure"].str.match("(p|holds)_") & ("measure" not in overrides)
    held = profiles[is_reading & profiles["critical"]]
    table, profiles = table[~table["measure"].isin(held["measure"])], profiles[~is_reading]
    tables = {_EFFECTS: table, _REGIONS: profiles} | ({_READINGS: held} if len(held) else {})
    for name, content in tables.items():
        output.write_table(content, folder / name)
    origins = [
        {"settings": s.recorded()} | r.provenance for s, r in zip(each, results, strict=True)
    ]
    output.write_settings(folder / _EFFECTS, {"cells": origins})

    figures = [*_effect_figures(table, profiles, study), *_reading_figures(held, table)]
    figures += _memory_figure(sweep.calls[0], stimuli, study)
    pictures = _save(figures, folder, [_CELLS, _PAGE, f"{_EFFECTS}{SETTINGS_ENDING}", *tables])
    command = [f"{key}={text}" for key, text in overrides.items()]
    report.write(folder / _PAGE, table, pictures, command, settings.values["runs"], study.m)
    log.info("Wrote %s, with the tables and the figures beside it.", folder / _PAGE)
    output.log_to_wandb(settings, table, [*pictures, folder / _PAGE])


def _grid(
    study: Study, models: list[str], runs: int, readings: str | None
) -> Iterator[tuple[dict[str, Any], Overrides]]:
    """Each cell's label and overrides. The reference has too many analyses to match readings on."""
    for model in models:
        for decoder in listed(study.decoders):
            require_choice("study.decoders", decoder, ("beam", "particle", "resampling"))
            for k in study.k:
                cell = {
                    "model": model,
                    "decoder": decoder,
                    "decoder.k": k,
                    "readings_at": "critical",
                }
                cell |= {"runs": 1 if decoder == "beam" else runs, "readings": readings or "null"}
                cell |= {"decoder.m": study.m} if decoder == "resampling" else {}
                yield (
                    {"model": model, "decoder": decoder, "k": k},
                    {n: str(v) for n, v in cell.items()},
                )
        cell = {
            "model": model,
            "decoder": "particle",
            "decoder.k": study.reference,
            "runs": 1,
            "readings": "null",
        }
        yield (
            {"model": model, "decoder": plots.REFERENCE, "k": study.reference},
            {n: str(v) for n, v in cell.items()},
        )


def _effect_figures(
    table: pd.DataFrame, profiles: pd.DataFrame, study: Study
) -> Iterator[Captioned]:
    at_critical = table[(table["offset"] == 0) & (table["measure"] == table["measure"].iloc[0])]
    for n, (name, part) in enumerate(at_critical.groupby("contrast", sort=False), 1):
        yield (
            f"effects_{n}",
            f"{name}: the effect against memory size",
            plots.by_k(part, "Effect (bits)"),
        )
    unlimited = profiles[profiles["decoder"].isin([plots.REFERENCE, plots.BASELINE])]
    for n, (model, part) in enumerate(unlimited.groupby("model", sort=False), 1):
        how = f", with {study.reference:,} particles" * (plots.REFERENCE in set(part["decoder"]))
        yield f"regions_{n}", f"{model}: surprisal by region{how}", plots.regions(part)


def _reading_figures(held: pd.DataFrame, table: pd.DataFrame) -> Iterator[Captioned]:
    """In each group's hard condition, which its first contrast names first."""
    hard = table.groupby("group")["formula"].first().str.split(" - ").str[0]
    shown = held[
        (held["condition"] == held["group"].map(hard)) & held["measure"].str.startswith("holds_")
    ]
    for n, (measure, part) in enumerate(shown.groupby("measure", sort=False), 1):
        caption = (
            f"{measure.removeprefix('holds_')}: the share of readers who hold this reading after "
            f"the critical region ({', '.join(part['condition'].unique())})"
        )
        yield (
            f"readings_{n}",
            caption,
            plots.by_k(part.assign(effect=part["mean"]), "Share of readers"),
        )


def _memory_figure(call: Call, stimuli: Stimuli, study: Study) -> Iterator[Captioned]:
    k, options = min(study.k, key=lambda k: abs(k - _PICTURED_K)), call.arguments["options"]
    assert call.model
    for row in stimuli.rows:
        if len(Tokens(Reader(call.model, None, options), Stimuli([row]))) <= MOST_PICTURED_TOKENS:
            result = rnng.memory(call.model, Stimuli([row]), rnng.Beam(k), **vars(options))
            yield (
                "memory",
                f"{call.model.name}: one sentence, as a beam of {k} holds it",
                result.figure(),
            )
            return


def _save(figures: list[Captioned], folder: Path, others: list[str]) -> dict[Path, str]:
    """Write the figures, and remove what an earlier study left that this one does not have."""
    names = {
        f"{stem}{ending}": figure for stem, _, figure in figures for ending in (".png", ".pdf")
    }
    for name, figure in names.items():
        plots.save(figure, folder / name)
    for stale in set(listed_results(folder)) - {*names, *others}:
        if (folder / Path(stale).name).is_file():
            (folder / Path(stale).name).unlink()
    list_results(folder, [*names, *others])
    return {folder / f"{stem}.png": caption for stem, caption, _ in figures}
