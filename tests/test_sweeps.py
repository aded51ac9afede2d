"""Sweeps of evaluate.py."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from rnng.files import DATA, File
from rnng.tasks.task import Call

ROOT = Path(__file__).parents[1]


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
