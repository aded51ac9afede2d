"""Writing results loses nothing, and replaces no input."""

import os
import shutil
from pathlib import Path

import pandas as pd
import pytest

from rnng.cli import output
from rnng.files import DATA, File, replacing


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
