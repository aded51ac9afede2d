"""Training: run a schedule's waves forward, and walk them backward for the gradients.

One autograd function owns the buffers, because autograd over writes into a large buffer
would copy it at every wave. Only the cell has two back ends.
"""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from rnng.models.network import COMPOSE, STACK, Cell
from rnng.models.primitives import Linear, lstm_update, outer_sum, reserve, tanh
from rnng.models.schedule import Schedule
from rnng.text.trees import stable_order


@dataclass
class Tape:
    """The buffers of one batch. Rows are `width` wide; narrower vectors sit at the left.

    Cells are kept in wave order in `values` and `memory`, and in order of operation in
    `reads` and `gates`, where each operation's weight gradient is then one product.
    """

    cells: list[Cell]
    weights: list[Tensor]
    biases: list[Tensor]
    sources: Tensor
    groups: np.ndarray  # [groups, 5]: wave, operation, first cell, end cell, place in `gates`
    first_cell: int  # its row in `values`
    width: int
    values: Tensor  # [rows, width]
    memory: Tensor  # [rows, width], the LSTMs' cell states
    reads: Tensor  # [cells, 2, width], both inputs after dropout
    gates: Tensor  # [cells, 4 width], overwritten by their gradients
    masks: Tensor | None  # [any, 2, width]
    mask_of_cell: Tensor


class Backend(Protocol):
    alignment: int  # of `Tape.width`

    def forward(self, tape: Tape) -> None: ...

    def backward(self, tape: Tape, d_values: Tensor, d_memory: Tensor) -> None:
        """Add to the gradients of the rows read, and leave the gates' gradients in `gates`."""

    def used_gates(self, gates: Tensor, n_gates: int, units: int) -> Tensor:
        """The columns that a cell of this size fills."""


class TorchCells:
    """The cell in PyTorch operations, for any device."""

    alignment = 1

    def forward(self, tape: Tape) -> None:
        layers = [Linear(w, b) for w, b in zip(tape.weights, tape.biases, strict=True)]
        previous = tape.sources[:, 1].contiguous()
        for _, op, start, stop, place in tape.groups.tolist():
            cell, size = tape.cells[op], stop - start
            reads = tape.reads[place : place + size]
            sources = tape.sources[start:stop].view(-1)
            torch.index_select(tape.values, 0, sources, out=reads.view(-1, tape.width))
            _drop(tape, op, start, stop, reads)
            gates = tape.gates[place : place + size, : len(cell.bias)]
            gates.copy_(layers[op](side_by_side(cell, reads)))
            rows = slice(tape.first_cell + start, tape.first_cell + stop)
            output = tape.values[rows, : cell.second]
            if cell.lstm:
                memory = tape.memory[:, : cell.second]
                lstm_update(
                    gates, memory.index_select(0, previous[start:stop]), output, memory[rows]
                )
            else:
                output.copy_(gates.relu_())

    def backward(self, tape: Tape, d_values: Tensor, d_memory: Tensor) -> None:
        layers = [Linear(weight.T) for weight in tape.weights]
        previous = tape.sources[:, 1].contiguous()
        sigmoid_back, tanh_back = torch.ops.aten.sigmoid_backward, torch.ops.aten.tanh_backward
        for _, op, start, stop, place in reversed(tape.groups.tolist()):
            cell, size = tape.cells[op], stop - start
            rows = slice(tape.first_cell + start, tape.first_cell + stop)
            gates = tape.gates[place : place + size, : len(cell.bias)]
            d_output = d_values[rows, : cell.second]
            if cell.lstm:
                memory, d_states = tape.memory[:, : cell.second], d_memory[:, : cell.second]
                i, f, g, o = gates.to(memory.dtype).chunk(4, 1)
                squashed = tanh(memory[rows])
                d_state = tanh_back(d_output * o, squashed).add_(d_states[rows])
                d_states.index_add_(0, previous[start:stop], d_state * f)
                d_gates = [
                    sigmoid_back(d_state * g, i),
                    sigmoid_back(memory.index_select(0, previous[start:stop]).mul_(d_state), f),
                    tanh_back(d_state * i, g),
                    sigmoid_back(squashed.mul_(d_output), o),
                ]
                torch.cat(d_gates, 1, out=gates)
            else:
                gates.copy_(d_output * (gates > 0))
            d_reads = _apart(cell, layers[op](gates), tape.width).to(d_values.dtype)
            _drop(tape, op, start, stop, d_reads)
            d_values.index_add_(0, tape.sources[start:stop].view(-1), d_reads.view(-1, tape.width))

    def used_gates(self, gates: Tensor, n_gates: int, units: int) -> Tensor:
        return gates[:, : n_gates * units]


def _has_dropout(op: Any) -> Any:
    return (op == COMPOSE) | (op > STACK)


