"""The Triton cell against the PyTorch cell: on a GPU if there is one, else in the interpreter."""

import os
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest
import reference
import torch
from reference import assert_match

import rnng
from rnng.backend import buffers, choice
from rnng.models.network.waves.loss import TreeLoss
from rnng.models.network.waves.torch_cells import TorchCells

pytest.importorskip("triton")
pytestmark = pytest.mark.gpu

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
TREE = "(A (B (X x) (X aby)) (A (B (X y))) (X x))\n"
# 70 copies of the second tree make a wave longer than a tile, and than a launch of three.
TREES = TREE + "(B (X y))\n" * 70


@pytest.fixture
def kernels(monkeypatch):
    from rnng.models.network.waves import triton_cells as kernels

    monkeypatch.setattr(kernels, "TILES", 3)
    return kernels


def run(loss, model, trees, backend, bf16=False):
    torch.manual_seed(2)
    batch = reference.schedule(model, reference.treebank(trees)).to(DEVICE)
    with torch.autocast(DEVICE.type, torch.bfloat16, enabled=bf16):
        nats = loss(batch, backend).total
    return nats, *torch.autograd.grad(nats, list(loss.parameters()))


def new_loss(model):
    return TreeLoss(model.network).to(DEVICE, torch.float32)


@pytest.mark.parametrize(
    "case",
    [("top_down", 64, 64, 2, 0.0), ("left_corner", 24, 70, 2, 0.0), ("top_down", 40, 9, 3, 0.3)],
)
@pytest.mark.parametrize("bf16", [False, True])
def test_triton_matches_pytorch(kernels, case, bf16):
    if bf16 and DEVICE.type == "cpu":
        pytest.skip("the interpreter computes in float32 only")
    model = reference.tiny(*case)
    found, wanted = (
        run(new_loss(model), model, TREES, backend, bf16)
        for backend in (kernels.TritonCells(), TorchCells(kernels.DEPTH))  # the same dropout masks
    )
    assert_match(found, wanted, 5e-2 if bf16 else 1e-4)


def test_launches_recorded_on_one_batch_serve_others(kernels, monkeypatch):
    recorded, record = [], buffers.Workspace._record
    monkeypatch.setattr(
        buffers.Workspace, "_record", lambda *call: recorded.append(call) or record(*call)
    )
    model = reference.tiny("top_down", 20, 20, 2, 0.3)
    loss, counts = new_loss(model), []
    other = "(B (X y) (A (X x)))\n"
    for trees in (other + TREE, TREE, "(A (X ax))", 2 * (other + TREE), other):
        found = run(loss, model, trees, kernels.TritonCells())
        assert_match(found, run(new_loss(model), model, trees, TorchCells(kernels.DEPTH)))
        counts.append(len(recorded))
        for parameter in loss.parameters():
            parameter.data *= 1.1
    # Nothing was recorded anew until a batch outgrew the buffers.
    assert 0 < counts[0] == counts[2] < counts[3]


def test_no_recording_outlives_a_buffer():
    space = buffers.Workspace(torch.device("cpu"))
    space.replay(torch.Tensor.zero_, space.take("rows", 8, dtype=torch.long))
    space.take("rows", 9, dtype=torch.long)
    assert space._replays
    space.take("rows", 80, dtype=torch.long)
    assert not space._replays


def test_a_training_step_never_waits_for_its_device(kernels, monkeypatch):
    """The meta device holds no values, so reading one back would raise."""
    replays = []
    monkeypatch.setattr(buffers.Workspace, "replay", lambda _, launch, *rest: replays.append(rest))
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda device: False)
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    model, meta = reference.tiny("top_down", 20, 20, 2, 0.3), torch.device("meta")
    batch, loss = reference.schedule(model, reference.treebank(TREE)), TreeLoss(model.network)
    loss.to(meta, torch.float32)(batch.to(meta), kernels.TritonCells()).total.backward()
    assert all(parameter.grad.is_meta for parameter in loss.parameters())
    assert {x.device for rest in replays for x in rest if torch.is_tensor(x)} == {meta}


@pytest.mark.parametrize("case", [("top_down", 6, 5, 2), ("left_corner", 9, 300, 1)])
@pytest.mark.parametrize("precision", ["float32", "bf16"])
def test_decoding_in_triton_matches_pytorch(case, precision, monkeypatch):
    if precision == "bf16" and DEVICE.type == "cpu":
        pytest.skip("the interpreter computes in float32 only")
    model, found = reference.tiny(*case), {}
    for fused in (True, False):
        monkeypatch.setattr(choice, "suits_triton", lambda *_, answer=fused: answer)
        table = rnng.surprisal(model, "x aby y", rnng.Beam(2, 6), end=True, precision=precision)
        found[fused] = list(table["surprisal_bits"])
    assert found[True] == pytest.approx(found[False], abs=0.2 if precision == "bf16" else 1e-4)


def compile_kernel(kernel, floats, constants, **options):
    import triton
    from triton.backends.compiler import GPUTarget

    def pointer(name):
        if name in ("sources", "mask_of_cell", "tiles") or name.endswith("_places"):
            return "*i64"
        return "*fp32" if name in ("memory", "d_values", "d_memory", "previous", "cell") else floats

    fixed = {name: value for name, value in constants.items() if name in kernel.arg_names}
    signature = {name: "constexpr" if name in fixed else pointer(name) for name in kernel.arg_names}
    # A real launch sees aligned pointers, and then pipelines its loads in shared memory.
    aligned = {
        (i,): [["tt.divisibility", 16]]
        for i, name in enumerate(kernel.arg_names)
        if name not in fixed
    }
    source = triton.compiler.ASTSource(kernel, signature, fixed, aligned)
    compiled = triton.compile(source, GPUTarget("cuda", 90, 32), options)
    assert compiled.asm["cubin"]
    assert compiled.metadata.shared <= 99 * 1024  # what a laptop's GPU has


def compile_for_h100():
    from rnng.models.network.arena import step_kernel
    from rnng.models.network.waves import triton_cells as kernels

    sizes = {"WIDTH": 256, "ROWS": kernels.ROWS, "COLUMNS": kernels.COLUMNS, "DEPTH": kernels.DEPTH}
    sizes["BLOCK"] = step_kernel.BLOCK
    for floats, choices in [
        ("*bf16", {"DROPOUT": True}),
        ("*fp16", {"DROPOUT": True, "input_places": None}),
        ("*fp32", {"DROPOUT": False, "masks": None, "recurrent_places": None}),
    ]:
        compile_kernel(kernels.forward_wave, floats, sizes | choices, num_stages=2)
        for kernel in (kernels.backward_gates, kernels.backward_inputs, step_kernel.step):
            compile_kernel(kernel, floats, sizes | choices)


def test_kernels_compile_for_sm_90(tmp_path):
    root = Path(__file__).parents[1]
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    subprocess.run(
        [sys.executable, __file__], env=environment | {"PYTHONPATH": str(root)}, check=True
    )


if __name__ == "__main__":
    compile_for_h100()
