"""The package as it is installed, and the order of its layers."""

import ast
import graphlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
FOLDERS = "errors garbage logs files options signatures configuration text treebanks backend models"
FOLDERS += " training stimuli scoring statistics figures tasks cli"
LAYERS = ["decoding", *(f"rnng.{name}" for name in FOLDERS.split())]
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path
    for folder in ("decoding", "rnng")
    for path in (ROOT / folder).rglob("*.py")
    if path.stem != "__init__"
}


def layer(module):
    return next(i for i, name in enumerate(LAYERS) if f"{module}.".startswith(f"{name}."))


def imported(source):
    """Our own modules that this code imports, in any form and at any depth."""
    names = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            names |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
    return names & {*MODULES, "rnng"}


def test_layers_import_only_earlier_ones_and_in_no_circle():
    assert imported("def f():\n import rnng.cli.main\n from rnng import files") >= {
        "rnng.cli.main",
        "rnng.files",
    }
    graph = {module: imported(path.read_bytes()) for module, path in MODULES.items()}
    for module, others in graph.items():
        assert all(layer(other) <= layer(module) for other in others - {"rnng"}), module
        assert "rnng" not in others or layer(module) > 0, module
    graphlib.TopologicalSorter(graph).prepare()


def test_a_wheel_trains_and_decodes_elsewhere(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "runs", "*.egg-info")
    )
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run(
        [*pip, "wheel", "--no-deps", "--no-build-isolation", source, "-w", tmp_path], check=True
    )
    subprocess.run(
        [*pip, "install", "--no-deps", "--target", site, *tmp_path.glob("*.whl")], check=True
    )
    shutil.rmtree(source)
    assert {path.name for path in site.iterdir() if "-" not in path.name} == {
        "bin",
        "decoding",
        "rnng",
    }

    def run(command, *arguments):
        environment = os.environ | {"PYTHONPATH": str(site)}
        return subprocess.check_output(
            [site / "bin" / command, *arguments], cwd=tmp_path, env=environment
        )

    run("rnng-train", "output=m", "trainer.max_steps=2")
    (tmp_path / "mine" / "experiment").mkdir(parents=True)
    (tmp_path / "mine/experiment/two.yaml").write_text("# @package _global_\ndecoder: {k: 2}")
    assert b"  k: 2\n" in run(
        "rnng-evaluate", "--config-dir", "mine", "experiment=two", "--cfg", "job"
    )
    for model in ("m", "english-left-corner"):
        assert (
            run("rnng-evaluate", "input=demo", f"model={model}").count(b"\tsoldiers\tsoldiers\t")
            == 2
        )
