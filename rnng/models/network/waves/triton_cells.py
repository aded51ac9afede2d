"""The cell in Triton: one launch for each wave going forward, and two going back.

A program takes one tile, up to ROWS cells of one operation, and one block of columns.
Weights are padded with zeros to the tape's width, under which spare units stay at zero.

Every launch has the same grid and finds its tiles in a table on the device. So the launches
of one batch, recorded as CUDA graphs, serve every other batch.
"""

from collections.abc import Callable, Hashable

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from rnng.models.network.parameters import COMPOSE
from rnng.models.network.waves.tape import Tape
from rnng.treebanks.trees import ranges

ROWS, COLUMNS, DEPTH = 64, 32, 64
TILES = 128  # in a launch; a longer wave takes several
LAUNCHES = 8  # in a graph
_COMPOSE = tl.constexpr(COMPOSE)


@triton.jit
def _tanh(x: tl.tensor) -> tl.tensor:
    return 2 * tl.sigmoid(2 * x) - 1


@triton.jit
def _tile(tile: tl.tensor, ROWS: tl.constexpr) -> tuple[tl.tensor, ...]:
    """The operation, the cells, their rows, and which of them exist."""
    offset = tl.arange(0, ROWS)
    cell, row = tl.load(tile + 2) + offset, tl.load(tile + 3) + offset
    return tl.load(tile + 1), cell, row[:, None], offset < tl.load(tile)


@triton.jit
def forward_wave(
    tiles: tl.tensor,
    values: tl.tensor,
    memory: tl.tensor,
    gates: tl.tensor,
    weights: tl.tensor,
    biases: tl.tensor,
    sources: tl.tensor,
    masks: tl.tensor,
    mask_of_cell: tl.tensor,
    WIDTH: tl.constexpr,
    DROPOUT: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    tile = tiles + 4 * tl.program_id(1)
    if tl.load(tile) == 0:
        return
    op, cell, row, exists = _tile(tile, ROWS)
    first = tl.load(sources + 2 * cell, exists, 0)
    second = tl.load(sources + 2 * cell + 1, exists, 0)
    if DROPOUT:
        masks += tl.load(mask_of_cell + cell, exists, 0)[:, None] * 2 * WIDTH
    exists = exists[:, None]
    unit = (tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS))[None, :]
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
        if DROPOUT:
            x = (x * tl.load(masks + (start + inner)[None, :])).to(x.dtype)
        i = tl.dot(x, tl.load(weights + start), i, input_precision="ieee")
        f = tl.dot(x, tl.load(weights + start + 2 * WIDTH * WIDTH), f, input_precision="ieee")
        g = tl.dot(x, tl.load(weights + start + 4 * WIDTH * WIDTH), g, input_precision="ieee")
        o = tl.dot(x, tl.load(weights + start + 6 * WIDTH * WIDTH), o, input_precision="ieee")
    i += tl.load(biases)
    at = row * WIDTH + unit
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
        gate = gates + cell[:, None] * 4 * WIDTH + unit
        tl.store(gate, i, exists)
        tl.store(gate + WIDTH, f, exists)
        tl.store(gate + 2 * WIDTH, g, exists)
        tl.store(gate + 3 * WIDTH, o, exists)


@triton.jit
def backward_gates(
    tiles: tl.tensor,
    values: tl.tensor,
    memory: tl.tensor,
    gates: tl.tensor,
    d_values: tl.tensor,
    d_memory: tl.tensor,
    sources: tl.tensor,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    tile = tiles + 4 * tl.program_id(1)
    if tl.load(tile) == 0:
        return
    op, cell, row, exists = _tile(tile, ROWS)
    second = tl.load(sources + 2 * cell + 1, exists, 0)[:, None]
    exists = exists[:, None]
    unit = (tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS))[None, :]
    at = row * WIDTH + unit
    gate = gates + cell[:, None] * 4 * WIDTH + unit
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


