import io
import os
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch
from hypothesis import HealthCheck, settings

import rnng
from rnng.cli import main
from rnng.files import DATA

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

if "PYTEST_XDIST_WORKER" in os.environ:  # the workers already fill the cores
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _nothing_outside(tmp_path_factory):
    # GPT-2 is too large to fetch for every run, so it stays in the user's own cache.
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    os.environ.setdefault("HF_HOME", str(cache / "huggingface"))
    for name in ("XDG_CACHE_HOME", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
        os.environ[name] = str(tmp_path_factory.mktemp("home"))
    os.environ |= {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}


@pytest.fixture(scope="session")
def shared():
    if not os.environ.get("RNNG_SHARED"):
        pytest.skip("RNNG_SHARED does not name the folder of third-party test data")
    return Path(os.environ["RNNG_SHARED"])


@pytest.fixture(scope="session")
def gpt2():
    try:
        return rnng.load("hf:openai-community/gpt2")
    except rnng.InputError as error:
        pytest.skip(f"GPT-2 cannot be had here: {error}")


@pytest.fixture(scope="session")
def english():
    return rnng.load("english")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    return request.param


class Command:
    """Runs a command in this process, in an empty folder."""

    def __init__(self, entry, capsys, monkeypatch):
        self.entry, self.capsys, self.monkeypatch = entry, capsys, monkeypatch

    def __call__(self, *arguments):
        self.monkeypatch.setattr(sys, "argv", ["command", *map(str, arguments)])
        self.capsys.readouterr()
        self.entry()
        out, self.log = self.capsys.readouterr()
        return out

    def table(self, *arguments):
        return pd.read_csv(io.StringIO(self(*arguments)), sep="\t", keep_default_na=False)

    def error(self, *arguments):
        with pytest.raises(SystemExit) as stopped:
            self(*arguments)
        assert stopped.value.code.startswith("Error: ") and "\n" not in stopped.value.code
        return stopped.value.code


@pytest.fixture
def evaluate(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    return Command(main.evaluate, capsys, monkeypatch)


SMALL = [
    "model.embedding=12",
    "model.hidden=16",
    "model.layers=2",
    "trainer.enable_progress_bar=false",
    "trainer.accelerator=cpu",
]


@pytest.fixture
def small(train):
    """The options of a run of five steps an epoch."""
    trees = (DATA / "sample" / "sample.trees").read_text().splitlines(keepends=True)
    Path("a [1], é=b.mrg").write_text("".join(trees[:101]))
    Path("dev.mrg").write_text("".join(trees[101:120]))
    return [*SMALL, "data.train=a [1], é=b.mrg", "data.dev=dev.mrg", "data.batch_size=25"]


@pytest.fixture
def train(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    return Command(main.train, capsys, monkeypatch)
