"""The cell in Triton: one launch for each wave going forward, and two going back.

A program takes one tile, up to ROWS cells of one operation, and one block of columns.
Weights are padded with zeros to the tape's width, under which spare units stay at zero.
"""

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from rnng.models.network import COMPOSE
from rnng.models.waves import Tape
from rnng.text.trees import ranges

ROWS, COLUMNS, DEPTH = 64, 32, 64
_COMPOSE = tl.constexpr(COMPOSE)


@triton.jit
def _tanh(x: tl.tensor) -> tl.tensor:
    return 2 * tl.sigmoid(2 * x) - 1


@triton.jit
def _tile(tiles: tl.tensor, first_tile: int, ROWS: tl.constexpr) -> tuple[tl.tensor, ...]:
    """The operation, the cells, their places in the gates, and which of them exist."""
    tile = tiles + (first_tile + tl.program_id(0)) * 4
    offset = tl.arange(0, ROWS)
    cell = tl.load(tile + 1) + offset
    return tl.load(tile), cell, tl.load(tile + 3) + offset, cell < tl.load(tile + 2)


@triton.jit(do_not_specialize=["first_tile", "first_cell"])
def forward_wave(
    values: tl.tensor,
    memory: tl.tensor,
    reads: tl.tensor,
    gates: tl.tensor,
    weights: tl.tensor,
    biases: tl.tensor,
    sources: tl.tensor,
    masks: tl.tensor,
    mask_of_cell: tl.tensor,
    tiles: tl.tensor,
    first_tile: int,
    first_cell: int,
    WIDTH: tl.constexpr,
    DROPOUT: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    op, cell, place, exists = _tile(tiles, first_tile, ROWS)
    first = tl.load(sources + 2 * cell, exists, 0)
    second = tl.load(sources + 2 * cell + 1, exists, 0)
    if DROPOUT:
        masks += tl.load(mask_of_cell + cell, exists, 0)[:, None] * 2 * WIDTH
    exists = exists[:, None]
    unit = (tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS))[None, :]
    inner = tl.arange(0, DEPTH)
    weights += op * 8 * WIDTH * WIDTH + unit * 2 * WIDTH + inner[:, None]
    biases += op * 4 * WIDTH + unit
    i = tl.zeros((ROWS, COLUMNS), tl.float32)
    f = tl.zeros((ROWS, COLUMNS), tl.float32)
    g = tl.zeros((ROWS, COLUMNS), tl.float32)
    o = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, 2 * WIDTH, DEPTH):
        source = tl.where(start < WIDTH, first, second)
        x = tl.load(values + source[:, None] * WIDTH + (start % WIDTH + inner)[None, :])
        column = (start + inner)[None, :]
        if DROPOUT:
            x = (x * tl.load(masks + column)).to(x.dtype)
        if tl.program_id(1) == 0:
            tl.store(reads + place[:, None] * 2 * WIDTH + column, x, exists)
        i = tl.dot(x, tl.load(weights + start), i, input_precision="ieee")
        f = tl.dot(x, tl.load(weights + start + 2 * WIDTH * WIDTH), f, input_precision="ieee")
        g = tl.dot(x, tl.load(weights + start + 4 * WIDTH * WIDTH), g, input_precision="ieee")
        o = tl.dot(x, tl.load(weights + start + 6 * WIDTH * WIDTH), o, input_precision="ieee")
    i += tl.load(biases)
    at = (first_cell + cell)[:, None] * WIDTH + unit
    if op == _COMPOSE:
        tl.store(values + at, tl.maximum(i, 0.0), exists)
    else:
        i = tl.sigmoid(i)
        f = tl.sigmoid(f + tl.load(biases + WIDTH))
        g = _tanh(g + tl.load(biases + 2 * WIDTH))
        o = tl.sigmoid(o + tl.load(biases + 3 * WIDTH))
        state = f * tl.load(memory + second[:, None] * WIDTH + unit) + i * g
        tl.store(memory + at, state, exists)
        tl.store(values + at, o * _tanh(state), exists)
        gate = gates + place[:, None] * 4 * WIDTH + unit
        tl.store(gate, i, exists)
        tl.store(gate + WIDTH, f, exists)
        tl.store(gate + 2 * WIDTH, g, exists)
        tl.store(gate + 3 * WIDTH, o, exists)


@triton.jit(do_not_specialize=["first_tile", "first_cell"])
def backward_gates(
    values: tl.tensor,
    memory: tl.tensor,
    gates: tl.tensor,
    d_values: tl.tensor,
    d_memory: tl.tensor,
    sources: tl.tensor,
    tiles: tl.tensor,
    first_tile: int,
    first_cell: int,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    op, cell, place, exists = _tile(tiles, first_tile, ROWS)
    second = tl.load(sources + 2 * cell + 1, exists, 0)[:, None]
    exists = exists[:, None]
    unit = (tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS))[None, :]
    at = (first_cell + cell)[:, None] * WIDTH + unit
    gate = gates + place[:, None] * 4 * WIDTH + unit
    d_output = tl.load(d_values + at, exists, 0.0)
    if op == _COMPOSE:
        tl.store(gate, tl.where(tl.load(values + at, exists, 0.0) > 0, d_output, 0.0), exists)
    else:
        i = tl.load(gate, exists, 0.0).to(tl.float32)
        f = tl.load(gate + WIDTH, exists, 0.0).to(tl.float32)
        g = tl.load(gate + 2 * WIDTH, exists, 0.0).to(tl.float32)
        o = tl.load(gate + 3 * WIDTH, exists, 0.0).to(tl.float32)
        squashed = _tanh(tl.load(memory + at, exists, 0.0))
        d_state = tl.load(d_memory + at, exists, 0.0) + d_output * o * (1 - squashed * squashed)
        before = second * WIDTH + unit
        tl.atomic_add(d_memory + before, d_state * f, exists & (second > 0), sem="relaxed")
        tl.store(gate, d_state * g * i * (1 - i), exists)
        tl.store(gate + WIDTH, d_state * tl.load(memory + before) * f * (1 - f), exists)
        tl.store(gate + 2 * WIDTH, d_state * i * (1 - g * g), exists)
        tl.store(gate + 3 * WIDTH, d_output * squashed * o * (1 - o), exists)


