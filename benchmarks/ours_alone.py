"""Every other feature on a small and a large input, and how costs grow."""

import rnng
from benchmarks.against_minicons import GPT2
from benchmarks.against_peer import epoch_speed
from benchmarks.harness import Bench, say
from benchmarks.workload import held_out
from rnng.files import File


def features(bench: Bench) -> None:
    stimuli, sentences = bench.data / "stimuli", held_out(bench)
    small, large = (f"input={bench.write(f'{n}.txt', sentences[:n])}" for n in (10, 200))
    sampled = list(rnng.generate("npz", 2000)["sentence"])
    few, many = (f"input={bench.write(f'pcfg{n}.txt', sampled[:n])}" for n in (10, 2000))
    times = (
        f"task=reading_times input={stimuli}/natural_stories/processed_wordinfo.tsv "
        "times.ms=meanItemRT times.position=zone"
    )
    for kind in ("ngram", "pcfg"):
        gum = f"data.train={bench.data}/treebanks/gum/train.mrg.xz"
        say(
            f"model={kind} on GUM",
            bench.measure("train", [[gum, f"model={kind}", f"output={kind}"]]),
        )
    cases = {
        "Beam": ("", small, large),
        "Beam, left-corner": ("model=english-left-corner", small, large),
        "Beam, word-level, 32 × 48": (
            f"model={bench.data}/checkpoints/small_top_down.pt",
            small,
            large,
        ),
        "Beam, bf16": ("precision=bf16", small, large),
        "Beam, with state columns": ("state=true", small, large),
        "Beam, with a reading": ("readings=object:VP<NP", small, large),
        "Parse": ("task=parse", small, large),
        "Particle filter, k=100": ("decoder=particle decoder.k=100", small, large),
        "Resampling, optimal, k=5": (
            "decoder=resampling decoder.k=5 decoder.scheme=optimal",
            small,
            large,
        ),
        "Edit noise, k=100": ("decoder=particle decoder.k=100 noise=edit", small, large),
        "Deletion noise, k=100": ("decoder=particle decoder.k=100 noise=deletion", small, large),
        "LSTM": ("model=english-lstm", small, large),
        "5-gram": ("model=ngram", small, large),
        "Treebank PCFG, beam": ("model=pcfg", small, large),
        "Treebank PCFG, exact": ("model=pcfg decoder=exact", small, large),
        "GPT-2": (f"model=hf:{GPT2}", small, large),
        "PCFG, exact (10, 2,000)": ("model=npz decoder=exact", few, many),
        "PCFG, beam (10, 2,000)": ("model=npz", few, many),
        "Generate (10, 10,000)": ("task=generate", "n=10", "n=10000"),
        "Effects (96, 240)": (
            "task=effects",
            f"input={stimuli}/syntaxgym/npz_obj.json",
            "input=garden_paths",
        ),
    }
    for name, (options, *sizes) in cases.items():
        calls = [
            [f"device={bench.device}", "output=ours.tsv", *options.split(), size] for size in sizes
        ]
        timing = bench.measure("evaluate", [calls[0], *calls])
        say(name, f"{timing.seconds[1]:.2f} s, {timing.seconds[2]:.1f} s ({timing.gib:.2f} GiB)")
    say(
        "SyntaxGym, 34 suites",
        bench.evaluate("task=syntaxgym", f"input={stimuli}/syntaxgym", repeats=0),
    )
    say(
        "BLiMP, 6,700 pairs, k=1",
        bench.evaluate("task=pairs", f"input={stimuli}/blimp", "decoder.k=1", repeats=0),
    )
    say("Reading times, Natural Stories", bench.evaluate(*times.split(), repeats=0))
    for options in (
        "",
        "model.strategy=left_corner",
        "model.strategy=flat",
        "model.embedding=128 model.hidden=384 model.layers=3",
    ):
        data = f"data.train={bench.data}/treebanks/silver/test.trees.xz"
        bench.measure("train", [bench.training(data, "trainer.max_epochs=1", *options.split())])
        say(f"Training {options or 'with the defaults'}", f"{epoch_speed(bench):.0f} sentences/s")


def scale(bench: Bench) -> None:
    sentences = held_out(bench)
    words = [word for word in " ".join(sentences).split() if word.isalpha()]
    filtering = ["decoder=resampling", "decoder.k=5"]
    for n in (10_000, 100_000):
        # Distinct sentences, so that sharing a prefix cannot hide the work.
        lines = [
            " ".join(words[i % 40_000 + j * (1 + i // 40_000)] for j in range(8)) for i in range(n)
        ]
        path = bench.write("many.txt", lines)
        say(
            f"{n:,} sentences of 8 words, one particle",
            bench.evaluate(f"input={path}", "decoder=particle", "decoder.k=1", repeats=0),
        )
    for runs in (1000, 10_000):
        path = bench.write("four.txt", sentences[:4])
        say(
            f"{runs:,} runs of 4 sentences, resampling",
            bench.evaluate(f"input={path}", *filtering, f"runs={runs}", repeats=0),
        )
    for length in (90, 900):
        path = bench.write("long.txt", [" ".join(words[:length])])
        say(f"One sentence of {length} words, beam", bench.evaluate(f"input={path}", repeats=0))
        say("The same, resampling", bench.evaluate(f"input={path}", *filtering, repeats=0))
        path = bench.write("list.txt", ["I saw " + " , ".join(words[: length // 2])])
        say("A list as long, resampling", bench.evaluate(f"input={path}", *filtering, repeats=0))
    silver = bench.data / "treebanks/silver"
    trees = [
        line
        for path in sorted(silver.glob("train-*"))
        for line in File.read(path).text().splitlines()
    ]
    for n in (175_000, 1_750_000):
        path = bench.write("large.mrg", (trees * 3)[:n])
        options = [
            f"data.train={path}",
            "experiment=english",
            "data.cache=false",
            "trainer.max_steps=2",
            "trainer.limit_val_batches=0",
        ]
        say(
            f"{n:,} trees in one file, through two steps of 1,024",
            bench.measure("train", [bench.training(*options)]),
        )
