"""A model as a folder: `model.json`, safetensors weights, the vocabulary and the lexicon.

The other files are named by their content and `model.json` is replaced last, so a folder
holds one whole model at every moment.
"""

import json
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

import safetensors.torch

from rnng.errors import InputError
from rnng.files import sha256, write_bytes
from rnng.models.network.model import RNNG
from rnng.models.ngram import NGram
from rnng.models.pcfg.treebank import TreebankPCFG
from rnng.models.spelled import Stored, VocabularyModel
from rnng.text.spelling import Spelling
from rnng.text.vocabulary import deserialize

FORMAT_VERSION = 2
_KINDS: dict[str, type[VocabularyModel]] = {each.kind: each for each in (RNNG, NGram, TreebankPCFG)}
INDEX = "model.json"
_PART = re.compile(r"(\.partial-\w+-)?(weights|vocabulary|lexicon)-[0-9a-f]{12}\.\w+")


def save(model: VocabularyModel, folder: Path, origin: dict[str, Any]) -> None:
    """`origin` says how the model was made. Decoding does not depend on it."""
    description, weights = model.stored()
    parts = {
        "weights": (".safetensors", safetensors.torch.save(weights)),
        "vocabulary": model.vocabulary.serialize(),
        "lexicon": (".json", json.dumps(model.lexicon, ensure_ascii=False).encode()),
    }
    files = {}
    for role, (ending, data) in parts.items():
        files[role] = f"{role}-{sha256(data)[:12]}{ending}"
        write_bytes(folder / files[role], data)
    index = {
        "format_version": FORMAT_VERSION,
        "kind": model.kind,
        **description,
        "spelling": asdict(model.spelling),
        "files": files,
        "origin": origin,
    }
    _write_index(folder, index)
    for path in folder.iterdir():
        if _PART.fullmatch(path.name) and path.name not in files.values():
            path.unlink()


def amend_origin(folder: Path, facts: dict[str, Any]) -> None:
    index = json.loads((folder / INDEX).read_bytes())
    _write_index(folder, index | {"origin": index["origin"] | facts})


def _write_index(folder: Path, index: dict[str, Any]) -> None:
    write_bytes(folder / INDEX, (json.dumps(index, indent=1, ensure_ascii=False) + "\n").encode())


def load(folder: Path) -> VocabularyModel:
    if not (folder / INDEX).is_file():
        raise InputError(f"{folder} has no {INDEX}: give the folder that training wrote.")
    try:
        index = json.loads((folder / INDEX).read_bytes())
        if index["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{folder} has model format {index['format_version']}, and this version reads "
                f"up to {FORMAT_VERSION}: upgrade the package."
            )
        parts = {role: _verified(folder, name) for role, name in index["files"].items()}
        vocabulary = deserialize(Path(index["files"]["vocabulary"]).suffix, parts["vocabulary"])
        model = _KINDS[index.get("kind", RNNG.kind)].restored(  # format 1 had networks only
            Stored(index, safetensors.torch.load(parts.pop("weights"))),
            vocabulary,
            Spelling(**index["spelling"]),
            json.loads(parts["lexicon"]),
        )
        defining = {key: value for key, value in index.items() if key != "origin"}
        model.sha256 = sha256(json.dumps(defining, sort_keys=True).encode())
        model.paths = [folder / name for name in (INDEX, *index["files"].values())]
        return model
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RuntimeError) as error:
        cause = f"{type(error).__name__}: {error}"
        raise InputError(f"The model in {folder} is damaged ({cause}): copy it again.") from None


def _verified(folder: Path, name: str) -> bytes:
    data = (folder / Path(name).name).read_bytes()
    if sha256(data)[:12] not in name:
        raise ValueError(f"{name} does not match its checksum")
    return data
