"""`experiment=garden_paths`: the sweep, its table, its figures and its report."""

import logging
from pathlib import Path

from rnng.cli.output import check_paths, log_to_wandb, write_settings
from rnng.cli.settings import Settings, resolve
from rnng.cli.sweep import Overrides, Sweep, split_launcher, stacked
from rnng.cli.tasks import Job
from rnng.errors import InputError, require_choice
from rnng.figures import report
from rnng.stimuli.sentences import Stimuli
from rnng.stimuli.tables import write_table
from rnng.studies import memory, plots, surprisal

log = logging.getLogger(__name__)

_SET_BY_STUDY = {"decoder": "decoders", "decoder.k": "k", "decoder.m": "m"}
_PICTURED_K = 5


def run_study(overrides: Overrides) -> None:
    overrides, launcher = split_launcher(overrides)
    for key in overrides.keys() & _SET_BY_STUDY.keys():
        raise InputError(f"The study sweeps {key} itself: give study.{_SET_BY_STUDY[key]}=….")
    for key in overrides.keys() & {"task", "plot", "surprisal", "noise"}:
        raise InputError(f"{key} cannot be set for the study: use task=effects with -m.")
    scheme = {key: overrides.pop(key) for key in ["decoder.scheme"] if key in overrides}
    beam = {key: overrides.pop(key) for key in list(overrides) if key.startswith("decoder.")}
    settings = resolve("evaluate", overrides)
    study, folder = settings["study"], Path(settings["output"]).expanduser()
    models = [settings["model"]] if "model" in overrides else study["models"]

    def cell(model: str, decoder: str, k: int, runs: int) -> Settings:
        require_choice("study.decoders", decoder, ("beam", "particle", "resampling"))
        chosen = {"model": str(model), "decoder": decoder, "decoder.k": str(k), "runs": str(runs)}
        chosen |= {"decoder.m": str(study["m"])} if decoder == "resampling" else {}
        return resolve("evaluate", overrides | chosen | (beam if decoder == "beam" else scheme))

    labels, cells = [], []
    for model in models:
        for decoder in study["decoders"]:
            for k in study["k"]:
                labels.append({"model": model, "decoder": decoder, "k": k})
                cells.append(cell(model, decoder, k, 1 if decoder == "beam" else settings["runs"]))
        labels.append({"model": model, "decoder": plots.REFERENCE, "k": study["reference"]})
        cells.append(cell(model, "particle", study["reference"], 1))

    sweep = Sweep(cells, folder / "cells")
    table_path, page_path = folder / "effects.tsv", folder / "report.html"
    check_paths([table_path, folder / "regions.tsv", page_path], sweep.sources)
    results = sweep.run(launcher)
    table = stacked(labels, [result.table for result in results])
    profiles = stacked(labels, [result.profile for result in results])
    write_table(table, table_path)
    write_table(profiles, folder / "regions.tsv")
    write_settings(table_path, {"cells": sweep.origins})

    figures = {
        f"effects_{n}": (f"{name}: the effect against memory size", plots.effects_by_k(part))
        for n, (name, part) in enumerate(table.groupby("contrast", sort=False), 1)
    }
    for n, (model, part) in enumerate(profiles.groupby("model", sort=False), 1):
        caption = f"{model}: surprisal by region, with {study['reference']:,} particles"
        figures[f"regions_{n}"] = caption, plots.regions(part[part["decoder"] == plots.REFERENCE])
    k = min(study["k"], key=lambda k: abs(k - _PICTURED_K))
    job = Job(cell(models[0], "beam", k, 1))
    for row in job.stimuli().rows:
        if sum(map(len, job.parser.sentences(row.text, row.origin))) <= plots.MOST_TOKENS:
            reading = surprisal.read(job.parser, Stimuli([row]), record="all")
            caption = f"{models[0]}: one sentence, as a beam of {k} holds it"
            figures["memory"] = caption, plots.memory(memory.table(reading), reading.table("token"))
            break
    for name, (_, figure) in figures.items():
        for ending in (".png", ".pdf"):
            plots.save(figure, folder / f"{name}{ending}")
    pictures = {folder / f"{name}.png": caption for name, (caption, _) in figures.items()}
    report.write(
        page_path, table, pictures, overrides | scheme | beam, settings["runs"], study["m"]
    )
    log.info("Wrote %s, with the table and the figures beside it.", page_path)
    log_to_wandb(settings, table, [*pictures, page_path])