@triton.jit
def backward_inputs(
    tiles: tl.tensor,
    gates: tl.tensor,
    weights: tl.tensor,
    d_values: tl.tensor,
    sources: tl.tensor,
    masks: tl.tensor,
    mask_of_cell: tl.tensor,
    WIDTH: tl.constexpr,
    DROPOUT: tl.constexpr,
    ROWS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    tile = tiles + 4 * tl.program_id(1)
    if tl.load(tile) == 0:
        return
    op, cell, _, exists = _tile(tile, ROWS)
    first_column = tl.program_id(0) * DEPTH
    inner = tl.arange(0, DEPTH)
    column = (first_column + inner)[None, :]
    source = tl.load(sources + 2 * cell + first_column // WIDTH, exists, 0)[:, None]
    gates += cell[:, None] * 4 * WIDTH + inner[None, :]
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

    def __init__(self, graphs: bool = True) -> None:
        self.graphs = graphs

    def _run(self, tape: Tape, launch: Callable[..., None], *arguments: Hashable) -> None:
        if self.graphs:
            tape.space.replay(launch, *arguments)
        else:
            launch(*arguments)

    def forward(self, tape: Tape) -> None:
        self._weights, biases = _padded(tape)
        self._graphs = tape.space.hold("tiles", _tiles(tape)).split(LAUNCHES)
        buffers = (tape.values, tape.memory, tape.gates, self._weights, biases, tape.sources)
        for tiles in self._graphs:
            self._run(tape, _forward, tiles, tape.width, tape.masks, tape.mask_of_cell, *buffers)

    def backward(self, tape: Tape, d_values: Tensor, d_memory: Tensor) -> None:
        dropout = (tape.masks, tape.mask_of_cell)
        buffers = (tape.values, tape.memory, tape.gates, d_values, d_memory, tape.sources)
        for tiles in reversed(self._graphs):
            self._run(tape, _backward, tiles, tape.width, self._weights, *dropout, *buffers)


def _forward(
    launches: Tensor, width: int, masks: Tensor | None, mask_of_cell: Tensor, *buffers: Tensor
) -> None:
    sizes = (width, masks is not None, ROWS, COLUMNS, DEPTH)
    for tiles in launches:
        forward_wave[width // COLUMNS, TILES](
            tiles, *buffers, masks, mask_of_cell, *sizes, num_stages=2
        )


def _backward(
    launches: Tensor,
    width: int,
    weights: Tensor,
    masks: Tensor | None,
    mask_of_cell: Tensor,
    *buffers: Tensor,
) -> None:
    _, _, gates, d_values, _, sources = buffers
    sizes = (width, masks is not None, ROWS, DEPTH)
    for tiles in reversed(launches.unbind()):
        backward_gates[width // COLUMNS, TILES](tiles, *buffers, width, ROWS, COLUMNS)
        backward_inputs[2 * width // DEPTH, TILES](
            tiles, gates, weights, d_values, sources, masks, mask_of_cell, *sizes
        )


def _padded(tape: Tape) -> tuple[Tensor, Tensor]:
    shape, dtype = (len(tape.cells), 4, tape.width), tape.values.dtype
    weights = tape.space.take("weights", *shape, 2, tape.width, dtype=dtype).zero_()
    biases = tape.space.take("biases", *shape, dtype=dtype).zero_()
    for op, cell in enumerate(tape.cells):
        weight = cell.weight.detach().unflatten(0, (-1, cell.second))
        padded = weights[op, : len(weight), : cell.second]
        padded[:, :, 0, : cell.first] = weight[:, :, : cell.first]
        padded[:, :, 1, : cell.second] = weight[:, :, cell.first :]
        biases[op, : len(weight), : cell.second] = cell.bias.detach().view(-1, cell.second)
    return weights, biases


def _tiles(tape: Tape) -> Tensor:
    """[launches, TILES, 4]: the cells left in the group, its operation, the first cell and row."""
    counts = -((tape.groups[:, 2] - tape.groups[:, 3]) // ROWS)
    waves, ops, starts, stops = np.repeat(tape.groups, counts, axis=0).T
    starts += ROWS * ranges(np.zeros_like(counts), counts)
    slot = (np.arange(len(waves)) - np.searchsorted(waves, waves)) % TILES
    launch = np.cumsum(slot == 0) - 1
    table = np.zeros(((launch[-1] // LAUNCHES + 1) * LAUNCHES, TILES, 4), np.int64)
    table[launch, slot] = np.stack([stops - starts, ops, starts, tape.first_cell + starts], 1)
    return torch.from_numpy(table)
