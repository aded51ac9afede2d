"""From a model's name or path to the model."""

import os
from pathlib import Path

from rnng.errors import InputError
from rnng.files import DATA, File, PathLike, suffix
from rnng.models import storage
from rnng.models.network import importer
from rnng.models.pcfg import model as pcfg
from rnng.models.pretrained import loading as pretrained
from rnng.models.protocol import Model

DEFAULT = "english"
HUGGING_FACE = "hf:"


def bundled() -> dict[str, Path]:
    paths = [*(DATA / "models").glob(f"*/{storage.INDEX}"), *(DATA / "grammars").glob("*.pcfg")]
    return {
        path.stem if path.suffix == ".pcfg" else path.parent.name: path for path in sorted(paths)
    }


def locate(name: PathLike) -> Path:
    """`english` is a bundled name, and `./english` is a folder."""
    known = bundled()
    if isinstance(name, str) and name in known:
        if (Path(name) / storage.INDEX).exists():
            raise InputError(
                f"model={name} names both a bundled model and a folder here: give ./{name} for the "
                f"folder, or {known[name].parent}."
            )
        path = known[name]
    else:
        path = Path(name).expanduser()
        if not path.exists() and os.fspath(name).removesuffix(".pcfg") in known:
            path = known[os.fspath(name).removesuffix(".pcfg")]
    if not path.exists():
        raise InputError(
            f"No model at {name}: give a model folder, a .pt or .pcfg file, hf:NAME, "
            f"or one of {', '.join(known)}."
        )
    return path.parent if path.name == storage.INDEX else path


def load(name: PathLike = DEFAULT) -> Model:
    """A bundled model, a model folder, `hf:NAME`, an rnng-pytorch checkpoint or a PCFG."""
    model: Model
    if os.fspath(name).startswith(HUGGING_FACE):
        model = pretrained.load(os.fspath(name).removeprefix(HUGGING_FACE))
    elif ((path := locate(name)) / pretrained.CONFIG).exists() and not (
        path / storage.INDEX
    ).exists():
        model = pretrained.load(os.fspath(path))
    elif path.is_dir():
        model = storage.load(path)
    elif suffix(path) in (".pcfg", ".cfg", ".txt"):
        model = pcfg.load(File.read(path))
    else:
        model = importer.load(File.read(path))
    model.name = os.fspath(name)
    return model
