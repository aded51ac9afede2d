"""Tries the Triton cell and graph replay on a process's first batch, against the PyTorch cell."""

from dataclasses import replace
from functools import cache

import torch
from torch import Tensor

from rnng.backend import choice
from rnng.models.network.waves.passes import Backend, Pass
from rnng.models.network.waves.torch_cells import TorchCells


def fastest_backend(one_pass: Pass, inputs: Tensor) -> Backend:
    if not choice.suits_triton_waves(inputs.device, inputs.dtype):
        return TorchCells()

    @cache
    def wanted() -> list[Tensor]:
        # Under the same alignment, both cells draw the same dropout masks.
        return _results(one_pass, TorchCells(_triton_cells(False).alignment), inputs)

    def compare(graphs: bool) -> None:
        if graphs:  # recorded on other values, so that a replay that does nothing is noticed
            _results(one_pass, _triton_cells(graphs), torch.zeros_like(inputs))
        found = _results(one_pass, _triton_cells(graphs), inputs)
        for place, (result, right) in enumerate(zip(found, wanted(), strict=True)):
            choice.require_close(result.to(inputs.dtype), right, gradient=place > 0)

    widths = tuple(cell.second for cell in one_pass.cells)
    variant = (inputs.device, inputs.dtype, widths, bool(one_pass.dropout))
    if not choice.proven(choice.TRITON_WAVES, variant, lambda: compare(graphs=False)):
        return TorchCells()
    return _triton_cells(choice.proven(choice.GRAPHS, variant, lambda: compare(graphs=True)))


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
