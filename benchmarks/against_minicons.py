"""GPT-2 here and through minicons, and the default beam beside both. Models are loaded untimed."""

import importlib.util
import json

import numpy as np

from benchmarks.harness import Bench, say
from benchmarks.workload import held_out

GPT2 = "openai-community/gpt2"
_BATCH_SIZES = (4, 8, 16, 32, 64)


def language_models(bench: Bench) -> None:
    paradigms = sorted(bench.data.glob("stimuli/blimp/*.jsonl"))
    pairs = [json.loads(line) for path in paradigms for line in path.read_bytes().splitlines()[:3]]
    blimp = [pair[side] for pair in pairs for side in ("sentence_good", "sentence_bad")]
    _compare(bench, "running text", held_out(bench)[:128], [f"hf:{GPT2}", "english"])
    _compare(bench, "BLiMP", blimp, [f"hf:{GPT2}"])


def _compare(bench: Bench, name: str, lines: list[str], models: list[str]) -> None:
    path, n_words = bench.write("lines.txt", lines), len(" ".join(lines).split())
    theirs = _minicons(bench, lines) if importlib.util.find_spec("minicons") else None
    for model in models:
        ours = bench.measure("loaded", [[model, path, bench.device]] * (1 + bench.repeats))
        result = f"{ours}: {n_words / ours.warm:.0f} words/s"
        if theirs:
            result += f", {theirs[0] / ours.warm:.2f}× minicons"
        if theirs and model.startswith("hf:"):
            gap = np.median(np.abs(np.loadtxt(bench.scratch / "sums.txt") - theirs[1]))
            result += f", a median of {gap:.2f} bits a sentence apart"
        say(f"{model}, {len(lines)} sentences of {name}", result)


def _minicons(bench: Bench, lines: list[str]) -> tuple[float, np.ndarray]:
    """Its seconds at its best batch size, and each sentence's bits."""

    def calls(some: list[str], sizes: list[int]) -> list[list[object]]:
        path = bench.write(f"{len(some)}.txt", some)
        return [[GPT2, path, bench.device, size] for size in sizes]

    warm_up = calls(lines[:4], [4])
    trial = bench.measure("minicons", warm_up + calls(lines[:64], list(_BATCH_SIZES)))
    best = _BATCH_SIZES[int(np.argmin(trial.seconds[1:]))]
    timing = bench.measure("minicons", warm_up + calls(lines, [best] * bench.repeats))
    say(f"minicons, batch {best}", f"{timing.warm:.2f} s ({timing.gib:.2f} GiB)")
    return timing.warm, np.loadtxt(bench.scratch / "sums.txt")
