"""Every feature on a small and a large input, as a command and as a Python call."""

from collections.abc import Sequence

import rnng
from benchmarks.against_minicons import GPT2
from benchmarks.against_peer import epoch_speed
from benchmarks.harness import Bench, say
from benchmarks.workload import held_out

_FILTER = "decoder=particle decoder.k=100"
# A feature's options for evaluate.py, and the same in Python, where X stands for the input.
_ON_TEXT = {
    "Beam": ("", "surprisal('english', X)"),
    "Beam, left-corner": ("model=english-left-corner", "surprisal('english-left-corner', X)"),
    "Beam, bf16": ("precision=bf16", "surprisal('english', X, precision='bf16')"),
    "Beam, state columns": ("state=true", "surprisal('english', X, state=True)"),
    "Beam, a reading": ("readings=object:VP<NP", "surprisal('english', X, readings='o:VP<NP')"),
    "Parse": ("task=parse", "parse('english', X)"),
    "Memory": ("task=memory", "memory('english', X)"),
    "Particle filter, k=100": (_FILTER, "surprisal('english', X, ParticleFilter(100))"),
    "Resampling, optimal, k=5": (
        "decoder=resampling decoder.k=5 decoder.scheme=optimal",
        "surprisal('english', X, ParticleFilter(5, 100, 'optimal'))",
    ),
    "Edit noise, k=100": (
        f"{_FILTER} noise=edit",
        "surprisal('english', X, ParticleFilter(100), noise=EditNoise())",
    ),
    "Deletion noise, k=100": (
        f"{_FILTER} noise=deletion",
        "surprisal('english', X, ParticleFilter(100), noise=DeletionNoise())",
    ),
    "LSTM": ("model=english-lstm", "surprisal('english-lstm', X)"),
    "5-gram": ("model=ngram", "surprisal('ngram', X)"),
    "Treebank PCFG, beam": ("model=pcfg", "surprisal('pcfg', X)"),
    "Treebank PCFG, exact": ("model=pcfg decoder=exact", "surprisal('pcfg', X, Exact())"),
    "GPT-2": (f"model=hf:{GPT2}", f"surprisal('hf:{GPT2}', X)"),
}


def features(bench: Bench) -> None:
    _count_models(bench)
    sentences, stimuli = held_out(bench), bench.data / "stimuli"
    texts = [bench.write(f"{n}.txt", sentences[:n]) for n in (10, 100)]
    for name, (options, code) in _ON_TEXT.items():
        _both_ways(bench, name, options, code, texts)
    sampled = list(rnng.generate("npz", 2000)["sentence"])
    toys = [bench.write(f"toy{n}.txt", sampled[:n]) for n in (10, 2000)]
    suites = [stimuli / "syntaxgym/npz_obj.json", "garden_paths"]
    for case in (
        ("Toy PCFG, exact", "model=npz decoder=exact", "surprisal('npz', X, Exact())", toys),
        ("Generate", "task=generate", "generate('english', X)", [10, 10_000], "n"),
        ("Effects", "task=effects", "effects(X, 'english')", suites),
    ):
        _both_ways(bench, *case)


def datasets(bench: Bench) -> None:
    stimuli = bench.data / "stimuli"
    stories = f"input={stimuli}/natural_stories/processed_wordinfo.tsv"
    for name, options in {
        "SyntaxGym, 34 suites": f"task=syntaxgym input={stimuli}/syntaxgym",
        "BLiMP, 6,700 pairs, k=1": f"task=pairs input={stimuli}/blimp decoder.k=1",
        "Natural Stories": f"task=reading_times {stories} times.ms=meanItemRT times.position=zone",
    }.items():
        say(name, bench.evaluate(*options.split(), repeats=0))


def shapes(bench: Bench) -> None:
    data = f"data.train={bench.data}/treebanks/silver/test.trees.xz"
    for options in (
        "",
        "model.strategy=left_corner",
        "model.strategy=flat",
        "model.embedding=128 model.hidden=384 model.layers=3",
    ):
        bench.measure("train", [bench.training(data, "trainer.max_epochs=1", *options.split())])
        say(f"Training {options or 'with the defaults'}", f"{epoch_speed(bench):.0f} sentences/s")


def _count_models(bench: Bench) -> None:
    gum = f"data.train={bench.data}/treebanks/gum/train.mrg.xz"
    for kind in ("ngram", "pcfg"):
        timing = bench.measure("train", [[gum, f"model={kind}", f"output={kind}"]])
        say(f"Counting model={kind} on GUM", timing)


def _both_ways(
    bench: Bench, name: str, options: str, code: str, inputs: Sequence[object], key: str = "input"
) -> None:
    """A command is a whole process. The Python calls share one, after a call that warms it up."""
    commands = [bench.evaluate(*options.split(), f"{key}={x}", repeats=0) for x in inputs]
    values = [x if isinstance(x, int) else str(x) for x in (inputs[0], *inputs)]
    on_device = f"{code.removesuffix(')')}, device='{bench.device}')"
    python = bench.measure("python", [[f"X = {x!r}; {on_device}"] for x in values])
    seconds = [*(t.start_up + t.warm for t in commands), *python.seconds[1:]]
    say(name, "command {:.1f} s, {:.1f} s; Python {:.2f} s, {:.2f} s".format(*seconds))
