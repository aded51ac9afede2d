"""From a model's name or path to the model."""

import os
from pathlib import Path

from rnng.errors import InputError
from rnng.files import DATA, PathLike, suffix
from rnng.models import storage
from rnng.models.model import Model
from rnng.models.network import importer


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
            f"No model at {name}: give a model folder, a .pt or .pcfg file, "
            f"or one of {', '.join(known)}."
        )
    return path.parent if path.name == storage.INDEX else path


def load(name: PathLike = "english") -> Model:
    """A bundled model, a model folder, an rnng-pytorch checkpoint or a PCFG."""
    path = locate(name)
    if path.is_dir():
        return storage.load(path)
    if suffix(path) in (".pcfg", ".cfg", ".txt"):
        from rnng.models.pcfg import grammar as pcfg  # NLTK is slow to import

        return pcfg.load(path)
    return importer.load(path)
