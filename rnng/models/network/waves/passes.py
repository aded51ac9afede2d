"""Training: run a schedule's waves forward, and walk them backward for the gradients.

One autograd function owns the buffers, because autograd over writes into a large buffer
would copy it at every wave. Only the cell has two back ends.
"""

from collections.abc import Sequence
from typing import Any, Protocol

import torch
from torch import Tensor

from rnng.backend.buffers import Workspace
from rnng.backend.products import dropout_mask, outer_sum
from rnng.models.network.parameters import COMPOSE, Cell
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
    def forward(
        ctx: Any,
        backend: Backend,
        space: Workspace,
        schedule: Schedule,
        indices: Indices,
        cells: list[Cell],
        dropout: float,
        inputs: Tensor,
        *parameters: Tensor,
    ) -> Tensor:
        dtype = inputs.dtype
        width = -(-max(cell.second for cell in cells) // backend.alignment) * backend.alignment
        members = indices.cells_by_op.split(schedule.op_sizes)
        n_cells, first_cell = len(indices.sources), 1 + len(inputs)
        values = space.take("values", first_cell + n_cells, width, dtype=dtype)
        values[:first_cell] = 0
        values[1:first_cell, : inputs.shape[1]] = inputs
        exact = torch.promote_types(dtype, torch.float32)
        memory = space.take("memory", first_cell + n_cells, width, dtype=exact)
        memory[0] = 0
        tape = Tape(
            space,
            cells,
            space.hold("sources", indices.sources),
            schedule.groups,
            first_cell,
            width,
            values,
            memory,
            space.take("gates", n_cells, 4, width, dtype=dtype),
            *_dropout_masks(space, dropout, members, values),
        )
        backend.forward(tape)
        # So that autograd refuses to go back once another batch has used the buffers.
        ctx.save_for_backward(values)
        ctx.state = backend, tape, members, indices.contexts, inputs.shape[1]
        return values[:, : cells[-1].second].index_select(0, indices.contexts)

    @staticmethod
    def backward(ctx: Any, *d_outputs: Tensor) -> tuple[Tensor | None, ...]:
        (values,), (d_tops,) = ctx.saved_tensors, d_outputs
        backend, tape, members, contexts, input_width = ctx.state
        del ctx.state
        d_values, d_memory = (
            tape.space.take(name, *values.shape, dtype=tape.memory.dtype).zero_()
            for name in ("d_values", "d_memory")
        )
        d_values[:, : d_tops.shape[1]].index_copy_(0, contexts, d_tops.to(d_values.dtype))
        backend.backward(tape, d_values, d_memory)
        gradients = [d_values[1 : tape.first_cell, :input_width]]
        for op, some in enumerate(members):
            gradients += _parameter_gradients(tape, op, some)
        return *[None] * 6, *gradients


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
