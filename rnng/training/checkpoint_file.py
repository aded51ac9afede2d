"""A run's state as one safetensors file, with its structure as JSON in the header."""

import hashlib
import json
from typing import Any

import safetensors.torch
import torch

from rnng.errors import InputError
from rnng.files import PathLike, write_bytes


def save(checkpoint: dict[str, Any], path: PathLike) -> None:
    tensors: dict[str, torch.Tensor] = {}

    def pack(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            tensors[str(len(tensors))] = value.detach().cpu().contiguous()
            return {"tensor": str(len(tensors) - 1)}
        if isinstance(value, dict):  # as pairs, since JSON would turn number keys into text
            return {"pairs": [[key, pack(item)] for key, item in value.items()]}
        return [pack(item) for item in value] if isinstance(value, list | tuple) else value

    structure = json.dumps(pack(checkpoint))
    header = {"structure": structure, "sha256": _checksum(structure, tensors)}
    write_bytes(path, safetensors.torch.save(tensors, header))


def load(path: PathLike) -> dict[str, Any]:
    def unpack(value: Any) -> Any:
        if isinstance(value, dict) and "tensor" in value:
            return tensors[value["tensor"]]
        if isinstance(value, dict):
            return {key: unpack(item) for key, item in value["pairs"]}
        return [unpack(item) for item in value] if isinstance(value, list) else value

    try:
        with safetensors.safe_open(path, "pt") as file:
            header, names = file.metadata(), file.keys()
            tensors = {name: file.get_tensor(name).clone() for name in names}
        found = _checksum(header["structure"], tensors)
        if header.get("sha256", found) != found:  # the first release wrote none
            raise ValueError("it does not match its checksum")
        return unpack(json.loads(header["structure"]))
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is damaged ({error}): copy it again, or start afresh with overwrite=true."
        ) from None


def _checksum(structure: str, tensors: dict[str, torch.Tensor]) -> str:
    digest = hashlib.sha256(structure.encode())
    for name in sorted(tensors):
        digest.update(tensors[name].flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()
