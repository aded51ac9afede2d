"""The same work on both sides: decoding, training and preprocessing."""

import re
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
from rnng.studies.syntaxgym import NOT_IN_HU_2020

import rnng
from benchmarks.harness import ROOT, Bench, say
from rnng.models.network.model import RNNG
from rnng.models.network.waves.corpus import Corpus
from rnng.models.network.waves.loss import TreeLoss
from rnng.models.network.waves.schedule import Scheduler
from rnng.treebanks.treebank import read_treebank


def decoding(bench: Bench) -> None:
    suites, checkpoint = (
        bench.data / "stimuli/syntaxgym",
        bench.data / "checkpoints/english_top_down.pt",
    )
    tokenizer = rnng.load(checkpoint).tokenizer

    def tokenised(name: str, source: list[Path]) -> tuple[Path, list[str]]:
        rows = rnng.read_stimuli(source).rows
        lines = [" ".join(t.text for t in tokenizer(row.text, split=False)[0]) for row in rows]
        return bench.write(name, lines), lines

    npz = [suites / "npz_ambig.json"]
    published = [path for path in sorted(suites.glob("*.json")) if path.stem not in NOT_IN_HU_2020]
    path, lines = tokenised("beam.txt", published if bench.on_gpu else npz)
    common = [f"model={checkpoint}", "tokenize=false", "split=false"]
    beam = bench.evaluate(*common, f"input={path}", "decoder.k=10", "decoder.action_beam=100")
    ours = pd.read_csv(bench.scratch / "ours.tsv", sep="\t")["surprisal_bits"]
    say(f"Beam, {len(lines)} sentences, evaluate.py", beam)
    say(
        "The same through the Python API",
        bench.measure("api", [[checkpoint, path, bench.device]] * (1 + bench.repeats)),
    )
    items, item_lines = tokenised("filter.txt", [suites / "mvrr.json"] * bench.on_gpu + npz)
    runs = 1000 if bench.on_gpu else 100
    resampling = bench.evaluate(
        *common, f"input={items}", "decoder=resampling", "decoder.k=5", f"runs={runs}"
    )
    say(f"Resampling filter, {runs} runs of {len(item_lines)} sentences", resampling)
    if not bench.peer:
        return

    def call(sentences: Path, batch: int) -> list[object]:
        options = (
            f"--beam_size 100 --word_beam_size 10 --shift_size 1 --batch_size {batch} "
            "--block_size 1000"
        )
        options += f" --batch_token_size 100000 --device {bench.device} --lm_output_file peer.tsv"
        return [
            f"{bench.peer}/beam_search.py",
            "--model_file",
            checkpoint,
            "--test_file",
            sentences,
            *options.split(),
        ]

    few = bench.write("few.txt", lines[::8] if bench.on_gpu else lines[:4])
    sizes = [50, 100, 200] if bench.on_gpu else [1, 2, 4]
    trial = bench.measure("peer", [call(few, size) for size in [sizes[0], *sizes]])
    best = sizes[int(np.argmin(trial.seconds[1:]))]
    peer = bench.measure("peer", [call(few, best)] + [call(path, best)] * bench.repeats)
    rows = [line.split("\t") for line in (bench.scratch / "peer.tsv").read_text().splitlines()]
    gap = np.median(
        np.abs(np.array([float(row[4]) for row in rows if len(row) > 4]) / np.log(2) - ours)
    )
    if gap > 0.01:
        sys.exit(f"The two beams differ by a median of {gap} bits.")
    say(
        f"rnng-pytorch's beam, batch {best}",
        f"{peer.warm:.1f} s ({peer.gib:.2f} GiB), median difference {gap:.4f} bits",
    )
    say(
        "Beam, ratio",
        f"{peer.warm / beam.warm:.0f}× ({peer.warm / beam.seconds[0]:.0f}× on the first call)",
    )
    if not bench.on_gpu:
        say("Resampling filter against that beam, ratio", f"{peer.warm / resampling.warm:.0f}×")


def _preprocess(bench: Bench, train: Path, dev: Path, options: str) -> list[object]:
    files = ["--trainfile", train, "--valfile", dev, "--testfile", dev, "--outputfile", "peer"]
    return [f"{bench.peer}/preprocess.py", *files, *options.split()]


