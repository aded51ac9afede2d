"""The cell in PyTorch operations, for any device.

Only the matrix products are done operation by operation; the rest takes a whole wave at once.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import torch
from torch import Tensor

from rnng.backend.products import Linear
from rnng.models.network.lstm import lstm_gradients, lstm_update
from rnng.models.network.parameters import COMPOSE
from rnng.models.network.waves.tape import Tape


class _Wave(NamedTuple):
    cells: slice
    lstm: slice  # its first cells; the others compose
    groups: list[tuple[int, slice, slice]]  # operation, its cells, and their place in the wave


@dataclass
class TorchCells:
    alignment: int = 1

    def forward(self, tape: Tape) -> None:
        layers = [Linear(*cell.forward_parameters(tape.values.dtype)) for cell in tape.cells]
        outputs, states = tape.values[tape.first_cell :], tape.memory[tape.first_cell :]
        previous, blank = tape.sources[:, 1].contiguous(), _blank(tape)
        for cells, lstm, groups in _waves(tape):
            reads = tape.read(tape.sources[cells])
            gates = blank(lstm.stop - lstm.start, 4)
            for op, members, place in groups:
                own, units = reads[place], tape.cells[op].second
                tape.drop(op, members, own)
                product = layers[op](tape.side_by_side(op, own))
                if op == COMPOSE:
                    outputs[members] = torch.nn.functional.pad(
                        product.relu_(), (0, tape.width - units)
                    )
                else:
                    gates[place, :, :units] = product.view(-1, 4, units)
            below = tape.memory.index_select(0, previous[lstm])
            lstm_update(gates.flatten(1), below, outputs[lstm], states[lstm])
            tape.gates[lstm] = gates

    def backward(self, tape: Tape, d_values: Tensor, d_memory: Tensor) -> None:
        layers = [Linear(cell.weight.detach().to(tape.values.dtype).T) for cell in tape.cells]
        used = [tape.used_gates(op) for op in range(len(layers))]
        outputs, states, d_outputs, d_states = (
            rows[tape.first_cell :] for rows in (tape.values, tape.memory, d_values, d_memory)
        )
        previous, blank = tape.sources[:, 1].contiguous(), _blank(tape)
        for cells, lstm, groups in reversed(_waves(tape)):
            below = previous[lstm]
            d_below = lstm_gradients(
                tape.gates[lstm].flatten(1),
                tape.memory.index_select(0, below),
                states[lstm],
                d_outputs[lstm],
                d_states[lstm],
            )
            d_memory.index_add_(0, below, d_below)
            d_reads = blank(cells.stop - cells.start, 2)
            for op, members, place in groups:
                if op == COMPOSE:
                    tape.gates[members, 0] = d_outputs[members] * outputs[members].sign()
                own = d_reads[place]
                _set_apart(own, layers[op](used[op][members].flatten(1)), tape.cells[op].first)
                tape.drop(op, members, own)
            d_values.index_add_(0, tape.sources[cells].view(-1), d_reads.flatten(0, 1))


def _waves(tape: Tape) -> list[_Wave]:
    waves = []
    for _, members in groupby(tape.groups.tolist(), itemgetter(0)):
        groups = [group[1:] for group in members]
        first, (last_op, last_start, stop) = groups[0][1], groups[-1]
        waves.append(
            _Wave(
                slice(first, stop),
                slice(first, last_start if last_op == COMPOSE else stop),
                [(op, slice(a, b), slice(a - first, b - first)) for op, a, b in groups],
            )
        )
    return waves


def _blank(tape: Tape) -> Callable[[int, int], Tensor]:
    """Makes scratch rows, with zeros wherever a narrow operation would not write."""
    full = all(cell.first == cell.second == tape.width for cell in tape.cells)
    make = tape.memory.new_empty if full else tape.memory.new_zeros
    return lambda *shape: make(*shape, tape.width)


def _set_apart(reads: Tensor, joined: Tensor, first: int) -> None:
    if joined.shape[1] == 2 * reads.shape[2]:
        reads.copy_(joined.view_as(reads))
    else:
        reads[:, 0, :first] = joined[:, :first]
        reads[:, 1, : joined.shape[1] - first] = joined[:, first:]
