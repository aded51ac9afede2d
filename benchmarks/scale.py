"""What ten times the size costs."""

from benchmarks.harness import Bench, say
from benchmarks.workload import held_out
from rnng.files import File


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
