"""evaluate.py: its options and its faults."""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import rnng

ROOT = Path(__file__).parents[1]


def test_command_and_api_agree_and_leave_only_what_was_asked(evaluate, english):
    options = ["input=demo", "decoder=resampling", "decoder.k=2", "decoder.m=9", "runs=3", "seed=5"]
    assert evaluate(*options, "output=new/out.tsv") == ""
    assert sorted(map(str, Path().rglob("*"))) == [
        "new",
        "new/out.tsv",
        "new/out.tsv.settings.json",
    ]
    wanted = rnng.surprisal(
        english, rnng.read_stimuli("demo"), rnng.ParticleFilter(2, 9), runs=3, seed=5
    )
    found = pd.read_csv("new/out.tsv", sep="\t")
    assert list(found) == [
        "sentence_id",
        "word_id",
        "word",
        "tokens",
        "unknown",
        "surprisal_bits",
        "surprisal_sd",
    ]
    pd.testing.assert_frame_equal(wanted, found, check_dtype=False)
    beside = json.loads(Path("new/out.tsv.settings.json").read_bytes())
    assert (beside["settings"]["seed"], beside["model_sha256"]) == (5, english.sha256)
    runs = evaluate.table(*options, "per_run=true").groupby(["sentence_id", "word_id"])[
        "surprisal_bits"
    ]
    assert list(runs.mean()) == pytest.approx(list(found["surprisal_bits"]))
    assert list(runs.std()) == pytest.approx(list(found["surprisal_sd"]), abs=1e-5)


def test_shards_add_up(evaluate):
    options = ["input=demo", "decoder=particle", "runs=2"]
    shards = pd.concat(
        [evaluate.table(*options, f"shard={i}/3") for i in (1, 2, 3)], ignore_index=True
    )
    pd.testing.assert_frame_equal(shards, evaluate.table(*options), atol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "input=FILE"),
        ("input=missing.txt", "No file found at missing.txt"),
        ("input=demo decoder.k=0", "at least 1"),
        ("input=demo decoder.k=2.5", "whole number"),
        ("input=demo decoder.k=1,2", "add -m"),
        ("input=demo k=3", "did you mean decoder.k"),
        ("input=demo modle=x", "did you mean model"),
        ("input=demo decoder.m=5", "decoder=beam takes"),
        ("input=demo decoder=resampling decoder.k=9 decoder.m=5", "m >= k"),
        ("input=demo decoder=greedy", "choose one of beam"),
        ("input=demo decoder=particle decoder.scheme=x", "multinomial"),
        ("input=demo decoder=exact", "needs a PCFG"),
        ("input=demo noise=edit", "decoder=particle"),
        ("input=demo runs=0", "runs=0"),
        ("input=demo end=maybe", "true or false"),
        ("input=demo model=nowhere", "No model at"),
        ("input=demo model=.", "has no model.json"),
        ("input=demo device=cuda:99", "no such GPU"),
        ("input=demo shard=9/2", "i/n"),
        ("input=demo plot=a.png", "no effect"),
        ("input=demo output=.", "is a folder"),
        ("input=demo memory_gib=0.0001", "raise memory_gib"),
        ("input=demo task=syntaxgym", "needs SyntaxGym"),
        ("input=demo task=effects", "critical"),
        ("input=demo experiment=english", "has no effect on task=surprisal"),
        ("input=demo output=new/", "is a folder"),
        ("input=garden_paths task=effects units=nats", "always in bits"),
        ("input=demo region=2", "regions="),
        ("input=demo decoder.name=particle", "decoder=particle"),
        ("--input demo", "name=value"),
        ("input=demo memory_gib=inf", "finite number"),
        ("input=demo device=auto:0", "give auto, cpu, cuda"),
        ("input=demo decoder.k=10000000", "raise memory_gib or lower k"),
        ("task=generate memory_gib=0.00001", "raise memory_gib"),
        ("task=generate decoder=particle", "decoder has no effect on task=generate"),
        ("task=generate runs=5", "runs has no effect on task=generate"),
        ("input=demo seed=${nothing}", "nothing"),
        ("input=demo model=[a,b]", "one value"),
    ],
)
def test_faults_get_one_line(evaluate, arguments, cause):
    assert cause in evaluate.error(*arguments.split())


@pytest.mark.parametrize(
    ("grammar", "cause"),
    [
        ("S -> 'a' [0.5]", "do not sum to 1"),
        ("S -> a [1.0]", "put it in quotes"),
        ("S -> S 'a' [1.0]", "never reaches a word"),
        ("S -> 'a' [0.5] | [0.5]", "empty"),
        ("", "no rules"),
        ("A -> 'often' [0.5] | '' [0.5]", "empty"),
        ("%start TOP\nS -> 'a' [1.0]", "start symbol TOP has no rule"),
        ("N -> 'a' [1.0]\nS -> N N [1.0]", "start symbol is N"),
    ],
)
def test_faulty_grammars(evaluate, grammar, cause):
    Path("g.pcfg").write_text(grammar)
    assert cause in evaluate.error("input=demo", "model=g.pcfg")


def test_word_level_models_count_unknown_words(evaluate, shared):
    Path("in.txt").write_text("A qx7z <pad> was here.\n")
    table = evaluate.table("input=in.txt", f"model={shared}/checkpoints/small_top_down.pt")
    assert list(table["unknown"]) == [False, True, True, False, False]
    assert "2 of 5 words are unknown" in evaluate.log


def test_help_decoding_and_counting_import_little(tmp_path):
    script = (
        "import sys\nfrom rnng.cli.main import evaluate, train\n"
        "sys.argv = ['x', '--help']; evaluate(); assert 'torch' not in sys.modules\n"
        "sys.argv = ['x', 'input=demo', 'decoder.k=1']; evaluate()\n"
        f"sys.argv = ['x', 'model=ngram', r'output={tmp_path}']; train()\n"
        "assert not {'pytorch_lightning', 'wandb', 'matplotlib', 'nltk'} & set(sys.modules)"
    )
    printed = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, check=True, capture_output=True
    ).stdout
    assert b"action_beam" in printed and b"surprisal_bits" in printed


def test_generating_in_little_memory_gives_the_same_sentences(evaluate):
    options = ["task=generate", "n=60", "model=npz"]
    assert evaluate(*options, "memory_gib=0.00002") == evaluate(*options)


def test_a_beam_is_one_reader(evaluate):
    table = evaluate.table("input=demo", "decoder.k=1", "runs=100", "per_run=true")
    assert set(table["run"]) == {1} and len(table) == len(
        evaluate.table("input=demo", "decoder.k=1")
    )