def training(bench: Bench) -> None:
    train, dev = (
        bench.write(f"{part}.mrg", list(read_treebank(bench.data / f"treebanks/gum/{part}.mrg.xz")))
        for part in ("train", "dev")
    )
    batch, speeds = 512 if bench.on_gpu else 128, {}
    for precision in ("32-true", "bf16-mixed"):
        options = [
            f"data.train={train}",
            f"data.dev={dev}",
            f"data.batch_size={batch}",
            "vocabulary.kind=word",
        ]
        options += [
            "model.dropout=0.3",
            f"trainer.max_epochs={bench.repeats + bench.on_gpu}",
            f"trainer.precision={precision}",
        ]
        timing = bench.measure("train", [bench.training(*options)])
        speeds[precision] = epoch_speed(bench)
        say(
            f"Training on GUM, batch {batch}, {precision}",
            f"{speeds[precision]:.0f} sentences/s; whole call {timing}",
        )
    if not bench.peer:
        return
    bench.measure(
        "peer", [_preprocess(bench, train, dev, "--vocabminfreq 2 --unkmethod berkeleyrule")]
    )
    flags = (
        f"--fixed_stack --batch_size {batch} --num_epochs {bench.repeats + bench.on_gpu} "
        f"--device {bench.device}"
    )
    flags += " --train_file peer-train.json --val_file peer-val.json --save_path peer.pt"
    flags += " --batch_token_size 1000000 --batch_action_size 1000000"
    peer = bench.measure("peer", [[f"{bench.peer}/train.py", *flags.split()]])
    speed = median(map(float, re.findall(r"Batch: (?:\d+)/\d+.*Throughput: ([\d.]+)", peer.log)))
    # Its weights must give its own dev perplexity in our waves.
    model = rnng.load(bench.scratch / "peer.pt")
    assert isinstance(model, RNNG)
    corpus = Corpus.of(read_treebank(dev), model.vocabulary, model.labels)
    ours = (
        TreeLoss(model.network)(
            Scheduler.of(model.network)(*corpus.derive(corpus.usable, model.strategy))
        )
        .pieces.mean()
        .exp()
        .item()
    )
    theirs = [float(x) for x in re.findall(r"(?m)^(?!.*Batch).*Word ?PPL: ([\d.]+)", peer.log)]
    if not any(abs(ours / value - 1) < 0.002 for value in theirs):
        sys.exit(f"Word perplexity {ours} is not among the peer's {theirs}.")
    checked = f"{len(model.vocabulary.entries):,} words; word perplexity {ours:.1f} on both sides"
    say("rnng-pytorch's training", f"{speed:.0f} sentences/s ({peer.gib:.2f} GiB; {checked})")
    say(
        "Training, ratio",
        ", ".join(f"{value / speed:.1f}× in {name}" for name, value in speeds.items()),
    )


def epoch_speed(bench: Bench) -> float:
    """The median over the latest run's epochs, in sentences a second."""
    latest = max(
        (bench.scratch / "model").glob("logs/*/metrics.csv"), key=lambda path: path.stat().st_mtime
    )
    return float(pd.read_csv(latest).groupby("epoch")["sentences_per_second"].last().median())


def preparation(bench: Bench) -> None:
    silver = bench.data / "treebanks/silver"
    train = bench.write("silver.mrg", list(read_treebank(silver / "train-00.trees.xz")))
    dev = bench.write("silver-dev.mrg", list(read_treebank(silver / "dev.trees.xz"))[:100])
    step = bench.training(
        f"data.train={train}",
        f"data.dev={dev}",
        "vocabulary.size=8192",
        "trainer.max_steps=1",
        "trainer.limit_val_batches=0",
    )
    uncached, cached = (
        [call] * (1 + bench.repeats) for call in ([*step, "data.cache=false"], step)
    )
    fresh = bench.measure("first_step", uncached)
    say("A million tokens, from the file to the first training step", fresh)
    say("The same from the cache", bench.measure("first_step", cached))
    say("The same uncached, with that step and saving the model", bench.measure("train", uncached))
    if bench.peer:
        call = _preprocess(bench, train, dev, "--vocabsize 8192 --unkmethod subword")
        seconds = median(bench.measure("peer", [call]).warm for _ in range(bench.repeats))
        say("rnng-pytorch's preprocessing", f"{seconds:.1f} s, ratio {seconds / fresh.warm:.1f}×")


def start_up(bench: Bench) -> None:
    def whole_process(*arguments: object) -> float:
        times = []
        for _ in range(2 + 2 * bench.repeats):
            started = time.perf_counter()
            subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
            times.append(time.perf_counter() - started)
        return median(times[1:])

    path = bench.write("one.txt", ["While the girl painted the fence fell over."])
    ours = whole_process(ROOT / "evaluate.py", f"input={path}", f"device={bench.device}")
    bare = whole_process("-c", "import torch")
    say(
        "evaluate.py on one sentence, whole process",
        f"{ours:.2f} s, {ours / bare:.1f} × `import torch` ({bare:.2f} s)",
    )
