"""Decoding's LSTM step in Triton: three gathers and the whole cell in one launch.

It follows `lstm_update`, with its doubled g gate and cell state.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

BLOCK = 256


@triton.jit
def _row(table: tl.tensor, places: tl.tensor, width: int) -> tl.tensor:
    row = tl.program_id(0).to(tl.int64)
    if places is not None:
        row = tl.load(places + row)
    return table + row * width


@triton.jit
def _gate(inputs: tl.tensor, recurrent: tl.tensor, at: tl.tensor, exists: tl.tensor) -> tl.tensor:
    total = tl.load(inputs + at, exists).to(tl.float32) + tl.load(recurrent + at, exists)
    return tl.sigmoid(total)


@triton.jit(do_not_specialize_on_alignment=["input_places", "recurrent_places", "previous_places"])
def step(
    inputs: tl.tensor,
    input_places: tl.tensor,
    recurrent: tl.tensor,
    recurrent_places: tl.tensor,
    previous: tl.tensor,
    previous_places: tl.tensor,
    hidden: tl.tensor,
    cell: tl.tensor,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    unit = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    exists = unit < WIDTH
    inputs = _row(inputs, input_places, 4 * WIDTH)
    recurrent = _row(recurrent, recurrent_places, 4 * WIDTH)
    i = _gate(inputs, recurrent, unit, exists)
    f = _gate(inputs, recurrent, unit + WIDTH, exists)
    g = _gate(inputs, recurrent, unit + 2 * WIDTH, exists)
    o = _gate(inputs, recurrent, unit + 3 * WIDTH, exists)
    state = f * tl.load(_row(previous, previous_places, WIDTH) + unit, exists) + i * (4 * g - 2)
    at = tl.program_id(0).to(tl.int64) * WIDTH + unit
    tl.store(cell + at, state, exists)
    tl.store(hidden + at, o * (2 * tl.sigmoid(state) - 1), exists)


def fused_step(*tensors: Tensor | None) -> None:
    """Takes the kernel's tensors, in its order."""
    *sources, hidden, cell = tensors
    assert hidden is not None
    rows, width = hidden.shape
    # The kernel knows no strides. What it writes is always whole rows of a buffer.
    sources = [x if x is None else x.contiguous() for x in sources]
    if rows:
        with torch.cuda.device_of(hidden):  # Triton launches on the current device
            step[rows, triton.cdiv(width, BLOCK)](*sources, hidden, cell, width, BLOCK)
