"""The same commands here and in a checkout of an earlier release."""

from dataclasses import replace

import pandas as pd

from benchmarks.harness import Bench, say
from benchmarks.workload import AS_GIVEN, Workload, held_out


def _sides(bench: Bench) -> list[Bench]:
    return [bench, *([replace(bench, root=bench.release)] if bench.release else [])]


def resampling(bench: Bench) -> None:
    options = [f"model={Workload(bench).model}", *AS_GIVEN, "decoder=resampling", "decoder.k=5"]
    for n_sentences in (60, 300):
        path = bench.write("text.txt", held_out(bench)[:n_sentences])
        name, seconds, values = f"Resampling filter, 10 runs of {n_sentences} sentences", [], []
        for side in _sides(bench):
            timing = side.evaluate(*options, "runs=10", f"input={path}")
            say(f"{name}, {'here' if side is bench else 'the release'}", timing)
            seconds.append(timing.warm)
            values.append(pd.read_csv(bench.scratch / "ours.tsv", sep="\t")["surprisal_bits"])
        if bench.release:
            gaps = (values[0] - values[1]).abs()
            n_apart = f"{(gaps > 1e-3).sum()} of {len(gaps)} words are over 0.001 bits apart"
            say(name, f"{seconds[1] / seconds[0]:.2f}×; {n_apart}")


def study(bench: Bench) -> None:
    seconds = []
    for n, side in enumerate(_sides(bench)):
        call = ["experiment=garden_paths", f"device={bench.device}", f"output=study_{n}"]
        timing = side.measure("evaluate", [call])
        say(f"The study, {'here' if side is bench else 'the release'}", timing)
        seconds.append(timing.warm)
    if bench.release:
        say("The study", f"{seconds[1] / seconds[0]:.2f}×")