def _drop(tape: Tape, op: int, start: int, stop: int, reads: Tensor) -> None:
    if tape.masks is not None and _has_dropout(op):
        reads.mul_(tape.masks.index_select(0, tape.mask_of_cell[start:stop]))


def side_by_side(cell: Cell, reads: Tensor) -> Tensor:
    if cell.first == cell.second == reads.shape[2]:
        return reads.flatten(1)
    return torch.cat([reads[:, 0, : cell.first], reads[:, 1, : cell.second]], 1)


def _apart(cell: Cell, joined: Tensor, width: int) -> Tensor:
    if cell.first == cell.second == width:
        return joined.view(-1, 2, width)
    reads = joined.new_zeros(len(joined), 2, width)
    reads[:, 0, : cell.first], reads[:, 1, : cell.second] = joined.split(
        [cell.first, cell.second], 1
    )
    return reads


N_MASKS = 512


def _dropout_masks(rate: float, ops: np.ndarray, like: Tensor) -> tuple[Tensor | None, Tensor]:
    """Each cell takes one of a batch's N_MASKS masks: far cheaper than a draw for each unit.

    Between layers only the input is dropped; in the composition, both ends are.
    """
    if not rate:
        return None, torch.zeros(1, dtype=torch.long, device=like.device)
    masks = torch.rand(1 + 2 * N_MASKS, 2, like.shape[1], device=like.device)
    masks = (masks >= rate).to(like.dtype) / (1 - rate)
    masks[0] = masks[1 : 1 + N_MASKS, 1] = 1
    choice = 1 + torch.randint(N_MASKS, ops.shape).numpy() + N_MASKS * (ops == COMPOSE)
    return masks, torch.from_numpy(choice * _has_dropout(ops)).to(like.device, non_blocking=True)


class Waves(torch.autograd.Function):
    """From embedded inputs to the top of the stack LSTM before each action."""

    @staticmethod
    def forward(
        ctx: Any,
        backend: Backend,
        schedule: Schedule,
        cells: list[Cell],
        dropout: float,
        inputs: Tensor,
        *parameters: Tensor,
    ) -> Tensor:
        dtype, device = inputs.dtype, inputs.device
        width = -(-max(cell.second for cell in cells) // backend.alignment) * backend.alignment
        n_cells, first_cell = len(schedule.sources), 1 + len(inputs)
        ops, sizes = schedule.groups[:, 1], schedule.groups[:, 3] - schedule.groups[:, 2]
        by_op = stable_order(ops)
        places = np.empty_like(sizes)
        places[by_op] = np.cumsum(sizes[by_op]) - sizes[by_op]
        values = reserve(first_cell + n_cells, width, dtype=dtype, device=device)
        values[:first_cell] = 0
        values[1:first_cell, : inputs.shape[1]] = inputs
        exact = torch.promote_types(dtype, torch.float32)
        memory = reserve(first_cell + n_cells, width, dtype=exact, device=device)
        memory[0] = 0
        tape = Tape(
            cells,
            [weight.to(dtype) for weight in parameters[0::2]],
            [bias.to(dtype) for bias in parameters[1::2]],
            schedule.sources,
            np.column_stack([schedule.groups, places]),
            first_cell,
            width,
            values,
            memory,
            reserve(n_cells, 2, width, dtype=dtype, device=device),
            reserve(n_cells, 4 * width, dtype=dtype, device=device),
            *_dropout_masks(dropout, np.repeat(ops, sizes), values),
        )
        backend.forward(tape)
        ctx.state = backend, tape, schedule.contexts, inputs.shape[1]
        return values[:, : cells[-1].second].index_select(0, schedule.contexts)

    @staticmethod
    def backward(ctx: Any, *d_outputs: Tensor) -> tuple[Tensor | None, ...]:
        backend, tape, contexts, input_width = ctx.state
        del ctx.state
        d_values, d_memory = (
            reserve(*tape.memory.shape, dtype=tape.memory.dtype, device=tape.memory.device).zero_()
            for _ in range(2)
        )
        d_values[contexts, : d_outputs[0].shape[1]] = d_outputs[0].to(d_values.dtype)
        backend.backward(tape, d_values, d_memory)
        sizes = np.bincount(
            tape.groups[:, 1], tape.groups[:, 3] - tape.groups[:, 2], len(tape.cells)
        )
        sizes = sizes.astype(int).tolist()
        gradients = []
        for cell, gates, reads in zip(
            tape.cells, tape.gates.split(sizes), tape.reads.split(sizes), strict=True
        ):
            gates = backend.used_gates(gates, 4 if cell.lstm else 1, cell.second)
            gradients += [outer_sum(gates, side_by_side(cell, reads)), gates.sum(0)]
        return None, None, None, None, d_values[1 : tape.first_cell, :input_width], *gradients
