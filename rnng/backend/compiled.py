"""What the Numba kernels share. Numba takes half a second to start, so import this only for them.

Numba has no bfloat16, so such a tensor reaches a kernel as its bits, through `widened` and `put`.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba.core import cgutils, codegen
from numba.extending import intrinsic, overload
from numpy import float32, int32, uint32
from torch import Tensor

# Products may be fused with sums, but NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {"fastmath": {"contract"}, "error_model": "numpy"}
kernel: Callable[[Any], Any] = numba.njit(cache=True, nogil=True, **_OPTIONS)
inlined: Callable[[Any], Any] = numba.njit(forceinline=True, **_OPTIONS)
_intrinsic: Callable[[Any], Any] = intrinsic

# Numba caches its kernels by these features, which a user may have set for a mixed cluster.
_CHOSEN_FEATURES = numba.core.config.CPU_FEATURES  # type: ignore[attr-defined]
_FEATURES = codegen.get_host_cpu_features() if _CHOSEN_FEATURES is None else _CHOSEN_FEATURES
TILE = 128 if "+avx512f" in _FEATURES else 64  # the floats that eight vector registers hold
_LARGEST_EXPONENT = float32(80)
_ROUNDER = float32(1.5 * 2**23)  # adding it leaves a whole number in the lowest bits


def as_array(tensor: Tensor) -> Any:
    """The same memory."""
    return (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


@inlined
def exp(x: float32) -> float32:
    """To within 3e-7 of its value, and without a call, so that a loop over it is vectorised."""
    x = _LARGEST_EXPONENT if x > _LARGEST_EXPONENT else x
    x = -_LARGEST_EXPONENT if x < -_LARGEST_EXPONENT else x
    shifted = float32(x * float32(1 / np.log(2)) + _ROUNDER)
    n = shifted - _ROUNDER
    # e^x = 2^n e^r. Taking n ln 2 off in two parts keeps r exact.
    r = x - n * float32(355 / 512) - n * float32(np.log(2) - 355 / 512)
    series = float32(1 / 24) + r * (float32(1 / 120) + r * float32(1 / 720))
    series = float32(1) + r * (
        float32(1) + r * (float32(1 / 2) + r * (float32(1 / 6) + r * series))
    )
    return series * int32((shifted.view(int32) + 127) << 23).view(float32)


@inlined
def sigmoid(x: float32) -> float32:
    return float32(1) / (float32(1) + exp(-x))


@numba.njit(fastmath={"reassoc"})
def total(values: np.ndarray) -> float32:
    """Added in any order, so that the loop is vectorised."""
    result = float32(0)
    for j in range(len(values)):
        result += values[j]
    return result


@_intrinsic
def weighted_rows(_, table, rows, factors, count, result):  # type: ignore[no-untyped-def]
    """In a kernel: `result[:] = factors[:count] @ table[rows[:count]]`, for contiguous arrays.

    The table is TILE wide. Numba would keep the sum in memory, so this is written as one LLVM
    vector, which stays in registers.
    """
    signature = numba.void(table, rows, factors, count, result)
    vector = ir.VectorType(ir.FloatType(), TILE)

    def generate(context, builder, signature, arguments):  # type: ignore[no-untyped-def]
        table, rows, factors, result = (
            context.make_array(signature.args[i])(context, builder, arguments[i]).data
            for i in (0, 1, 2, 4)
        )
        table, result = (builder.bitcast(x, vector.as_pointer()) for x in (table, result))
        running = cgutils.alloca_once_value(builder, vector(None))
        lanes = ir.VectorType(ir.IntType(32), TILE)(None)
        with cgutils.for_range(builder, arguments[3]) as loop:
            row, factor = (builder.load(builder.gep(x, [loop.index])) for x in (rows, factors))
            factor = builder.insert_element(vector(None), factor, ir.IntType(32)(0))
            factor = builder.shuffle_vector(factor, factor, lanes)
            weights = builder.load(builder.gep(table, [row]), align=4)
            term = builder.fmul(factor, weights, flags=["contract"])
            builder.store(builder.fadd(builder.load(running), term, flags=["contract"]), running)
        builder.store(builder.load(running), result, align=4)

    return signature, generate


def widened(stored: Any) -> Any:
    """In a kernel: an array's entry as a float32."""


@overload(widened, jit_options={"forceinline": True})
def _widened(stored):  # type: ignore[no-untyped-def]
    if stored == numba.uint16:
        return lambda stored: uint32(stored << 16).view(float32)
    return lambda stored: stored


def put(row: Any, place: Any, value: Any) -> None:
    """In a kernel: `row[place] = value`, rounded to the nearest that the row can hold."""


@overload(put, jit_options={"forceinline": True})
def _put(row, place, value):  # type: ignore[no-untyped-def]
    def as_bfloat16(row, place, value):  # type: ignore[no-untyped-def]
        bits = float32(value).view(uint32)
        row[place] = uint32(bits + 0x7FFF + ((bits >> 16) & 1)) >> 16

    def as_it_is(row, place, value):  # type: ignore[no-untyped-def]
        row[place] = value

    return as_bfloat16 if row.dtype == numba.uint16 else as_it_is
