"""The cell for a CPU: each group is one compiled loop on either side of its matrix product."""

from typing import Any

import numpy as np
from numpy import ndarray
from torch import Tensor

from rnng.backend.compiled import as_array, kernel, put, widened
from rnng.backend.products import Linear, rounded_rows
from rnng.models.network.lstm_loops import training_gradients, training_step
from rnng.models.network.parameters import COMPOSE
from rnng.models.network.waves.tape import Tape, has_dropout


class NumbaCells:
    alignment = 1

    def forward(self, tape: Tape) -> None:
        layers = [Linear(*cell.forward_parameters(tape.values.dtype)) for cell in tape.cells]
        values, memory, gates, sources = _arrays(tape)
        if any(cell.second < tape.width for cell in tape.cells):  # the loops leave the rest alone
            tape.values[tape.first_cell :] = 0
        most = rounded_rows(int(np.diff(tape.groups[:, 2:]).max()))
        scratch = [tape.values.new_zeros(most, cell.first + cell.second) for cell in tape.cells]
        reads, masks = list(map(as_array, scratch)), _Masks(tape)
        for _, op, start, stop in tape.groups.tolist():
            cell, own, row = tape.cells[op], sources[start:stop], tape.first_cell + start
            _gather(values, own, cell.first, *masks.of(op, start), reads[op])
            products = layers[op](scratch[op][: rounded_rows(len(own))])
            if op == COMPOSE:
                tape.values[row : row + len(own), : cell.second] = products[: len(own)].relu_()
            else:
                training_step(as_array(products), own, row, values, memory, gates[start:stop])

    def backward(self, tape: Tape, d_values: Tensor, d_memory: Tensor) -> None:
        layers = [Linear(cell.weight.detach().to(tape.values.dtype).T) for cell in tape.cells]
        used, masks = [tape.used_gates(op) for op in range(len(layers))], _Masks(tape)
        values, memory, gates, sources = _arrays(tape)
        d_rows = as_array(d_values), as_array(d_memory)
        for _, op, start, stop in reversed(tape.groups.tolist()):
            cell, own, row = tape.cells[op], sources[start:stop], tape.first_cell + start
            if op == COMPOSE:
                _through_relu(values[row:], d_rows[0][row:], gates[start:stop])
            else:
                training_gradients(own, row, cell.second, memory, gates[start:stop], *d_rows)
            d_reads = layers[op](used[op][start:stop].flatten(1))
            _scatter(as_array(d_reads), own, cell.first, *masks.of(op, start), d_rows[0])


def _arrays(tape: Tape) -> list[Any]:
    return [as_array(x) for x in (tape.values, tape.memory, tape.gates, tape.sources)]


class _Masks:
    def __init__(self, tape: Tape) -> None:
        self._none = as_array(tape.values.new_empty(0, 2, tape.width))
        self._masks = self._none if tape.masks is None else as_array(tape.masks)
        self._of_cell = as_array(tape.mask_of_cell)

    def of(self, op: int, start: int) -> tuple[ndarray, ndarray]:
        """The masks, or an empty table of them, and which one each cell from `start` on takes."""
        return self._masks if has_dropout(op) else self._none, self._of_cell[start:]


@kernel
def _gather(
    values: ndarray, sources: ndarray, first: int, masks: ndarray, mask_of: ndarray, reads: ndarray
) -> None:
    """Each cell's two inputs side by side, after dropout. The first is `first` wide."""
    for n in range(len(sources)):
        for side in range(2):
            source, target = (
                values[sources[n, side]],
                reads[n, first:] if side else reads[n, :first],
            )
            if len(masks):
                mask = masks[mask_of[n], side]
                for u in range(len(target)):
                    put(target, u, widened(source[u]) * widened(mask[u]))
            else:
                for u in range(len(target)):
                    target[u] = source[u]


@kernel
def _scatter(
    reads: ndarray, sources: ndarray, first: int, masks: ndarray, mask_of: ndarray, rows: ndarray
) -> None:
    """The way back through `_gather`, for gradients."""
    for n in range(len(sources)):
        for side in range(2):
            target, part = rows[sources[n, side]], reads[n, first:] if side else reads[n, :first]
            if len(masks):
                mask = masks[mask_of[n], side]
                for u in range(len(part)):
                    target[u] += widened(part[u]) * widened(mask[u])
            else:
                for u in range(len(part)):
                    target[u] += widened(part[u])


@kernel
def _through_relu(outputs: ndarray, d_outputs: ndarray, gates: ndarray) -> None:
    for n in range(len(gates)):
        output, d_output, d_gate = outputs[n], d_outputs[n], gates[n, 0]
        for u in range(len(d_gate)):
            put(d_gate, u, d_output[u] if widened(output[u]) > 0 else np.float32(0))
