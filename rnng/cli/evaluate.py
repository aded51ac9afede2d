"""`evaluate.py`: one task, a sweep of it, or the study."""

from argparse import Namespace
from itertools import chain
from typing import Any

from rnng.cli import cells, launching, output
from rnng.cli.calls import INPUT, Calls, is_of_decoder, signature_of
from rnng.cli.sweep import Sweep
from rnng.configuration.composing import Composer, Settings
from rnng.configuration.overrides import Overrides
from rnng.errors import InputError
from rnng.scoring.frames import stacked
from rnng.tasks.task import Result


def run(flags: Namespace, overrides: Overrides) -> None:
    composer = Composer("evaluate", signature_of, flags.config_name, flags.config_dir)
    if not flags.cfg and _is_study(composer, flags, overrides):
        from rnng.cli.study import run_study

        run_study(composer, overrides)
        return
    calls = Calls()
    adjust = list if flags.cfg else calls.sparing_baselines
    settings, swept = cells.compose_cells(composer, flags, overrides, adjust)
    if flags.cfg:
        cells.show(settings[0], flags.cfg)
    elif swept is None and not launching.has_launcher(settings[0]):
        _run_once(settings[0])
    else:
        _run_sweep(composer, settings, swept or [], calls)


def _is_study(composer: Composer, flags: Namespace, overrides: Overrides) -> bool:
    chosen = {key: text for key, text in overrides.items() if key == "experiment"}
    is_one_file = (chosen or flags.config_name) and "," not in chosen.get("experiment", "")
    return bool(is_one_file) and "study" in composer.base(chosen).values


def _run_once(settings: Settings) -> None:
    call = Calls().prepare(settings)
    output.check(settings, call)
    result = call.run()
    origin = {"settings": settings.recorded()} | result.provenance
    output.deliver(result, result.trees, settings, origin, call.outputs)


def _label(settings: Settings, keys: list[str]) -> dict[str, Any]:
    """A cell that was spared the decoder's options has nothing in their columns."""
    is_spared = not any(is_of_decoder(text.partition("=")[0]) for text in settings.overrides)
    label = cells.label(settings, keys)
    return label | dict.fromkeys(filter(is_of_decoder, keys) if is_spared else ())


def _run_sweep(
    composer: Composer, settings: list[Settings], swept: list[str], calls: Calls
) -> None:
    labels = [_label(each, [key for key in swept if key != "shard"]) for each in settings]
    sweep = Sweep(composer, settings, [_label(each, swept) for each in settings], calls)
    for each, call in zip(settings, sweep.calls, strict=True):
        if call.outputs:
            raise InputError("A sweep writes one table: leave out plot and analyses, or -m.")
        output.check(each, call)
    first = output.path_of(settings[0])
    results = sweep.run(first and first.with_name(f"{first.name}.cells"))
    if (joint := sweep.calls[0].task.joint) and len({call.task for call in sweep.calls}) == 1:
        results = joint(results)
    # A name such as out_${seed}.tsv parts the cells among several files.
    for path in dict.fromkeys(map(output.path_of, settings)):
        some = [i for i, each in enumerate(settings) if output.path_of(each) == path]
        own: list[Result] = [results[i] for i in some]
        table = stacked([labels[i] for i in some], own)
        # Parses of the same sentences by several readers need the table's columns to be told apart.
        is_one_reader = all(labels[i] == labels[some[0]] for i in some)
        as_trees = all(r.trees for r in own) and (is_one_reader or INPUT not in settings[0].values)
        trees = list(chain.from_iterable(r.trees for r in own)) if as_trees else None
        origin = {
            "cells": [{"settings": settings[i].recorded()} | results[i].provenance for i in some]
        }
        output.deliver(table, trees, settings[some[0]], origin, [])
