"""One set of options behind Python, the config files and Hydra's flags."""

import inspect
import pydoc
from dataclasses import asdict, is_dataclass
from pathlib import Path

import pandas as pd
import pytest
import yaml

import rnng
from rnng.cli.calls import signature_of
from rnng.configuration.composing import Composer
from rnng.configuration.overrides import CONFIGS
from rnng.tasks.train import SIGNATURE, plan_of


def plain(value):
    value = asdict(value) if is_dataclass(value) else value
    return list(value) if isinstance(value, tuple) else value


@pytest.mark.parametrize("task", rnng.TASKS)
def test_each_task_has_the_same_options_and_defaults_in_both_interfaces(task):
    config = Composer("evaluate", signature_of).settings([f"task={task}"]).options()
    parameters = inspect.signature(getattr(rnng, task)).parameters
    assert len(config.keys() - {"task", "output", "logger"}) == len(parameters)
    for name in parameters.keys() - {"model", "decoder", "sentences", "source", "table"}:
        assert config[name] == plain(parameters[name].default), name
    assert config.get("decoder", rnng.Beam()) == rnng.Beam()
    assert task in dir(rnng) and "memory_gib" in pydoc.render_doc(getattr(rnng, task))


def test_training_has_the_same_defaults_in_both_interfaces():
    composer = Composer("train", lambda _: SIGNATURE.flat)
    assert plan_of(composer.settings([]).options()) == plan_of({})
    assert plan_of(composer.settings(["experiment=english"]).options()).data.batch_size == 1024


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("[dnl]*/*.yaml")), ids=lambda path: path.stem)
def test_every_choice_builds(path):
    settings = Composer("evaluate", signature_of).settings([f"{path.parent.name}={path.stem}"])
    assert settings.values[path.parent.name]["name"] == path.stem
    assert (settings.options()[path.parent.name] is None) == (path.stem in ("none", "csv"))


def test_numbers_as_r_sends_them(english, small):
    assert rnng.ParticleFilter(k=5.0, m=10.0) == rnng.ParticleFilter(5, 10)
    table = rnng.surprisal(english, "We left.", rnng.ParticleFilter(k=2.0), runs=2.0, seed=1.0)
    assert table.equals(rnng.surprisal(english, "We left.", rnng.ParticleFilter(2), runs=2, seed=1))
    folder = rnng.train(*small, output=Path("m"), model={"layers": 1.0}, trainer={"max_steps": 1.0})
    assert (
        asdict(rnng.load(folder).network.architecture).items()
        >= {"layers": 1, "hidden": 16}.items()
    )


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: rnng.Beam(k=2.5), "whole number"),
        (lambda: rnng.generate("npz", runs=3), "generate has no option runs"),
        (lambda: rnng.surprisal("npz", "the", stat=True), "did you mean state"),
        (lambda: rnng.surprisal("npz", "the", end="false"), "true or false"),
        (lambda: rnng.surprisal("npz", "the", "beam"), "instance of Decoder"),
        (lambda: rnng.surprisal("npz", "the", critical="at"), "for files and DataFrames"),
    ],
)
def test_faults_in_python(call, cause):
    with pytest.raises(rnng.InputError, match=cause):
        call()


def test_shown_settings_run_again_as_a_config_file(evaluate):
    options = ["input=demo", "decoder=particle", "decoder.k=2", "seed=7"]
    shown = evaluate(*options, "output=out_${seed}.tsv", "--cfg", "job")
    assert yaml.safe_load(shown)["output"] == "out_7.tsv" and not list(Path().iterdir())
    Path("mine.yaml").write_text(shown)
    evaluate("--config-dir", ".", "--config-name", "mine")
    assert Path("out_7.tsv").read_text() == evaluate(*options)
    evaluate("-m", *options, "seed=1,2", "output=out_${seed}.tsv")
    assert [set(pd.read_csv(f"out_{n}.tsv", sep="\t")["seed"]) for n in (1, 2)] == [{1}, {2}]


@pytest.mark.parametrize("choice", ["task: effects", "defaults: [override /task: effects]"])
def test_a_users_own_experiment(evaluate, choice):
    Path("my [conf]/experiment").mkdir(parents=True)
    Path("a.csv").write_text("item,condition,sentence,at\n1,x,We ate.,ate\n1,y,We sat.,sat\n")
    file = Path("my [conf]/experiment/mine.yaml")
    file.write_text(
        f"# @package _global_\n{choice}\ninput: a.csv\ncritical: at\ndecoder: {{k: 2}}\n"
    )
    own = ["--config-dir", "my [conf]", "experiment=mine"]
    wanted = evaluate("task=effects", "input=a.csv", "critical=at", "decoder.k=2", "contrast=y - x")
    assert evaluate(*own, "contrast=y - x") == wanted
    file.write_text(file.read_text() + "hydra: {sweeper: {params: {decoder.k: '1,3'}}}\n")
    assert list(evaluate.table(*own)["decoder.k"]) == [1, 3]
    file.write_text(file.read_text() + "spilover: 2\n")
    assert "did you mean spillover" in evaluate.error(*own)
