"""The buffers of one training batch, which both back ends of the cell fill alike."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from rnng.backend.buffers import Workspace
from rnng.models.network.parameters import COMPOSE, STACK, Cell


@dataclass
class Tape:
    """Rows are `width` wide. Narrower vectors sit at the left, with zeros beside them."""

    space: Workspace  # holds every tensor here
    cells: list[Cell]  # one for each operation
    sources: Tensor  # as in `Indices`
    groups: np.ndarray  # as in `Schedule`
    first_cell: int  # its row in `values`
    width: int
    values: Tensor  # [rows, width]
    memory: Tensor  # [rows, width], the LSTMs' cell states
    gates: Tensor  # [cells, 4, width], overwritten by their gradients
    masks: Tensor | None  # [any, 2, width]
    mask_of_cell: Tensor

    def read(self, sources: Tensor) -> Tensor:
        """Both inputs of some cells: [n, 2, width]."""
        return self.values.index_select(0, sources.view(-1)).view(-1, 2, self.width)

    def drop(self, op: int, cells: Tensor | slice, reads: Tensor) -> None:
        if self.masks is not None and has_dropout(op):
            reads.mul_(self.masks.index_select(0, self.mask_of_cell[cells]))

    def side_by_side(self, op: int, reads: Tensor) -> Tensor:
        """The inputs as the operation's weight takes them."""
        cell = self.cells[op]
        if cell.first == cell.second == self.width:
            return reads.flatten(1)
        return torch.cat([reads[:, 0, : cell.first], reads[:, 1, : cell.second]], 1)

    def used_gates(self, op: int) -> Tensor:
        """The columns of `gates` that this operation fills."""
        return self.gates[:, : 1 if op == COMPOSE else 4, : self.cells[op].second]


def has_dropout(op: int) -> bool:
    return op == COMPOSE or op > STACK
