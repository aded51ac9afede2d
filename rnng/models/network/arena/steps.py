"""The network's LSTMs as decoding runs them: one step for many analyses at once.

Analyses share most of their parts, so each product is taken once for each distinct part, and
a step gathers its rows from those products.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rnng.backend import choice, devices
from rnng.backend.products import Linear
from rnng.models.network.lstm import lstm_update
from rnng.models.network.parameters import STACK, Cell, Network

State = tuple[Tensor, Tensor]  # hidden and cell
_IN_ORDER = np.empty(0, np.int64)


class Rows(NamedTuple):
    """`table[places]`, not yet gathered. Without places, the table itself."""

    table: Tensor
    places: Tensor | None = None

    def gathered(self) -> Tensor:
        return self.table if self.places is None else self.table.index_select(0, self.places)


def lstm_step(inputs: Rows, recurrent: Rows, previous: Rows, hidden: Tensor, cell: Tensor) -> None:
    """Write the state that follows `previous` under the sum of two terms. May spoil `inputs`."""
    terms = (inputs, recurrent, previous)
    device, dtype = hidden.device, hidden.dtype
    if choice.suits_triton(device, dtype):
        path, step = choice.TRITON_STEP, _triton_step
    elif choice.suits_numba(device, dtype):
        path, step = choice.NUMBA, _numba_step
    else:
        return _plain_step(*terms, hidden, cell)
    # Triton compiles a kernel for each width and each set of terms that need gathering.
    variant = (device, dtype, hidden.shape[1], *(term.places is None for term in terms))
    if not (len(hidden) and choice.proven(path, variant, partial(_try, step, terms, hidden, cell))):
        step = _plain_step
    return step(*terms, hidden, cell)


def _plain_step(inputs: Rows, recurrent: Rows, previous: Rows, *state: Tensor) -> None:
    lstm_update(inputs.gathered().add_(recurrent.gathered()), previous.gathered(), *state)


def _triton_step(inputs: Rows, recurrent: Rows, previous: Rows, *state: Tensor) -> None:
    from rnng.models.network.arena.step_kernel import fused_step

    fused_step(*inputs, *recurrent, *previous, *state)


def _numba_step(inputs: Rows, recurrent: Rows, previous: Rows, *state: Tensor) -> None:
    from rnng.backend.compiled import as_array
    from rnng.models.network.lstm_loops import decoding_step

    tensors = (*inputs, *recurrent, *previous, *state)
    decoding_step(*(_IN_ORDER if x is None else as_array(x) for x in tensors))


def _try(step: Callable[..., None], terms: Sequence[Rows], hidden: Tensor, cell: Tensor) -> None:
    found, wanted = ([torch.zeros_like(hidden), torch.zeros_like(cell)] for _ in range(2))
    step(*terms, *found)
    _plain_step(Rows(terms[0].gathered().clone()), terms[1], terms[2], *wanted)
    for fused, plain in zip(found, wanted, strict=True):
        choice.require_close(fused.to(hidden.dtype), plain)


def runs(index: Tensor) -> tuple[Tensor, Tensor | None]:
    """One entry for each run of equal ones, and the places that restore them if any are lost."""
    if devices.waits_for_results(index.device):
        return index, None
    distinct, places = index.unique_consecutive(return_inverse=True)
    return distinct, places if len(distinct) < len(index) else None


class Halves(NamedTuple):
    from_input: Linear
    from_hidden: Linear  # has the bias

    @classmethod
    def of(cls, cell: Cell, like: Tensor) -> "Halves":
        weight, bias = (x.to(like.device) for x in cell.forward_parameters(like.dtype))
        return cls(Linear(weight[:, : cell.first]), Linear(weight[:, cell.first :], bias))


class StackLSTM:
    def __init__(self, network: Network, like: Tensor) -> None:
        self._layers = [Halves.of(cell, like) for cell in network.operations[STACK:]]
        self._context = Linear(network.context.weight.to(like), network.context.bias.to(like))
        self.input_gates = self._layers[0].from_input

    def step(
        self,
        inputs: Rows,
        below: Tensor,
        old: Sequence[State],
        new: Sequence[State],
        contexts: Tensor,
    ) -> None:
        """From the `input_gates` of elements and the states `old[below]`, fill the last two."""
        parents, places = runs(below)  # siblings are neighbours
        for depth, layer in enumerate(self._layers):
            hidden, cell = old[depth]
            if depth:
                inputs = Rows(layer.from_input(new[depth - 1][0]))
            recurrent = layer.from_hidden(hidden.index_select(0, parents))
            lstm_step(inputs, Rows(recurrent, places), Rows(cell, below), *new[depth])
        torch.clamp_min(self._context(new[-1][0]), 0, out=contexts)
