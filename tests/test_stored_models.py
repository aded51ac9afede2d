"""Model folders and checkpoints: old ones open, and damaged or hostile ones are refused."""

import json
import os
import pickle
import shutil
from pathlib import Path

import pytest
import torch

import rnng
from rnng.files import DATA
from rnng.models import storage

ROOT = Path(__file__).parents[1]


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
