"""Tries the fast cells and graph replay on a first batch, against the PyTorch cell."""

from dataclasses import replace
from functools import cache

import torch
from torch import Tensor

from rnng.backend import choice
from rnng.models.network.waves.passes import Backend, Pass
from rnng.models.network.waves.torch_cells import TorchCells


def fastest_backend(one_pass: Pass, inputs: Tensor) -> Backend:
    @cache
    def wanted(alignment: int) -> list[Tensor]:
        # Under the same alignment, both cells draw the same dropout masks.
        return _results(one_pass, TorchCells(alignment), inputs)

    def compare(backend: Backend) -> None:
        found = _results(one_pass, backend, inputs)
        for place, (result, right) in enumerate(zip(found, wanted(backend.alignment), strict=True)):
            choice.require_close(result.to(inputs.dtype), right, gradient=place > 0)

    def compare_replay() -> None:
        # It is recorded on other values, so that a replay that does nothing is noticed.
        _results(one_pass, _triton_cells(True), torch.zeros_like(inputs))
        compare(_triton_cells(True))

    widths = tuple(cell.second for cell in one_pass.cells)
    variant = (inputs.device, inputs.dtype, widths, bool(one_pass.dropout))
    if choice.suits_triton_waves(inputs.device, inputs.dtype):
        if choice.proven(choice.TRITON_WAVES, variant, lambda: compare(_triton_cells(False))):
            return _triton_cells(choice.proven(choice.GRAPHS, variant, compare_replay))
    elif choice.suits_numba(inputs.device, inputs.dtype) and choice.proven(
        choice.NUMBA, variant, lambda: compare(_numba_cells())
    ):
        return _numba_cells()
    return TorchCells()


def _numba_cells() -> Backend:
    from rnng.models.network.waves.numba_cells import NumbaCells

    return NumbaCells()


def _triton_cells(graphs: bool) -> Backend:
    from rnng.models.network.waves.triton_cells import TritonCells  # Triton may be missing

    return TritonCells(graphs)


@torch.no_grad()
def _results(one_pass: Pass, backend: Backend, inputs: Tensor) -> list[Tensor]:
    """The outputs and the gradients of a pass that leaves the random stream where it was."""
    attempt = replace(one_pass, backend=backend)
    with torch.random.fork_rng([inputs.device] if inputs.is_cuda else []):
        tops = attempt.forward(inputs)
        gradients = attempt.backward(torch.randn_like(tops))
    return [tops, *(gradient.clone() for gradient in gradients)]
