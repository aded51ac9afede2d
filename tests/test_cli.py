"""evaluate.py: options, faults, sweeps and stored models."""

import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch

import rnng
from rnng.cli import output
from rnng.files import DATA, File, replacing
from rnng.models import storage
from rnng.tasks.task import Call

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


def test_no_output_replaces_an_input(evaluate):
    Path("in.txt").write_text("the dog arrived\n")
    os.link("in.txt", "alias.txt")
    shutil.copy(DATA / "grammars" / "npz.pcfg", "g.pcfg")
    for option in ("output=./in.txt", "output=alias.txt", "analyses=in.txt", "output=g.pcfg"):
        assert "also an input" in evaluate.error("input=in.txt", "model=g.pcfg", option)
    assert Path("in.txt").read_text() == "the dog arrived\n"


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "out").write_text("old")
    with pytest.raises(OSError, match="full"), replacing(tmp_path / "out") as temporary:
        temporary.write_text("half")
        raise OSError("full")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_damaged_and_newer_models(evaluate):
    shutil.copytree(DATA / "models" / "english", "m")
    index = json.loads(Path("m/model.json").read_bytes())
    Path("m/model.json").write_text(json.dumps(index | {"format_version": 99}))
    assert "upgrade" in evaluate.error("input=demo", "model=m")
    Path("m/model.json").write_text(json.dumps(index))
    weights = Path("m", index["files"]["weights"])
    weights.write_bytes(weights.read_bytes()[:-1] + b"\1")
    assert "checksum" in evaluate.error("input=demo", "model=m")
    Path("m/model.json").write_text("{")
    assert "damaged" in evaluate.error("input=demo", "model=m")


def test_format_1_still_opens():
    """The folder is frozen: a later format needs a migration, not a new fixture."""
    table = rnng.surprisal(ROOT / "tests" / "format_1", "the goat qx7z slept.", rnng.Beam(3))
    assert list(table["surprisal_bits"]) == pytest.approx(
        [10.1364, 7.9894, 8.2662, 16.4395], abs=1e-3
    )
    assert list(table["unknown"]) == [False, False, True, False]


@pytest.mark.parametrize(
    ("kind", "bits"),
    [
        ("ngram", [4.6921, 3.5837, 2.2574, 4.3978, 3.5273]),
        ("pcfg", [4.3111, 3.1346, 1.132, 3.4043, 3.0686]),
        ("rnng", [31.5275, 20.2396, 6.7665, 33.8698, 16.0562]),
    ],
)
def test_format_2_still_opens(kind, bits):
    table = rnng.surprisal(ROOT / "tests" / "format_2" / kind, ["Ravi saw the quiet storm."])
    assert list(table["surprisal_bits"]) == pytest.approx(bits, abs=1e-3)


def test_the_bundled_models_share_a_vocabulary_that_spells_anything(english):
    assert all(map(english.knows, ["Xavier", "$", "AT&T"]))
    assert english.vocabulary.decode(english.vocabulary.encode("дом")) == "дом"
    for model in map(rnng.load, ["english-left-corner", "english-lstm"]):
        assert model.vocabulary.entries == english.vocabulary.entries
        assert sum(path.stat().st_size for path in model.paths) < 10_000_000


def test_saving_and_loading_loses_nothing(english, tmp_path):
    storage.save(english, tmp_path, {})
    assert rnng.load(tmp_path).sha256 == english.sha256
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 10_000_000


class Trap:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_checkpoints_run_no_code(evaluate):
    torch.save({"args": Trap()}, "trap.pt")
    Path("bare.pt").write_bytes(pickle.dumps(Trap()))
    Path("empty.pt").touch()
    assert "mkdir" in evaluate.error("input=demo", "model=trap.pt")
    for name in ("bare.pt", "empty.pt"):
        assert "not an rnng-pytorch checkpoint" in evaluate.error("input=demo", f"model={name}")
    assert not Path("ran").exists()
    torch.save({"args": {"composition": "attention"}, "model_state_dict": {}}, "attention.pt")
    assert "attention composition" in evaluate.error("input=demo", "model=attention.pt")


