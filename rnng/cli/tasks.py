"""The tasks of `evaluate.py`, each from settings to a result."""

import json
import logging
from collections.abc import Callable
from dataclasses import fields
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from decoding.beam import Beam
from decoding.noise import DeletionNoise, EditNoise
from decoding.particles import ParticleFilter
from rnng.cli.output import Result, check_outputs, deliver, provenance
from rnng.cli.settings import Settings, plain_defaults
from rnng.errors import InputError, require_choice
from rnng.files import read_text, replacing, suffix
from rnng.models import storage
from rnng.models.loading import load, locate
from rnng.stimuli import ready
from rnng.stimuli.sentences import (
    TREE_START,
    Layout,
    Stimuli,
    input_files,
    listed,
    read_stimuli,
)
from rnng.stimuli.tables import TABLE_ENDINGS
from rnng.studies import effects, memory, parsing, surprisal, syntaxgym
from rnng.studies.parser import Exact, Parser
from rnng.treebanks.treebank import Reading, read_treebank

log = logging.getLogger(__name__)

_DECODERS: dict[str, Any] = {
    "beam": Beam,
    "particle": ParticleFilter,
    "resampling": ParticleFilter,
    "exact": Exact,
}
_NOISES: dict[str, Any] = {"none": lambda: None, "edit": EditNoise, "deletion": DeletionNoise}
_CONTRASTING = ("effects", "reading_times")
# An option that the task would ignore is refused, so that nobody believes it took effect.
_ONLY_FOR = {
    **dict.fromkeys(["level", "per_run", "analyses"], ("surprisal",)),
    **dict.fromkeys(
        ["item", "condition", "by", "contrast", "spillover", "surprisal"], _CONTRASTING
    ),
    **dict.fromkeys(["times", "items", "human"], ("reading_times",)),
    **dict.fromkeys(["n", "prefix"], ("generate",)),
    "end": ("surprisal", "memory"),
    "state": ("surprisal",),
    "shard": ("surprisal", "parse", "memory"),
    "plot": ("effects", "memory"),
    "measure": ("effects",),
}


def _built(kinds: dict[str, Any], group: Settings) -> Any:
    return kinds[group["name"]](**{key: value for key, value in group.items() if key != "name"})


def _picked(kind: Any, settings: Settings) -> Any:
    return kind(**{f.name: settings[f.name] for f in fields(kind) if f.name in settings})


class Job:
    """One task. Making it checks the settings; nothing long starts before `run`."""

    def __init__(self, settings: Settings) -> None:
        self.settings, task = settings, settings["task"]
        require_choice("task", task, _TASKS)
        require_choice("level", settings["level"], ("word", "token"))
        defaults = plain_defaults("evaluate")
        for name, tasks in _ONLY_FOR.items():
            if task not in tasks and settings[name] != defaults[name]:
                raise InputError(
                    f"{name} has no effect on task={task}: use task={' or '.join(tasks)}."
                )
        if (task == "generate") == bool(settings["input"]):
            wanted = (
                "prefix=TEXT and no input"
                if task == "generate"
                else "input=FILE, or try input=demo"
            )
            raise InputError(f"task={task} needs {wanted}.")
        if task == "reading_times" and settings["surprisal"] and not settings["items"]:
            raise InputError(
                "surprisal= is a column of items: for the times, give times.surprisal=."
            )
        if settings["units"] != "bits" and not (
            settings["surprisal"] or settings["times"]["surprisal"]
        ):
            raise InputError("units describes ready surprisals: the output is always in bits.")
        self.layout, self.design = _picked(Layout, settings), _picked(effects.Design, settings)
        self.inputs = [
            file
            for name in ("input", "items", "human")
            if settings[name]
            for file in input_files(settings[name])
        ]
        options = {
            name: _built(kinds, settings[name])
            for name, kinds in [("decoder", _DECODERS), ("noise", _NOISES)]
        }
        self.parser: Parser = _picked(
            Parser, settings | options | {"model": load(settings["model"])}
        )

    @property
    def sources(self) -> list[Path]:
        """Every file that the job reads."""
        model = locate(self.settings["model"])
        return [
            *self.inputs,
            *(model.glob("*-*.*") if model.is_dir() else []),
            model,
            model / storage.INDEX,
        ]

    @cached_property
    def provenance(self) -> dict[str, Any]:
        return provenance(self.settings, self.parser.model.sha256, self.inputs)

    def run(self) -> Result:
        return _TASKS[self.settings["task"]](self)

    def stimuli(self, option: str = "input") -> Stimuli:
        stimuli = read_stimuli(self.settings[option], self.layout)
        return stimuli.shard(self.settings["shard"]) if self.settings["shard"] else stimuli

    def only_file(self, option: str) -> Path:
        files = input_files(self.settings[option])
        if len(files) > 1:
            raise InputError(f"{option} names {len(files)} files: give one table.")
        return files[0]

    def item_table(self, option: str) -> pd.DataFrame:
        """Per-word surprisal of experimental items, ready-made or decoded."""
        settings, design = self.settings, self.design
        if settings["surprisal"]:
            labels = [design.item, *listed(design.condition), *listed(design.by)]
            path = self.only_file(option)
            return ready.read_ready(
                path,
                settings["surprisal"],
                settings["units"],
                self.layout,
                labels,
                listed(settings["measure"]),
            )
        stimuli = self.stimuli(option)
        effects.check(stimuli, design)
        state = settings["measure"] not in (None, "surprisal_bits", "eis_bits")
        return surprisal.read(self.parser, stimuli, state=state).table()