@triton.jit(do_not_specialize=["first_tile"])
def backward_inputs(
    gates: tl.tensor,
    weights: tl.tensor,
    d_values: tl.tensor,
    sources: tl.tensor,
    masks: tl.tensor,
    mask_of_cell: tl.tensor,
    tiles: tl.tensor,
    first_tile: int,
    WIDTH: tl.constexpr,
    DROPOUT: tl.constexpr,
    ROWS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    op, cell, place, exists = _tile(tiles, first_tile, ROWS)
    first_column = tl.program_id(1) * DEPTH
    inner = tl.arange(0, DEPTH)
    column = (first_column + inner)[None, :]
    source = tl.load(sources + 2 * cell + first_column // WIDTH, exists, 0)[:, None]
    gates += place[:, None] * 4 * WIDTH + inner[None, :]
    weights += op * 8 * WIDTH * WIDTH + inner[:, None] * 2 * WIDTH + column
    n_gates = tl.where(op == _COMPOSE, 1, 4)
    total = tl.zeros((ROWS, DEPTH), tl.float32)
    for start in range(0, 4 * WIDTH, DEPTH):
        written = exists[:, None] & (start + inner < n_gates * WIDTH)[None, :]
        d_gates = tl.load(gates + start, written, 0.0)
        total = tl.dot(d_gates, tl.load(weights + start * 2 * WIDTH), total, input_precision="ieee")
    if DROPOUT:
        mask = tl.load(mask_of_cell + cell, exists, 0)[:, None]
        total *= tl.load(masks + mask * 2 * WIDTH + column)
    tl.atomic_add(d_values + source * WIDTH + column % WIDTH, total, source > 0, sem="relaxed")


class TritonCells:
    alignment = DEPTH

    def forward(self, tape: Tape) -> None:
        self._weights, biases = _padded(tape)
        self._tiles, self._waves = _tiles(tape)
        buffers = (tape.values, tape.memory, tape.reads, tape.gates, self._weights, biases)
        tables = (tape.sources, tape.masks, tape.mask_of_cell, self._tiles)
        sizes = (tape.width, tape.masks is not None, ROWS, COLUMNS, DEPTH)
        for first, count in self._waves:
            grid = (count, tape.width // COLUMNS)
            forward_wave[grid](*buffers, *tables, first, tape.first_cell, *sizes, num_stages=2)

    def backward(self, tape: Tape, d_values: Tensor, d_memory: Tensor) -> None:
        width, dropout = tape.width, tape.masks is not None
        buffers = (tape.values, tape.memory, tape.gates, d_values, d_memory, tape.sources)
        tables = (tape.sources, tape.masks, tape.mask_of_cell, self._tiles)
        for first, count in reversed(self._waves):
            backward_gates[count, width // COLUMNS](
                *buffers, self._tiles, first, tape.first_cell, width, ROWS, COLUMNS
            )
            backward_inputs[count, 2 * width // DEPTH](
                tape.gates, self._weights, d_values, *tables, first, width, dropout, ROWS, DEPTH
            )

    def used_gates(self, gates: Tensor, n_gates: int, units: int) -> Tensor:
        return gates.unflatten(1, (4, -1))[:, :n_gates, :units].flatten(1)


def _padded(tape: Tape) -> tuple[Tensor, Tensor]:
    weights = tape.values.new_zeros(len(tape.cells), 4, tape.width, 2, tape.width)
    biases = tape.values.new_zeros(len(tape.cells), 4, tape.width)
    for op, (cell, weight, bias) in enumerate(
        zip(tape.cells, tape.weights, tape.biases, strict=True)
    ):
        weight = weight.unflatten(0, (-1, cell.second))
        padded = weights[op, : len(weight), : cell.second]
        padded[:, :, 0, : cell.first] = weight[:, :, : cell.first]
        padded[:, :, 1, : cell.second] = weight[:, :, cell.first :]
        biases[op, : len(weight), : cell.second] = bias.view(-1, cell.second)
    return weights, biases


def _tiles(tape: Tape) -> tuple[Tensor, list[tuple[int, int]]]:
    """Rows of (operation, first cell, end cell, place), and each wave's first tile and count."""
    counts = -((tape.groups[:, 2] - tape.groups[:, 3]) // ROWS)
    tiles = np.repeat(tape.groups, counts, axis=0)
    tiles[:, [2, 4]] += ROWS * ranges(np.zeros_like(counts), counts)[:, None]
    _, firsts, sizes = np.unique(tiles[:, 0], return_index=True, return_counts=True)
    table = torch.from_numpy(tiles[:, 1:].astype(np.int64, order="C"))
    waves = list(zip(firsts.tolist(), sizes.tolist(), strict=True))
    return table.to(tape.values.device, non_blocking=True), waves
