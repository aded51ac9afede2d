"""The choice of device and of fast paths, with each failure injected."""

import json
import sys
import warnings
from pathlib import Path

import pandas as pd
import pytest
import reference
import torch

import rnng
from benchmarks import rounds
from rnng.backend import buffers, choice, devices
from rnng.models.network.waves.loss import TreeLoss, _numba_loss_
from rnng.models.network.waves.torch_cells import TorchCells

pytestmark = pytest.mark.gpu

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
needs_triton = pytest.mark.skipif(sys.platform != "linux", reason="Triton is for Linux")
needs_gpu = pytest.mark.skipif(DEVICE.type != "cuda", reason="no GPU")


@pytest.fixture(autouse=True)
def fresh_process(monkeypatch):
    monkeypatch.setattr(choice, "_proven", set())
    monkeypatch.setattr(choice, "_failed", set())
    yield
    devices._obstacle.cache_clear()
    devices._say_once.cache_clear()


def broken(*arguments, **options):
    raise RuntimeError("Python.h: No such file or directory\nmore lines")


def old_driver(monkeypatch):
    def unavailable():
        warnings.warn("CUDA initialization: The NVIDIA driver is too old. See…", stacklevel=1)
        return False

    monkeypatch.setattr(torch.cuda, "is_available", unavailable)
    return "driver is too old"


def old_card(monkeypatch):
    def compute(device):
        raise RuntimeError("CUDA error: no kernel image is available\nCUDA kernel errors might…")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(devices, "_compute_on", compute)
    return "no kernel image"


@pytest.mark.parametrize("machine", [old_driver, old_card])
def test_a_card_that_torch_cannot_drive(evaluate, train, machine, monkeypatch):
    wanted = evaluate("input=demo", "decoder.k=1", "device=cpu")
    devices._obstacle.cache_clear()
    cause = machine(monkeypatch)
    assert evaluate("input=demo", "decoder.k=1") == wanted
    assert evaluate.log.count("Using the CPU") == evaluate.log.count(cause) == 1
    for message in (
        evaluate.error("input=demo", "device=cuda"),
        train.error("trainer.accelerator=cuda"),
    ):
        assert cause in message and "Install a build of torch" in message


@pytest.mark.skipif(not choice._HAS_ONEDNN, reason="oneDNN is not used on this processor")
@pytest.mark.parametrize("fault", [broken, lambda x, weight, bias=None: x.new_ones(len(x), 128)])
def test_onednn_is_dropped_if_it_fails(evaluate, fault, monkeypatch):
    def run(*options):
        evaluate("input=demo", "decoder.k=2", "device=cpu", "output=o.tsv", *options)
        return Path("o.tsv").read_text(), json.loads(Path("o.tsv.settings.json").read_bytes())

    assert run()[1]["backend"] == "PyTorch + oneDNN products"
    monkeypatch.setattr(choice, "_proven", set())
    monkeypatch.setattr("rnng.backend.products._onednn_product", fault)
    plain, _ = run("fast_paths=false")
    assert "without" not in evaluate.log
    found, origin = run()
    assert found == plain and (origin["device"], origin["backend"]) == ("cpu", "PyTorch")
    assert evaluate.log.count("without oneDNN products") == 1


@needs_triton
@pytest.mark.parametrize("fault", [None, broken, lambda *tensors: tensors[-1].fill_(1)])
def test_the_triton_step_proves_itself(evaluate, capsys, fault, monkeypatch):
    from rnng.models.network.arena import step_kernel

    def run(**options):
        return rnng.surprisal(reference.tiny("top_down"), "x ax", rnng.Beam(1, 2), **options)

    rnng.logs.show_logs()
    monkeypatch.setattr(choice, "suits_triton", lambda *_: True)
    wanted = run(fast_paths=False)
    if fault:
        monkeypatch.setattr(step_kernel, "fused_step", fault)
    found = run()
    assert list(found["surprisal_bits"]) == pytest.approx(list(wanted["surprisal_bits"]), abs=1e-4)
    assert ("Triton" in found.provenance["backend"]) == (fault is None)
    assert capsys.readouterr().err.count("without the Triton step") == (fault is not None)


