"""Training: run a schedule's waves forward, and walk them backward for the gradients.

One autograd function owns the buffers, because autograd over writes into a large buffer
would copy it at every wave. Only the cell has two back ends.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor

from rnng.backend.buffers import Workspace
from rnng.backend.products import dropout_mask, outer_sum
from rnng.models.network.parameters import COMPOSE, STACK, Cell
from rnng.models.network.waves.schedule import Indices, Schedule
from rnng.models.network.waves.tape import Tape, has_dropout

_N_MASKS = 512
_CPU_BLOCK = 2048  # cells whose share of a weight's gradient is taken at once


class Backend(Protocol):
    alignment: int  # of `Tape.width`

    def forward(self, tape: Tape) -> None: ...

    def backward(self, tape: Tape, d_values: Tensor, d_memory: Tensor) -> None:
        """Add to the gradients of the rows read, and leave the gates' gradients in `gates`."""


class Waves(torch.autograd.Function):
    """From embedded inputs to the top of the stack LSTM before each action."""

    @staticmethod
    def forward(ctx: Any, one_pass: "Pass", inputs: Tensor, *parameters: Tensor) -> Tensor:
        tops = one_pass.forward(inputs)
        # So that autograd refuses to go back once another batch has used the buffers.
        ctx.save_for_backward(one_pass.tape.values)
        ctx.one_pass = one_pass
        return tops

    @staticmethod
    def backward(ctx: Any, *d_outputs: Tensor) -> tuple[Tensor | None, ...]:
        _, one_pass = ctx.saved_tensors, ctx.one_pass
        del ctx.one_pass
        return None, *one_pass.backward(*d_outputs)


@dataclass
class Pass:
    """One batch's way through the waves and back."""

    backend: Backend
    space: Workspace
    schedule: Schedule
    indices: Indices
    cells: list[Cell]
    dropout: float

    def forward(self, inputs: Tensor) -> Tensor:
        """From [input rows, embedding] to [actions, hidden]."""
        self._members = self.indices.cells_by_op.split(self.schedule.op_sizes)
        self.tape = self._blank_tape(inputs)
        self.backend.forward(self.tape)
        return self.tape.values[:, : self.cells[-1].second].index_select(0, self.indices.contexts)

    def _blank_tape(self, inputs: Tensor) -> Tape:
        space, dtype, alignment = self.space, inputs.dtype, self.backend.alignment
        width = -(-max(cell.second for cell in self.cells) // alignment) * alignment
        n_cells, first_cell = len(self.indices.sources), 1 + len(inputs)
        values = space.take("values", first_cell + n_cells, width, dtype=dtype)
        values[:first_cell] = 0
        values[1:first_cell, : inputs.shape[1]] = inputs
        exact = torch.promote_types(dtype, torch.float32)
        memory = space.take("memory", first_cell + n_cells, width, dtype=exact)
        memory[0] = 0
        return Tape(
            space,
            self.cells,
            space.hold("sources", self.indices.sources),
            self.schedule.groups,
            first_cell,
            width,
            values,
            memory,
            space.take("gates", n_cells, 4, width, dtype=dtype),
            *_dropout_masks(space, self.dropout, self._members, values),
        )

    def backward(self, d_tops: Tensor) -> list[Tensor]:
        """The gradients of the inputs, and then of each operation's weight and bias."""
        tape = self.tape
        d_values, d_memory = (
            tape.space.take(name, *tape.values.shape, dtype=tape.memory.dtype).zero_()
            for name in ("d_values", "d_memory")
        )
        d_tops = d_tops.to(d_values.dtype)
        d_values[:, : d_tops.shape[1]].index_copy_(0, self.indices.contexts, d_tops)
        self.backend.backward(tape, d_values, d_memory)
        gradients = [d_values[1 : tape.first_cell, : self.cells[STACK].first]]
        for op, members in enumerate(self._members):
            gradients += _parameter_gradients(tape, op, members)
        return gradients


def _parameter_gradients(tape: Tape, op: int, members: Tensor) -> tuple[Tensor, Tensor]:
    cell = tape.cells[op]
    d_weight, d_bias = torch.zeros_like(cell.weight), torch.zeros_like(cell.bias)
    for block in members.split(_CPU_BLOCK) if members.is_cpu else [members]:
        d_gates = tape.used_gates(op).index_select(0, block).flatten(1)
        reads = tape.read(tape.sources.index_select(0, block))
        tape.drop(op, block, reads)
        d_weight += outer_sum(d_gates, tape.side_by_side(op, reads))
        d_bias += d_gates.sum(0)
    return d_weight, d_bias


def _dropout_masks(
    space: Workspace, rate: float, members: Sequence[Tensor], like: Tensor
) -> tuple[Tensor | None, Tensor]:
    """Each cell takes one of a batch's few masks: far cheaper than a draw for each unit.

    Between layers only the input is dropped; in the composition, both ends are.
    """
    mask_of_cell = space.take("mask_of_cell", sum(map(len, members)), dtype=torch.long).zero_()
    if not rate:
        return None, mask_of_cell
    masks = space.take("masks", 1 + 2 * _N_MASKS, 2, like.shape[1], dtype=like.dtype)
    masks.copy_(dropout_mask(masks, rate))
    masks[0].fill_(1)
    masks[1 : 1 + _N_MASKS, 1].fill_(1)
    for op, some in enumerate(members):
        if has_dropout(op):
            first = 1 + _N_MASKS * (op == COMPOSE)
            mask_of_cell.index_copy_(0, some, torch.randint_like(some, first, first + _N_MASKS))
    return masks, mask_of_cell
