"""Large buffers, and work on them that is recorded once and replayed."""

import math
from collections.abc import Callable, Hashable
from functools import cache, cached_property, partial

import numpy as np
import torch
from torch import Tensor

from rnng.backend import choice
from rnng.garbage import no_garbage_collection

_HEADROOM = 1.125  # so that a slightly larger batch still fits


def reserve(*shape: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """An uninitialised buffer. NumPy asks for huge pages, which spares most page faults."""
    if device.type != "cpu" or 0 in shape:
        return torch.empty(shape, dtype=dtype, device=device)
    _keep_freed_memory()
    memory = np.empty(math.prod(shape) * dtype.itemsize + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return torch.from_numpy(memory[start : start - 64]).view(dtype).view(shape)


@cache
def _keep_freed_memory() -> None:
    """glibc returns free memory to the system above twice the largest block that it has freed.

    Left low, that limit has every round of a search fault its temporaries in anew.
    """
    torch.empty(2**25 - 2**16, dtype=torch.uint8, device="cpu")  # the largest that it counts


class Workspace:
    """Named buffers that outlive a batch: they are paged in once, and keep their address."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._buffers: dict[tuple[str, torch.dtype], Tensor] = {}
        self._replays: dict[Hashable, Callable[[], None]] = {}

    def take(self, name: str, *shape: int, dtype: torch.dtype) -> Tensor:
        """A view that holds whatever the last batch left there."""
        size, key = math.prod(shape), (name, dtype)
        if key in self._buffers and len(self._buffers[key]) < size:
            del self._buffers[key]
            self._replays.clear()  # they hold its address
        if key not in self._buffers:
            with torch.inference_mode(False):  # or training could not write to what validation made
                self._buffers[key] = reserve(int(size * _HEADROOM), dtype=dtype, device=self.device)
        return self._buffers[key][:size].view(shape)

    def hold(self, name: str, values: Tensor) -> Tensor:
        if values.is_cpu and self.device.type == "cuda":
            values = values.pin_memory()  # or the copy would wait for the GPU
        return self.take(name, *values.shape, dtype=values.dtype).copy_(values, non_blocking=True)

    def replay(self, launch: Callable[..., None], *arguments: Hashable) -> None:
        """Run `launch(*arguments)`; on CUDA, from a graph once it has run with these arguments.

        It must only launch kernels, and they must take all that varies by batch from tensors.
        """
        key = (launch, *map(_identity, arguments))
        if key in self._replays:
            self._replays[key]()
        else:
            launch(*arguments)  # compiling cannot happen during a capture
            with choice.falling_back(choice.GRAPHS):
                self._replays[key] = self._record(partial(launch, *arguments))

    def _record(self, work: Callable[[], None]) -> Callable[[], None]:
        if self.device.type != "cuda":  # Triton's interpreter
            return work
        graph = torch.cuda.CUDAGraph()
        # Freeing an old graph would spoil the capture. Other threads may go on using CUDA.
        with (
            no_garbage_collection(),
            torch.cuda.stream(torch.cuda.current_stream()),  # a failed capture does not restore it
            torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"),
        ):
            work()
        return graph.replay

    @cached_property
    def _stream(self) -> torch.cuda.Stream:
        return torch.cuda.Stream(self.device)


def _identity(argument: Hashable) -> Hashable:
    return (argument.data_ptr(), argument.dtype) if isinstance(argument, Tensor) else argument