@needs_triton
@pytest.mark.parametrize(
    ("owner", "name", "fault", "used"),
    [
        (None, None, None, "PyTorch + CUDA graphs + Triton waves"),
        ("cells", "_forward", broken, "PyTorch"),
        ("cells", "_backward", lambda *_: None, "PyTorch"),
        ("space", "_record", broken, "PyTorch + Triton waves"),
        ("space", "_record", lambda *_: lambda: None, "PyTorch + Triton waves"),
    ],
    ids=["sound", "no compiler", "wrong gradients", "no capture", "empty replay"],
)
def test_the_waves_prove_themselves_on_a_gpu_or_in_the_interpreter(
    owner, name, fault, used, monkeypatch
):
    from rnng.models.network.waves import triton_cells

    def run(backend):
        torch.manual_seed(1)
        loss = TreeLoss(model.network).to(DEVICE, torch.float32)
        nats = loss(batch, backend).total
        return (
            nats,
            *torch.autograd.grad(nats, list(loss.parameters())),
            torch.rand(3, device=DEVICE),
        )

    monkeypatch.setattr(triton_cells, "TILES", 2)
    monkeypatch.setattr(choice, "suits_triton_waves", lambda *_: True)
    if fault:
        monkeypatch.setattr(triton_cells if owner == "cells" else buffers.Workspace, name, fault)
    model = reference.tiny("top_down", 20, 20, 1, 0.3)
    batch = reference.schedule(model, reference.treebank("(A (B (X x)) (X y))")).to(DEVICE)
    with choice.computing(DEVICE) as usage:
        found = run(None)
    assert usage.record()["backend"] == used
    reference.assert_match(found, run(TorchCells(triton_cells.DEPTH if "Triton" in used else 1)))


@pytest.mark.parametrize(
    ("capability", "deterministic", "suits"),
    [((9, 0), False, True), ((9, 0), True, False), ((7, 5), False, False)],
)
def test_old_cards_and_deterministic_runs_use_the_pytorch_cell(
    capability, deterministic, suits, monkeypatch
):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    monkeypatch.setattr(torch, "are_deterministic_algorithms_enabled", lambda: deterministic)
    assert choice.suits_triton_waves(torch.device("cuda"), torch.float32) == suits


def test_a_callers_low_precision_does_not_reach_decoding(english, device, monkeypatch):
    def watched(self, *arguments):
        seen.add((torch.backends.cuda.matmul.fp32_precision, torch.is_autocast_enabled(device)))
        return score(self, *arguments)

    seen, score, call = set(), type(english).score, (english, "The dog ran home.", rnng.Beam(3))
    wanted = rnng.surprisal(*call, device=device)
    monkeypatch.setattr(type(english), "score", watched)
    torch.set_float32_matmul_precision("high")
    try:
        with torch.autocast(device, torch.bfloat16):
            found = rnng.surprisal(*call, device=device)
        assert torch.get_float32_matmul_precision() == "high"
    finally:
        torch.set_float32_matmul_precision("highest")
    assert seen == {("ieee", False)} and found.equals(wanted)


def test_deterministic_training_repeats_itself(train, small, device):
    options = [
        *small,
        f"trainer.accelerator={device}",
        "trainer.deterministic=true",
        "trainer.max_epochs=2",
    ]
    for folder in "ab":
        train(*options, f"output={folder}")
    assert rnng.load("a").sha256 == rnng.load("b").sha256
    assert "Triton" not in train.log and not torch.are_deterministic_algorithms_enabled()


