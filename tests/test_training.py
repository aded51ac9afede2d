"""train.py from treebank to a model that decodes."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
import torch
import yaml
from conftest import SMALL

import rnng
from rnng.files import DATA
from rnng.text.vocabulary import Words
from rnng.training import checkpoints, material, module

ROOT = Path(__file__).parents[1]


def weights(folder):
    return rnng.load(folder).network.state_dict()


def origin(folder):
    return json.loads(Path(folder, "model.json").read_bytes())["origin"]


@pytest.mark.parametrize(
    ("strategy", "kind"), [("top_down", "subword"), ("left_corner", "word"), ("flat", "subword")]
)
def test_training_learns_the_grammar(train, strategy, kind, device):
    options = [
        f"model.strategy={strategy}",
        f"vocabulary.kind={kind}",
        f"trainer.accelerator={device}",
    ]
    train(
        *SMALL,
        *options,
        "model.embedding=32",
        "model.hidden=48",
        "model.dropout=0.05",
        "optimizer.lr=0.03",
        "optimizer.warmup_steps=2",
        "trainer.max_epochs=12",
        "output=m",
    )
    endings = {path.suffix for path in Path("m").rglob("*.*")}
    assert endings <= {".json", ".safetensors", ".model", ".csv", ".yaml"}
    losses = pd.read_csv("m/logs/version_0/metrics.csv")["dev_loss"].dropna()
    assert origin("m")["dev_loss"] == pytest.approx(losses.min())
    good, bad = "the girl watched a goat.", "girl the goat a watched."
    totals = rnng.surprisal("m", [good, bad]).groupby("sentence_id")["surprisal_bits"].sum()
    true = rnng.surprisal(DATA / "sample" / "sample.pcfg", good, rnng.Exact())[
        "surprisal_bits"
    ].sum()
    assert totals[1] < true + 4 and totals[2] > totals[1] + 10


def test_an_existing_model_is_never_replaced_silently(train, small):
    train(*small, "output=m", "trainer.max_epochs=1")
    before = rnng.load("m").sha256
    assert "overwrite=true" in train.error(*small, "output=m")
    assert "model" in train.error(*small, "output=m", "resume=true", "model.layers=1")
    shutil.copytree("m", "copy", ignore=shutil.ignore_patterns("last.*"))
    assert "already holds" in train.error(*small, "output=copy", "resume=true")
    assert rnng.load("m").sha256 == rnng.load("copy").sha256 == before
    train(*small, "output=m", "trainer.max_epochs=2", "resume=true")
    assert origin("m")["steps"] == 10
    train(*small, "output=m", "trainer.max_steps=2", "overwrite=true")
    assert origin("m")["steps"] == 2 and len(list(Path("m").glob("weights*"))) == 1


@pytest.mark.parametrize(
    ("owner", "name", "call", "workers"),
    [
        (module.Learner, "training_step", 2, 0),
        (module.Learner, "training_step", 13, 0),
        (module.Learner, "training_step", 8, 1),
        (checkpoints.SafeCheckpoints, "save_checkpoint", 1, 0),
        (checkpoints.SafeCheckpoints, "save_checkpoint", 3, 0),
    ],
)
def test_resuming_gives_the_weights_of_an_unbroken_run(train, small, owner, name, call, workers):
    class KilledError(Exception):
        pass

    def dying(*arguments, **options):
        calls.append(1)
        if len(calls) == call:
            raise KilledError
        return original(*arguments, **options)

    calls, original, options = (
        [],
        getattr(owner, name),
        [*small, "trainer.max_epochs=4", f"data.workers={workers}"],
    )
    train(*options, "output=whole")
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KilledError):
        patch.setattr(owner, name, dying)
        train(*options, "output=broken")
    train(*options, "output=broken", "resume=true")
    torch.testing.assert_close(weights("broken"), weights("whole"), rtol=0, atol=0)


def test_resuming_keeps_the_vocabulary_or_is_refused(train, small, monkeypatch):
    options = [*small, "output=m", "vocabulary.kind=word", "data.cache=false"]
    train(*options, "trainer.max_epochs=1")
    original = Words.train
    monkeypatch.setattr(
        Words, "train", lambda counts, least: original(Counter(dict.fromkeys(counts, 9)), least)
    )
    entries = rnng.load("m").vocabulary.entries
    train(*options, "trainer.max_epochs=2", "resume=true")
    assert rnng.load("m").vocabulary.entries == entries and origin("m")["steps"] == 10
    next(Path("m").glob("vocabulary*")).unlink()
    assert "another vocabulary" in train.error(*options, "trainer.max_epochs=3", "resume=true")


def test_two_processes_match_one_and_resume_after_a_kill(train, small):
    # 41 trees in batches of 2 end with a batch that reaches only one process.
    trees = (DATA / "sample" / "sample.trees").read_text().splitlines(keepends=True)
    Path("odd.mrg").write_text("".join(trees[:41]))
    options = [
        *small,
        "data.train=odd.mrg",
        "model.dropout=0",
        "data.batch_size=2",
        "trainer.max_epochs=3",
        "optimizer.lr=0.001",
    ]
    train(*options, "output=one")
    command = [
        sys.executable,
        ROOT / "train.py",
        *options,
        "trainer.devices=2",
        "output=two",
        "resume=true",
    ]
    with subprocess.Popen(command, start_new_session=True) as process:
        while not Path("two/training/last.safetensors").exists():
            assert process.poll() is None
            time.sleep(0.01)
        os.killpg(process.pid, signal.SIGKILL)
    assert origin("two")["steps"] < origin("one")["steps"]
    train(*command[2:])
    torch.testing.assert_close(weights("two"), weights("one"), rtol=0, atol=2e-4)
    assert origin("two")["dev_loss"] == pytest.approx(origin("one")["dev_loss"], abs=1e-4)


def test_a_loss_that_is_not_finite_keeps_the_last_good_model(train, small, monkeypatch):
    def poisoned(self):
        start(self)
        if self.current_epoch == 1:
            self.loss.network.context.bias.data[0] = torch.nan

    start = module.Learner.on_train_epoch_start
    monkeypatch.setattr(module.Learner, "on_train_epoch_start", poisoned)
    assert "not finite" in train.error(*small, "output=m")
    assert origin("m")["steps"] == 5 and all(x.isfinite().all() for x in weights("m").values())


def test_early_stopping_keeps_the_best(train, small):
    Path("dev.mrg").write_text("(NP (NP (NP (N qq))) (NP (N zz)))\n")
    options = [
        *small,
        "output=m",
        "optimizer.patience=2",
        "optimizer.lr=0.1",
        "trainer.max_epochs=60",
    ]
    train(*options)
    losses = list(pd.read_csv("m/logs/version_0/metrics.csv")["dev_loss"].dropna())
    assert len(losses) < 60 and origin("m")["dev_loss"] == pytest.approx(losses[-3])
    train(*options, "resume=true")
    assert "already stopped" in train.log


def test_new_dev_labels_are_counted_and_limits_cover_the_treebank(train, small):
    with Path("dev.mrg").open("a") as file:
        file.write("(NEW (N girl))\n")
    Path("deep.mrg").write_text("(S " * 11 + "(N girl)" + ")" * 11)
    train(
        *small,
        "data.train=['a [1], é=b.mrg',deep.mrg]",
        "output=m",
        "trainer.max_steps=1",
        "trainer.precision=bf16-mixed",
    )
    assert "Skipped 1 dev trees" in train.log and "NEW" in train.log
    assert rnng.load("m").limit == 11


def test_the_cache_follows_the_files(train, small, monkeypatch):
    train(*small, "output=first", "trainer.max_steps=2")
    with monkeypatch.context() as patch:
        patch.setattr(material, "read_treebank", None)
        train(*small, "output=second", "trainer.max_steps=2")
    assert rnng.load("first").sha256 == rnng.load("second").sha256
    Path("a [1], é=b.mrg").write_text(Path("a [1], é=b.mrg").read_text().replace("girl", "lass"))
    train(*small, "output=third", "trainer.max_steps=2")
    assert "lass" in rnng.load("third").lexicon


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("trainer.max_epoch=1", "Unknown option trainer.max_epoch"),
        ("trainer.precision=7", "trainer option"),
        ("model.strategy=bottom_up", "left_corner"),
        ("trainer.accelerator=abacus", "trainer option"),
        ("model.dropout=1", "below 1"),
        ("data.train=missing", "No file found"),
        ("vocabulary.size=3", "distinct characters"),
        ("output=dev.mrg", "is a file"),
    ],
)
def test_faults(train, small, option, cause):
    assert cause in train.error(*small, option)
    assert not Path("runs").exists()


def test_training_sweeps(train, small):
    train("-m", *small, "model.layers=1,3", "trainer.max_steps=1", "output=sweep")
    assert [rnng.load(f"sweep/model.layers-{n}").network.architecture.layers for n in (1, 3)] == [
        1,
        3,
    ]


def test_the_wandb_sweep_file_drives_the_command_offline(small):
    sweep = yaml.safe_load((ROOT / "docs" / "wandb_sweep.yaml").read_bytes())
    values = [
        f"{key}={next(iter(p.get('values', [])), p.get('min'))}"
        for key, p in sweep["parameters"].items()
    ]
    macros = {
        "${env}": [],
        "${interpreter}": [sys.executable],
        "${program}": [ROOT / sweep["program"]],
        "${args_no_hyphens}": values,
    }
    command = [part for word in sweep["command"] for part in macros.get(word, [word])]
    subprocess.run([*command, *small, "trainer.max_epochs=1"], check=True, stdin=subprocess.DEVNULL)
    (record,) = Path("runs").glob("*/wandb/offline-run-*/*.wandb")
    assert sweep["metric"]["name"].encode() in record.read_bytes()


def test_japanese(train, shared):
    train(
        *SMALL,
        f"data.train={shared}/treebanks/formats/keyaki-Sendai_Music.psd",
        "output=m",
        "trainer.max_epochs=2",
    )
    typed, spaced = (
        rnng.surprisal("m", text, level="token")
        for text in ("仙台は音楽の都。", "仙台 は 音楽 の 都 。")
    )
    assert (
        list(typed["tokens"]) == list(spaced["tokens"]) == ["仙台", "は", "音楽", "の", "都", "。"]
    )
    assert list(typed["surprisal_bits"]) == list(spaced["surprisal_bits"])
    assert not typed["unknown"].any()