def test_word_level_models_count_unknown_words(evaluate, shared):
    Path("in.txt").write_text("A qx7z <pad> was here.\n")
    table = evaluate.table("input=in.txt", f"model={shared}/checkpoints/small_top_down.pt")
    assert list(table["unknown"]) == [False, True, True, False, False]
    assert "2 of 5 words are unknown" in evaluate.log


def test_sweeps_end_in_one_table_and_skip_finished_cells(evaluate):
    Path("a,b.txt").write_text("NA 007 left.\n")
    sweep = [
        "-m",
        "input=a,b.txt",
        "decoder=beam,resampling",
        "decoder.m=4,8",
        "output=o [1], é's.tsv",
    ]
    evaluate(*sweep, "decoder.k=1,2")
    assert "6 cells, of which 0" in evaluate.log
    evaluate(*sweep, "decoder.k=range(1,4)")
    assert "9 cells, of which 6" in evaluate.log
    table = pd.read_csv("o [1], é's.tsv", sep="\t", keep_default_na=False)
    cell = table[(table["decoder.m"] == "8") & (table["decoder.k"] == 2)].reset_index(drop=True)
    alone = evaluate.table("input=a,b.txt", "decoder=resampling", "decoder.m=8", "decoder.k=2")
    pd.testing.assert_frame_equal(cell.drop(columns=["decoder", "decoder.m", "decoder.k"]), alone)
    Path("a,b.txt").write_text("We left.\n")
    evaluate(*sweep, "decoder.k=1,2")
    assert "6 cells, of which 0" in evaluate.log


def test_sweeps_through_submitit(evaluate, tmp_path):
    options = ["-m", "input=demo", "decoder=particle", "seed=1,2"]
    command = [
        sys.executable,
        ROOT / "evaluate.py",
        *options,
        "hydra/launcher=submitit_local",
        "output=o.tsv",
    ]
    subprocess.run(command, check=True, capture_output=True)
    pd.testing.assert_frame_equal(
        pd.read_csv("o.tsv", sep="\t"), evaluate.table(*options), atol=1e-4
    )
    assert list(tmp_path.glob("o.tsv.cells/jobs/.submitit/*"))


def test_help_and_decoding_import_little():
    script = (
        "import sys\nfrom rnng.cli.main import evaluate\n"
        "sys.argv = ['x', '--help']; evaluate(); assert 'torch' not in sys.modules\n"
        "sys.argv = ['x', 'input=demo', 'decoder.k=1']; evaluate()\n"
        "assert not {'pytorch_lightning', 'wandb', 'matplotlib', 'nltk'} & set(sys.modules)"
    )
    printed = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, check=True, capture_output=True
    ).stdout
    assert b"action_beam" in printed and b"surprisal_bits" in printed


def test_compressed_and_unwritable_outputs(evaluate):
    options = ["input=demo", "decoder.k=1"]
    evaluate(*options, "output=x.csv.zst")
    evaluate(*options, "output=x.csv")
    assert File.read("x.csv.zst").text() == Path("x.csv").read_text() != ""
    assert Path("x.csv.zst").read_bytes()[:4] == b"\x28\xb5\x2f\xfd"
    if Path("/dev/full").exists():
        Path("full.xlsx").symlink_to("/dev/full")
        assert "full.xlsx: No space left" in evaluate.error(*options, "output=full.xlsx")


def test_a_table_too_large_for_its_destination_stays_whole(evaluate, monkeypatch):
    Path("in.csv").write_text(f"sentence,note\nWe left.,{'a' * 40_000}\n")
    assert "whole table is in o.xlsx.tsv" in evaluate.error("input=in.csv", "output=o.xlsx")
    assert len(pd.read_csv("o.xlsx.tsv", sep="\t")["note"][0]) == 40_000
    logged = []
    monkeypatch.setattr("wandb.Table.MAX_ROWS", 1)
    monkeypatch.setattr(
        "wandb.Run.log_artifact", lambda _, path, **__: logged.append(path.read_text())
    )
    assert [evaluate("input=in.csv", "logger=wandb")] == logged