@needs_gpu
def test_a_gpu_really_takes_its_fast_paths(train, small):
    """Falling back gives right results too, so every other test would pass without them."""
    train(*small, "trainer.accelerator=cuda", "trainer.max_epochs=2", "output=m")
    origin = json.loads(Path("m/model.json").read_bytes())["origin"]
    if torch.cuda.get_device_capability() >= (8, 0):
        assert origin["backend"] == "PyTorch + CUDA graphs + Triton waves"
    assert "Triton step" in rnng.surprisal("m", "the girl slept.").provenance["backend"]


@pytest.mark.parametrize("bf16", [False, True])
@pytest.mark.parametrize(
    "case",
    [("top_down", 64, 64, 2, 0.0), ("left_corner", 24, 70, 2, 0.3), ("flat", 40, 9, 3, 0.3)],
)
def test_the_numba_cell_matches_pytorch(case, bf16):
    from rnng.models.network.waves.numba_cells import NumbaCells

    model = reference.tiny(*case)
    loss = TreeLoss(model.network.float())
    batch = reference.schedule(
        model, reference.treebank("(A (B (X x) (X aby)) (A (B (X y))) (X x))" * 5)
    )

    def run(backend):
        torch.manual_seed(2)
        with torch.autocast("cpu", enabled=bf16):
            nats = loss(batch, backend).total
        return nats, *torch.autograd.grad(nats, list(loss.parameters()))

    reference.assert_match(run(NumbaCells()), run(TorchCells()), 5e-2 if bf16 else 1e-4)


@pytest.mark.parametrize(("n_pieces", "width", "n_rows"), [(1, 3, 1), (300, 33, 600), (9000, 5, 2)])
def test_the_softmax_loop_matches_pytorch(n_pieces, width, n_rows):
    from rnng.models.network.softmax_loops import log_totals, tiled

    torch.manual_seed(0)
    weight, bias = torch.randn(n_pieces, width), 30 * torch.randn(n_pieces) - 200
    contexts = 10 * torch.randn(n_rows + 2, width).relu()
    contexts[-2], contexts[-1, 0] = 0, torch.nan
    found = torch.empty(len(contexts))
    log_totals(contexts.numpy(), tiled(weight, bias), found.numpy())
    torch.testing.assert_close(found, (contexts @ weight.T + bias).logsumexp(1), equal_nan=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_loss_loop_matches_autograd(dtype):
    torch.manual_seed(0)
    logits, wanted = (40 * torch.randn(7, 203)).to(dtype), torch.randint(203, (7,))
    exact, d_bias = logits.float().clone().requires_grad_(), torch.ones(203)
    nats = torch.nn.functional.cross_entropy(exact, wanted, reduction="none")
    nats.sum().backward()
    torch.testing.assert_close(_numba_loss_(logits, wanted, d_bias), nats.detach())
    torch.testing.assert_close(logits, exact.grad.to(dtype))
    torch.testing.assert_close(d_bias, 1 + exact.grad.sum(0))


def test_long_jobs_decode_in_numba_loops_to_the_same_values(english, monkeypatch):
    text = ["The soldiers warned about the dangers conducted the raid."]
    short = rnng.surprisal(english, text, device="cpu")
    monkeypatch.setattr(choice, "_LONG_JOB_CELLS", 1)
    long = rnng.surprisal(english, text, device="cpu")
    assert [choice.NUMBA in each.provenance["backend"] for each in (short, long)] == [False, True]
    assert list(long["surprisal_bits"]) == pytest.approx(list(short["surprisal_bits"]), abs=1e-4)


def test_a_gpus_way_through_the_beam_gives_the_same_with_few_waits(english, monkeypatch):
    texts = ["The zookeeper's assistants who warned us of the old boats left.", "Owls hunt."]
    assert rounds.count(english, texts)[1] < 9
    wanted = rnng.surprisal(english, texts, device="cpu")
    monkeypatch.setattr(devices, "waits_for_results", lambda device: True)
    pd.testing.assert_frame_equal(rnng.surprisal(english, texts, device="cpu"), wanted, atol=1e-3)
