"""The same commands here and in a checkout of an earlier release."""

from dataclasses import replace

import pandas as pd

from benchmarks.harness import Bench, say
from benchmarks.workload import AS_GIVEN, Workload, held_out

_SIDES = ("here", "release")


def resampling(bench: Bench) -> None:
    options = [f"model={Workload(bench).model}", *AS_GIVEN, "decoder=resampling", "decoder.k=5"]
    for n_sentences in (60, 300):
        path = bench.write("text.txt", held_out(bench)[:n_sentences])
        name = f"Resampling filter, 10 runs of {n_sentences} sentences"
        _side_by_side(bench, name, [*options, "runs=10", f"input={path}"], ".tsv", bench.repeats)
        if bench.release:
            here, release = (pd.read_csv(bench.scratch / f"{x}.tsv", sep="\t") for x in _SIDES)
            gaps = (here["surprisal_bits"] - release["surprisal_bits"]).abs()
            apart, is_known = gaps > 1e-3, ~release["unknown"]
            counts = f"{apart.sum()} of {len(gaps)}, of which {(apart & is_known).sum()} are known"
            say("Words that are over 0.001 bits apart", counts)


def study(bench: Bench) -> None:
    _side_by_side(bench, "The study", ["experiment=garden_paths"], "", repeats=0)


def _side_by_side(bench: Bench, name: str, options: list[str], ending: str, repeats: int) -> None:
    """Each side's output is named after it."""
    seconds = []
    for side, root in zip(_SIDES, filter(None, (bench.root, bench.release)), strict=False):
        call = [*options, f"device={bench.device}", f"output={side}{ending}"]
        timing = replace(bench, root=root).measure("evaluate", [call] * (1 + repeats))
        say(f"{name}, {side}", timing)
        seconds.append(timing.warm)
    if bench.release:
        say(name, f"{seconds[1] / seconds[0]:.2f}×")
