"""The same work on both sides: decoding, training and preprocessing."""

import re
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

import rnng
from benchmarks.harness import ROOT, Bench, Timing, say
from benchmarks.workload import AS_GIVEN, Workload, held_out
from rnng.models.network.model import RNNG
from rnng.models.network.waves.corpus import Corpus
from rnng.models.network.waves.loss import TreeLoss
from rnng.models.network.waves.schedule import Scheduler
from rnng.treebanks.files import read_treebank


def decoding(bench: Bench) -> None:
    say("Beam", beam(bench))
    say("Resampling filter", resampling(bench))


def running_text(bench: Bench) -> None:
    """The peer reads a sentence at a time, so its rate on 60 stands for that on 300 too."""
    few, many = (held_out(bench)[:n] for n in (60, 300))
    ours, peer = _both_beams(bench, few)
    say("Beam on running text", _compared(ours, peer))
    path = bench.write("many.txt", many)
    ours = bench.evaluate(f"model={Workload(bench).model}", *AS_GIVEN, f"input={path}", repeats=1)
    scale = len(" ".join(many).split()) / len(" ".join(few).split())
    say(f"{len(many)} sentences", _compared(ours, peer and peer * scale))


def beam(bench: Bench) -> str:
    return _compared(*_both_beams(bench, Workload(bench).beam_sentences()))


def _compared(ours: Timing, peer: float | None) -> str:
    result = f"{ours.warm:.2f} s, {ours.gib:.2f} GiB, with {ours.backend}"
    if peer is None:
        return result
    ratios = f"{peer / ours.warm:.0f}×, and {peer / ours.seconds[0]:.0f}× on a first call"
    return f"{result}; peer {peer:.1f} s: {ratios}"


def _both_beams(bench: Bench, lines: list[str]) -> tuple[Timing, float | None]:
    work = Workload(bench)
    path = bench.write("beam.txt", lines)
    ours = bench.evaluate(
        f"model={work.model}", *AS_GIVEN, f"input={path}", "decoder.action_beam=100"
    )
    say(f"Beam, {len(lines)} sentences of {len(' '.join(lines).split())} tokens, evaluate.py", ours)
    if not bench.toy:
        code = f"surprisal({str(work.model)!r}, {path.name!r}, device={bench.device!r})"
        say("The same through Python", bench.measure("python", [[code]] * (1 + bench.repeats)))
    has_peer = bench.peer and work.is_public  # it needs the weights in its own format
    return ours, _peer_beam(bench, work, lines, path).warm if has_peer else None


def _peer_beam(bench: Bench, work: Workload, lines: list[str], path: Path) -> Timing:
    """One call, at its best batch size. Its surprisals must be those that we have just written."""

    def call(sentences: Path, batch: int) -> list[object]:
        options = (
            f"--beam_size 100 --word_beam_size 10 --shift_size 1 --batch_size {batch} --block_size "
            f"1000 --batch_token_size 100000 --device {bench.device} --lm_output_file peer.tsv"
        )
        files = ["--model_file", work.model, "--test_file", sentences]
        return [f"{bench.peer}/beam_search.py", *files, *options.split()]

    few = bench.write("few.txt", lines[::8] if bench.gpu_sized else lines[:4])
    sizes = [50, 100, 200] if bench.gpu_sized else [1, 2, 4]
    trial = bench.measure("peer", [call(few, size) for size in [sizes[0], *sizes]])
    best = sizes[int(np.argmin(trial.seconds[1:]))]
    peer = bench.measure("peer", [call(few, best), call(path, best)])
    ours = pd.read_csv(bench.scratch / "ours.tsv", sep="\t")["surprisal_bits"]
    rows = [line.split("\t") for line in (bench.scratch / "peer.tsv").read_text().splitlines()]
    theirs = np.array([float(row[4]) for row in rows if len(row) > 4]) / np.log(2)
    if (gap := np.median(np.abs(theirs - ours))) > 0.01:
        sys.exit(f"The two beams differ by a median of {gap} bits.")
    say(
        f"rnng-pytorch's beam, batch {best}",
        f"{peer.warm:.1f} s ({peer.gib:.2f} GiB), median difference {gap:.4f} bits",
    )
    return peer


def resampling(bench: Bench) -> str:
    work = Workload(bench)
    lines = work.filter_sentences()
    options = [f"model={work.model}", *AS_GIVEN, f"input={bench.write('filter.txt', lines)}"]
    options += ["decoder=resampling", "decoder.k=5", f"runs={work.runs}"]
    timing = bench.evaluate(*options, *["memory_gib=6"] * bench.gpu_sized)
    say(f"Resampling filter, {work.runs} runs of {len(lines)} sentences", timing)
    return f"{timing.warm:.2f} s, {timing.gib:.2f} GiB, with {timing.backend}"


def epoch(bench: Bench) -> str:
    path, n_trees = Workload(bench).large_treebank()
    options = [
        f"data.train={path}",
        "experiment=english",
        f"trainer.max_epochs={1 + bench.repeats}",
    ]
    timing = bench.measure("train", [bench.training(*options)])
    return f"{n_trees / epoch_speed(bench):.1f} s, {timing.gib:.2f} GiB, with {timing.backend}"


def _preprocess(bench: Bench, train: Path, dev: Path, options: str) -> list[object]:
    files = ["--trainfile", train, "--valfile", dev, "--testfile", dev, "--outputfile", "peer"]
    return [f"{bench.peer}/preprocess.py", *files, *options.split()]


def training(bench: Bench) -> str:
    work = Workload(bench)
    (train, dev), epochs = work.treebank(), bench.repeats + bench.gpu_sized
    options = [f"data.train={train}", f"data.dev={dev}", f"data.batch_size={work.batch_size}"]
    options += ["vocabulary.kind=word", "model.dropout=0.3", f"trainer.max_epochs={epochs}"]
    options += ["model.embedding=256", "model.hidden=256", "model.layers=2"]
    speeds, results = {}, []
    for precision in ("32-true", "bf16-mixed"):
        timing = bench.measure(
            "train", [bench.training(*options, f"trainer.precision={precision}")]
        )
        speeds[precision] = epoch_speed(bench)
        results.append(f"{precision}: {speeds[precision]:.0f} sentences/s, {timing.gib:.2f} GiB")
        say(f"Training, batch {work.batch_size}", f"{results[-1]}; whole call {timing}")
    results[-1] += f", with {timing.backend}"
    if bench.peer:
        speed, gib = _peer_training(bench, train, dev, work.batch_size, epochs)
        ratios = " and ".join(f"{ours / speed:.1f}×" for ours in speeds.values())
        results.append(f"peer: {speed:.0f} sentences/s, {gib:.2f} GiB: {ratios}")
    return "; ".join(results)


def _peer_training(
    bench: Bench, train: Path, dev: Path, batch: int, epochs: int
) -> tuple[float, float]:
    """Its sentences a second and its memory."""
    bench.measure(
        "peer", [_preprocess(bench, train, dev, "--vocabminfreq 2 --unkmethod berkeleyrule")]
    )
    flags = f"--fixed_stack --batch_size {batch} --num_epochs {epochs} --device {bench.device}"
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
    say("rnng-pytorch's training", checked)
    return speed, peer.gib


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