def _surprisal(job: Job) -> Result:
    settings = job.settings
    path = settings["analyses"]
    reading = surprisal.read(
        job.parser, job.stimuli(), settings["end"], settings["state"], "all" if path else "none"
    )
    if path:
        with (
            replacing(Path(path).expanduser()) as temporary,
            temporary.open("w", encoding="utf-8") as file,
        ):
            file.writelines(
                json.dumps(r, ensure_ascii=False) + "\n" for r in memory.records(reading)
            )
    return Result(reading.table(settings["level"], settings["per_run"]))


def _memory(job: Job) -> Result:
    stimuli = job.stimuli()
    if job.settings["plot"] and (len(stimuli.rows) > 1 or job.parser.runs > 1):
        n = len(stimuli.rows)
        raise InputError(f"The picture shows one run of one sentence: give runs=1 and shard=1/{n}.")
    reading = surprisal.read(job.parser, stimuli, job.settings["end"], record="all")
    result = Result(memory.table(reading))
    if job.settings["plot"]:
        from rnng.studies import plots

        result.figure = plots.memory(result.table, reading.table("token"))
    return result


def _parse(job: Job) -> Result:
    settings, first = job.settings, job.inputs[0]
    is_table = suffix(first) in (*TABLE_ENDINGS, ".json")
    if suffix(first) not in (".mrg", ".psd", ".trees", ".ptb") and (
        is_table or not TREE_START.match(read_text(first, settings["encoding"]))
    ):
        table = parsing.parse(job.parser, job.stimuli())
        return Result(table, lines=list(table["tree"]))
    if settings["shard"]:
        raise InputError("Scores are over a whole treebank: leave out shard.")
    treebank = read_treebank(job.inputs, Reading(**settings["data"], encoding=settings["encoding"]))
    for note in treebank.skipped:
        log.warning("%s", note)
    scores, trees = parsing.score(job.parser, treebank)
    summary = (
        "precision {precision:.2f}  recall {recall:.2f}  F1 {f1:.2f}  perplexity {perplexity:.2f}"
    )
    log.info("%d sentences: %s", len(trees), summary.format(**scores.iloc[0]))
    return Result(scores, lines=trees, notes=scores.iloc[0].to_dict())


def _effects(job: Job) -> Result:
    settings, table = job.settings, job.item_table("input")
    measures = listed(settings["measure"]) or [
        m for m in ("surprisal_bits", "eis_bits") if m in table
    ]
    found = [effects.effects(table, job.design, measure, settings["seed"]) for measure in measures]
    result = Result(pd.concat(found, ignore_index=True))
    if settings["plot"] or "study" in settings:
        result.profile = effects.profile(table, job.design, measures[-1], settings["seed"])
    if settings["plot"]:
        from rnng.studies import plots

        result.figure = plots.regions(result.profile)
    return result


def _reading_times(job: Job) -> Result:
    from rnng.studies import reading_times

    settings, times = job.settings, reading_times.Times(**job.settings["times"])
    if settings["human"] and not settings["items"]:
        raise InputError("human needs items: give the stimuli that those effects are for.")
    if settings["items"] and bool(times.surprisal) != bool(settings["surprisal"]):
        log.warning("The slopes and the items' surprisals come from different models.")
    words = reading_times.read_times(job.only_file("input"), times, job.layout, settings["units"])
    items = job.item_table("items") if settings["items"] else None
    fitted = reading_times.fit(
        words if times.surprisal else reading_times.with_surprisal(job.parser, words)
    )
    if items is None:
        return Result(fitted.table)
    predicted = reading_times.predict(fitted, items, job.design, settings["seed"])
    if settings["human"]:
        names = [str(name) for name in settings["human_columns"]]
        predicted = reading_times.with_human(predicted, job.only_file("human"), names, job.layout)
    table = pd.concat([fitted.table, predicted], ignore_index=True)
    return Result(table[["measure", *predicted.columns.drop("measure")]])


def _generate(job: Job) -> Result:
    table = parsing.generate(job.parser, job.settings["n"], job.settings["prefix"])
    return Result(table, lines=list(table["tree"]))


_TASKS: dict[str, Callable[[Job], Result]] = {
    "surprisal": _surprisal,
    "parse": _parse,
    "memory": _memory,
    "syntaxgym": lambda job: Result(syntaxgym.accuracy(job.parser, job.stimuli())),
    "effects": _effects,
    "reading_times": _reading_times,
    "generate": _generate,
}


def evaluate(settings: Settings) -> None:
    job = Job(settings)
    check_outputs(settings, job.sources)
    deliver(job.run(), settings, lambda: job.provenance)