def test_generating_in_little_memory_gives_the_same_sentences(evaluate):
    options = ["task=generate", "n=60", "model=npz"]
    assert evaluate(*options, "memory_gib=0.00002") == evaluate(*options)


def test_a_beam_is_one_reader(evaluate):
    table = evaluate.table("input=demo", "decoder.k=1", "runs=100", "per_run=true")
    assert set(table["run"]) == {1} and len(table) == len(
        evaluate.table("input=demo", "decoder.k=1")
    )


def test_a_sweep_reads_each_input_and_model_once(evaluate, monkeypatch):
    def then_spoil(call):
        result = run(call)
        Path("in.txt").write_text("the vet arrived\n")
        Path("g.pcfg").write_text("S -> 'the' [1.0]")
        return result

    shutil.copy(DATA / "grammars" / "npz.pcfg", "g.pcfg")
    Path("in.txt").write_text("the dog arrived\n")
    hashes, run = [File.read(name).sha256 for name in ("in.txt", "g.pcfg")], Call.run
    monkeypatch.setattr(Call, "run", then_spoil)
    evaluate("-m", "input=in.txt", "model=g.pcfg", "decoder.k=50,51", "output=o.tsv")
    table = pd.read_csv("o.tsv", sep="\t")
    assert list(table["word"]) == ["the", "dog", "arrived"] * 2 and not table["dead"].any()
    for cell in json.loads(Path("o.tsv.settings.json").read_bytes())["cells"]:
        assert [cell["inputs_sha256"]["in.txt"], cell["model_sha256"]] == hashes


@pytest.mark.skipif(sys.platform == "win32", reason="it has no /dev/fd")
def test_a_sweep_on_piped_input(evaluate):
    for word in ("dog", "vet"):
        reading, writing = os.pipe()
        os.write(writing, f"the {word}".encode())
        os.close(writing)
        evaluate("-m", f"input=/dev/fd/{reading}", "model=npz", "decoder.k=1,2", "output=o.tsv")
        os.close(reading)
        assert list(pd.read_csv("o.tsv", sep="\t")["word"]) == ["the", word] * 2


def test_a_damaged_cell_is_computed_again_and_swept_samples_are_trees(evaluate):
    sweep = ["-m", "task=generate", "model=npz", "n=3", "seed=0,1", "output=o.trees"]
    evaluate(*sweep)
    trees = Path("o.trees").read_text()
    assert [line[:3] for line in trees.splitlines()] == ["(S "] * 6
    cell = next(Path("o.trees.cells").glob("*.json"))
    cell.write_text(cell.read_text().replace("(S ", "(X "))
    evaluate(*sweep)
    assert "2 cells, of which 1" in evaluate.log and Path("o.trees").read_text() == trees


@pytest.mark.parametrize("name", ["out.csv", "out.tsv"])
def test_tables_are_written_as_pandas_writes_them(name, tmp_path, monkeypatch):
    monkeypatch.setattr(output, "_ROWS_AT_ONCE", 2)
    table = pd.DataFrame(
        {
            "a,b": ['say "so"', "a\tb,\nc", None],
            "bits": [1 / 3, float("inf"), float("nan")],
            "small": pd.array([1e-12, None, 2.0], "Float64"),
            "id": pd.array([1, None, 10**12], "Int64"),
            "n": [1, 2, 3],
            "flag": [True, False, True],
            "mixed": [[1, 2], 0.1, None],
        }
    )
    output.write_table(table, tmp_path / name)
    options = {"index": False, "float_format": "%.8g", "lineterminator": "\n"}
    wanted = table.to_csv(sep="," if "csv" in name else "\t", **options)
    assert (tmp_path / name).read_text() == wanted
