"""The choice of back end. Every fast path must first give what plain PyTorch gives.

The plain path works on any device. A fast path depends on a compiler, a driver or private
operators, so a process tries it once on real inputs, and does without it if that fails.
"""

import logging
import math
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import torch
from torch import Tensor

from rnng.backend.devices import describe

log = logging.getLogger(__name__)

ONEDNN, TRITON_STEP, TRITON_WAVES, GRAPHS = (
    "oneDNN products",
    "the Triton step",
    "Triton waves",
    "CUDA graphs",
)
NUMBA, SHARED_PREFIXES = "Numba loops", "shared prefixes"
_HAS_ONEDNN = torch.backends.mkldnn.is_available() and (
    torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
)
_LONG_JOB_CELLS = 300_000
_SMALLEST_ONEDNN_WEIGHT = 2**12  # a smaller one would seldom meet enough rows to gain


@dataclass
class Usage:
    """What a piece of work may use, and what it has used."""

    device: torch.device
    fast_paths: bool
    is_long: bool = False
    used: set[str] = field(default_factory=set)

    def working_paths(self) -> set[str]:
        return self.used - _failed

    def record(self) -> dict[str, str]:
        backend = " + ".join(["PyTorch", *sorted(self.working_paths())])
        return {"device": describe(self.device), "backend": backend}


# This is the state of the process and not of a thread, because autograd has threads of its own.
_usage = Usage(torch.device("cpu"), True)
_proven: set[tuple[str, Hashable]] = set()
_failed: set[str] = set()


@contextmanager
def computing(device: torch.device, fast_paths: bool = True) -> Iterator[Usage]:
    global _usage
    outer, _usage = _usage, Usage(device, fast_paths)
    try:
        yield _usage
    finally:
        _usage = outer


def current() -> Usage:
    return _usage


def suits_onednn(weight: Tensor) -> bool:
    """On x86, oneDNN multiplies up to twice as fast as the BLAS behind `torch.mm`."""
    return (
        _HAS_ONEDNN
        and weight.is_cpu
        and weight.numel() >= _SMALLEST_ONEDNN_WEIGHT
        and (weight.dtype == torch.float32 or (weight.dtype == torch.bfloat16 and _has_avx512()))
    )


def _has_avx512() -> bool:
    return torch.backends.cpu.get_cpu_capability() == "AVX512"


def suits_numba(device: torch.device, dtype: torch.dtype) -> bool:
    """Starting Numba takes half a second, which a short job would not win back."""
    return _usage.is_long and device.type == "cpu" and dtype in (torch.float32, torch.bfloat16)


def suits_sparse_products(weight: Tensor) -> bool:
    """Their loop is twice as fast as an x86 core's dense product, but runs on one thread."""
    return (
        _HAS_ONEDNN
        and weight.dtype == torch.float32
        and suits_numba(weight.device, weight.dtype)
        and torch.get_num_threads() <= 2
    )


def expect(n_cells: float) -> None:
    """Say about how many LSTM cells the present work will compute."""
    _usage.is_long |= n_cells >= _LONG_JOB_CELLS


def suits_triton(device: torch.device, dtype: torch.dtype) -> bool:
    return device.type == "cuda" and dtype != torch.float64


def suits_triton_waves(device: torch.device, dtype: torch.dtype) -> bool:
    """Their backward pass adds floats in no fixed order, and their tiles need a recent card."""
    return (
        suits_triton(device, dtype)
        and not torch.are_deterministic_algorithms_enabled()
        and torch.cuda.get_device_capability(device) >= (8, 0)
    )


def proven(path: str, variant: Hashable, trial: Callable[[], None]) -> bool:
    """Whether to take a fast path. `trial` runs once for each variant, and raises to say no."""
    if not _usage.fast_paths:
        return False
    if path not in _failed and (path, variant) not in _proven:
        with falling_back(path):
            trial()
            _proven.add((path, variant))
    _usage.used.add(path)
    return path not in _failed


@contextmanager
def falling_back(path: str) -> Iterator[None]:
    """Turn a failure in the block into doing without this path from now on."""
    try:
        yield
    except torch.OutOfMemoryError:
        raise  # the plain path would need more
    except Exception as error:
        if path not in _failed:
            cause = [*str(error).strip().splitlines(), ""][0][:200]
            log.warning(
                "Going on in plain PyTorch, without %s (%s: %s).", path, type(error).__name__, cause
            )
        _failed.add(path)


def require_close(found: Tensor, wanted: Tensor, gradient: bool = False) -> None:
    """Raise unless two results differ by no more than the rounding of `found` explains.

    Rounding can switch a ReLU, and with it a few whole entries of a gradient. So a gradient is
    compared by its length, and anything else by its worst entry.
    """
    coarse = found.dtype.itemsize < 4
    order, tolerance = (2, 0.2 if coarse else 1e-2) if gradient else (math.inf, 1e-4)
    if coarse and not gradient:
        tolerance = 5e-2
    finite = wanted.isfinite()
    gap, size = (
        torch.linalg.vector_norm(x.where(finite, 0), order).item()
        for x in (found.float() - wanted.float(), wanted.float())
    )
    if not gap <= tolerance * size:
        raise ArithmeticError(f"it differs from PyTorch by {gap:.3g} in {size:.3g}")


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """Undo a caller's TF32 and autocast, under which bounds on a softmax would not hold."""
    libraries = (torch.backends.cuda.matmul, torch.backends.mkldnn.matmul)  # type: ignore[attr-defined]
    each, overall = [library.fp32_precision for library in libraries], "highest"
    with suppress(RuntimeError):  # torch refuses to say if the caller set one library alone
        overall = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("highest")
    try:
        with torch.autocast(device.type, enabled=False):
            yield
    finally:
        torch.set_float32_matmul_precision(overall)
        for library, precision in zip(libraries, each, strict=True):
            library.fp32_precision = precision
