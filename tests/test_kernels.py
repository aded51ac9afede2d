"""The Triton cell against the PyTorch cell: on a GPU if there is one, else in the interpreter."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import reference
import torch

from rnng.models.loss import TreeLoss
from rnng.models.waves import TorchCells

pytest.importorskip("triton")

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
# 70 copies of the second tree make a wave longer than a tile.
TREES = "(A (B (X x) (X aby)) (A (B (X y))) (X x))\n" + "(B (X y))\n" * 70


def run(model, backend, bf16=False):
    torch.manual_seed(2)
    loss = TreeLoss(model.network).to(DEVICE, torch.float32)
    with torch.autocast(DEVICE.type, torch.bfloat16, enabled=bf16):
        nats = loss(reference.schedule(model, reference.treebank(TREES)).to(DEVICE), backend).total
    return nats, *torch.autograd.grad(nats, list(loss.parameters()))


@pytest.mark.parametrize(
    "case",
    [("top_down", 64, 64, 2, 0.0), ("left_corner", 24, 70, 2, 0.0), ("top_down", 40, 9, 3, 0.3)],
)
@pytest.mark.parametrize("bf16", [False, True])
def test_triton_matches_pytorch(case, bf16, monkeypatch):
    from rnng.models.kernels import TritonCells

    if bf16 and DEVICE.type == "cpu":
        pytest.skip("the interpreter computes in float32 only")
    if case[-1]:  # the same width draws the same dropout masks
        monkeypatch.setattr(TorchCells, "alignment", TritonCells.alignment)
    model = reference.tiny(*case)
    for got, right in zip(
        run(model, TritonCells(), bf16), run(model, TorchCells(), bf16), strict=True
    ):
        tolerance = (5e-2 if bf16 else 1e-4) * right.abs().max().item()
        torch.testing.assert_close(got, right, atol=tolerance, rtol=0)


def compile_for_h100():
    import triton
    from triton.backends.compiler import GPUTarget

    from rnng.models import kernels

    sizes = {"WIDTH": 256, "ROWS": kernels.ROWS, "COLUMNS": kernels.COLUMNS, "DEPTH": kernels.DEPTH}
    types = dict.fromkeys(["sources", "mask_of_cell", "tiles"], "*i64")
    types |= dict.fromkeys(["memory", "d_values", "d_memory"], "*fp32")
    types |= {"first_tile": "i32", "first_cell": "i32"}
    for floats, options in [
        ("*bf16", {"DROPOUT": True}),
        ("*fp32", {"DROPOUT": False, "masks": None}),
    ]:
        for kernel in (kernels.forward_wave, kernels.backward_gates, kernels.backward_inputs):
            fixed = {k: v for k, v in (sizes | options).items() if k in kernel.arg_names}
            signature = {
                n: "constexpr" if n in fixed else types.get(n, floats) for n in kernel.arg_names
            }
            source = triton.compiler.ASTSource(kernel, signature, fixed)
            stages = {"num_stages": 2} if kernel is kernels.forward_wave else {}
            compiled = triton.compile(source, GPUTarget("cuda", 90, 32), stages)
            assert compiled.asm["cubin"]
            assert compiled.metadata.shared <= 99 * 1024  # what a laptop's GPU has


def test_kernels_compile_for_sm_90(tmp_path):
    root = Path(__file__).parents[1]
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    subprocess.run(
        [sys.executable, __file__], env=environment | {"PYTHONPATH": str(root)}, check=True
    )


if __name__ == "__main__":
    compile_for_h100()
