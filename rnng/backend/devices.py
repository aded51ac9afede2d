"""From a device's name to a device that works."""

import logging
import re
import warnings
from functools import cache

import torch

from rnng.errors import InputError

log = logging.getLogger(__name__)

_NO_GPU = "PyTorch sees no such GPU"


def check_name(name: str) -> None:
    """Needs no GPU, so a login node can check the jobs that it submits."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", str(name)):
        raise InputError(f"device={name}: give auto, cpu, cuda, or a number as in cuda:0.")


def choose_device(name: str, option: str = "device", index: int = 0) -> torch.device:
    """`auto` is the GPU with this index if it works, and else the CPU."""
    check_name(name)
    if name == "cpu":
        return torch.device("cpu")
    index = int(name.partition(":")[2] or index)
    obstacle = _obstacle(index)
    if obstacle is None:
        return torch.device("cuda", index)
    remedy = (
        "Install a build of torch that suits the card and its driver"
        if obstacle != _NO_GPU
        else "Check nvidia-smi, and that this torch was built for CUDA"
    )
    if name != "auto":
        raise InputError(f"{option}={name}: {obstacle}. {remedy}, or give {option}=cpu.")
    if obstacle != _NO_GPU:
        _say_once(f"Using the CPU, because {obstacle}. {remedy}.")
    return torch.device("cpu")


@cache
def _obstacle(index: int) -> str | None:
    """Why this GPU cannot be used. An old driver shows as a warning, and an old card on use."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            if torch.cuda.is_available() and index < torch.cuda.device_count():
                _compute_on(torch.device("cuda", index))
                return None
        except RuntimeError as error:
            cause = str(error)
        else:
            causes = [str(w.message) for w in caught if "CUDA initialization" in str(w.message)]
            if not causes:
                return _NO_GPU
            cause = causes[0]
    first_sentence = re.split(r"\.\s|\n", cause.strip())[0]
    return f"torch {torch.__version__} cannot drive this GPU ({first_sentence})"


def _compute_on(device: torch.device) -> None:
    ones = torch.ones(8, 8, device=device)
    (ones @ ones).sum().item()


@cache
def _say_once(message: str) -> None:
    log.warning("%s", message)


def memory_budget(device: torch.device, gib: float | None) -> tuple[int, int]:
    """Bytes for decoding, and what a large job may take instead where the user has set none.

    A round of search costs the host the same at any size, so a GPU should get few, large chunks.
    """
    if gib is not None:
        return int(gib * 2**30), 0
    if device.type != "cuda":
        return 2 * 2**30, 0
    free, total = torch.cuda.mem_get_info(device)
    return int(min(6 * 2**30, 0.6 * total)), int(0.3 * free)


def waits_for_results(device: torch.device) -> bool:
    """On a GPU, finding the rows that repeat stalls the host, and costs more than it saves."""
    return device.type != "cpu"


def describe(device: torch.device) -> str:
    if device.type != "cuda":
        return device.type
    return f"{device} ({torch.cuda.get_device_name(device)})"
