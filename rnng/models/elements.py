"""Stack elements in preallocated columns, for arenas of any model."""

from collections.abc import Sequence

import torch
from torch import Tensor

from decoding.protocol import ArenaFullError, Room
from rnng.backend.buffers import reserve

BELOW = 0
_MOST_ELEMENTS = 2**24


class Elements:
    """Elements are appended and never changed. Element 0 is the bottom, and lies on itself.

    `links` holds integer fields. The first `n_pointers` name elements further down the
    same stack, and the very first names the one directly below.
    """

    def __init__(
        self,
        n_fields: int,
        n_pointers: int,
        columns: Sequence[tuple[int, torch.dtype]],
        room: Room,
        device: torch.device,
    ) -> None:
        columns = [(n_fields, torch.long), *columns]
        each = sum(width * dtype.itemsize for width, dtype in columns)
        self.capacity = max(2, min(room.capacity(each), _MOST_ELEMENTS))
        self.links, *self.columns = (
            reserve(self.capacity, width, dtype=dtype, device=device) for width, dtype in columns
        )
        self.n_pointers, self.size = n_pointers, 0
        self._block = 2048 if device.type == "cpu" else _MOST_ELEMENTS  # rows that stay in cache

    def extend(self, n: int) -> slice:
        if self.size + n > self.capacity:
            raise ArenaFullError
        self.size += n
        return slice(self.size - n, self.size)

    def append(self, links: Tensor) -> Tensor:
        new = self.extend(len(links))
        self.links[new] = links
        return torch.arange(new.start, new.stop, device=links.device)

    def keep(self, states: Tensor) -> Tensor:
        """Drop the elements that are on none of these stacks. Order is preserved."""
        jump = self.links[: self.size, BELOW].contiguous()
        reached = torch.zeros_like(jump, dtype=torch.bool).index_fill_(0, states.flatten(), True)
        # Pointer doubling: after round r, everything within 2^r of a kept top is marked.
        while True:
            reached.index_fill_(0, jump * reached, True)
            if not jump.any():
                break
            jump = jump.index_select(0, jump)
        (survivors,) = reached.nonzero(as_tuple=True)
        number = reached.cumsum(0) - 1
        self.size = len(survivors)
        # The bottom of a long sentence's stack is already in its place.
        n_unmoved = int(reached.cumprod(0).sum())
        for start in range(n_unmoved, self.size, self._block):
            moving = survivors[start : start + self._block]
            for column in (self.links, *self.columns):
                column[start : start + len(moving)] = column.index_select(0, moving)
        pointers = self.links[: self.size, : self.n_pointers]
        pointers.copy_(number[pointers])
        return number[states]
