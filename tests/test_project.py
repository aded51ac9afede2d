"""The package as it is installed, and the order of its layers."""

import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
LAYERS = [
    "decoding",
    "rnng.errors",
    "rnng.files",
    "rnng.text",
    "rnng.models",
    "rnng.training",
    "rnng.studies",
    "rnng.",
]


def layer(module):
    return next((i for i, name in enumerate(LAYERS) if module.startswith(name)), -1)


def test_layers_import_only_earlier_ones():
    for path in [*(ROOT / "decoding").rglob("*.py"), *(ROOT / "rnng").rglob("*.py")]:
        own = layer(".".join(path.relative_to(ROOT).parts))
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom):
                assert all(layer(f"{node.module}.{a.name}") <= own for a in node.names), path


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
    for model in ("m", "english-left-corner"):
        assert (
            run("rnng-evaluate", "input=demo", f"model={model}").count(b"\tsoldiers\tsoldiers\t")
            == 2
        )
