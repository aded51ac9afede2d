"""The negative log probability of known trees."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from rnng.backend import choice
from rnng.backend.buffers import Workspace
from rnng.backend.products import Linear, dropout_mask, outer_sum, padded
from rnng.models.network.parameters import Network
from rnng.models.network.waves.passes import Backend, Pass, Waves
from rnng.models.network.waves.schedule import Schedule
from rnng.models.network.waves.torch_cells import TorchCells
from rnng.models.network.waves.trial import fastest_backend


class Nats(NamedTuple):
    total: Tensor  # the one with a gradient
    actions: Tensor
    pieces: Tensor


class TreeLoss(torch.nn.Module):
    """Its buffers serve batch after batch, so go backward before the next call."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network
        legal = network.per_action(torch.from_numpy(network.strategy.legal_table)).flatten(0, 1)
        self.illegal: Tensor
        self.register_buffer("illegal", ~legal, persistent=False)
        self.space: Workspace | None = None

    def forward(self, schedule: Schedule, backend: Backend | None = None) -> Nats:
        network, indices = self.network, schedule.unpack()
        device, dtype = network.embeddings.device, network.embeddings.dtype
        exact = torch.promote_types(dtype, torch.float32)
        if torch.is_autocast_enabled(device.type):
            dtype = torch.get_autocast_dtype(device.type)
        if not self.space or self.space.device != device:
            self.space = Workspace(device)
        rate = network.architecture.dropout if self.training else 0.0
        cells = network.operations
        parameters = [p for cell in cells for p in (cell.weight, cell.bias)]
        inputs = _dropout(functional.embedding(indices.inputs, network.embeddings), rate).to(dtype)
        with torch.autocast(device.type, enabled=False):
            one_pass = Pass(TorchCells(), self.space, schedule, indices, cells, rate)
            one_pass.backend = backend or fastest_backend(one_pass, inputs)
            tops = Waves.apply(one_pass, inputs, *parameters)
        contexts = network.context(padded(_dropout(tops, rate))).relu()
        logits = network.action(contexts)[: len(tops)].to(exact)
        logits = logits.masked_fill(self.illegal[indices.situations], -torch.inf)
        # PyTorch lists its own cross-entropy among what cannot be deterministic on CUDA.
        structure = -logits.log_softmax(1).gather(1, indices.actions[:, None])[:, 0]
        with torch.autocast(device.type, enabled=False):
            total, pieces = _PieceLoss.apply(
                contexts.index_select(0, indices.shifts),
                network.embeddings[: network.n_pieces].to(dtype),
                network.piece_bias.to(dtype),
                indices.pieces,
                torch.is_grad_enabled(),
            )
        return Nats(structure.sum() + total, structure.detach(), pieces)


def _dropout(x: Tensor, rate: float) -> Tensor:
    return x * dropout_mask(x, rate) if rate else x


class _PieceLoss(torch.autograd.Function):
    """Cross-entropy over the vocabulary, a block of rows at a time.

    Gradients are made along with the loss, so the logits of a whole batch never exist.
    """

    @staticmethod
    def forward(
        ctx: Any, contexts: Tensor, weight: Tensor, bias: Tensor, pieces: Tensor, learn: bool
    ) -> tuple[Tensor, Tensor]:
        exact = torch.promote_types(weight.dtype, torch.float32)
        project, project_back = Linear(weight, bias), Linear(weight.T)
        rows = 512 if weight.is_cpu else max(512, 2**25 // len(weight))
        d_weight, d_bias = (
            torch.zeros_like(weight, dtype=exact),
            torch.zeros_like(bias, dtype=exact),
        )
        nats, d_contexts = [], []

        def take_block(block: Tensor, wanted: Tensor) -> None:
            logits = project(block)
            nats.append(
                _cross_entropy_(logits, wanted, d_bias) if learn else _nats_(logits, wanted)
            )
            if learn:
                d_contexts.append(project_back(logits))
                d_weight.add_(outer_sum(logits, block))

        for block, wanted in zip(contexts.split(rows), pieces.split(rows), strict=True):
            take_block(block, wanted)  # whose logits are freed before the next ones are made
        each = torch.cat(nats)
        ctx.mark_non_differentiable(each)
        if learn:
            ctx.save_for_backward(torch.cat(d_contexts), d_weight, d_bias)
        return each.sum(), each

    @staticmethod
    def backward(ctx: Any, *d_outputs: Tensor) -> tuple[Tensor | None, ...]:
        return *(gradient * d_outputs[0] for gradient in ctx.saved_tensors), None, None


def _cross_entropy_(logits: Tensor, wanted: Tensor, d_bias: Tensor) -> Tensor:
    """Each row's loss. Turns the logits into their gradients, and adds those to `d_bias`."""

    def trial() -> None:
        found, right = ([logits.clone(), wanted, torch.zeros_like(d_bias)] for _ in range(2))
        choice.require_close(_numba_loss_(*found).to(logits.dtype), _plain_loss_(*right))
        choice.require_close(found[0], right[0], gradient=True)

    is_fast = choice.suits_numba(logits.device, logits.dtype) and choice.proven(
        choice.NUMBA, ("loss", logits.dtype), trial
    )
    return (_numba_loss_ if is_fast else _plain_loss_)(logits, wanted, d_bias)


def _nats_(logits: Tensor, wanted: Tensor) -> Tensor:
    """Each row's loss. Turns the logits into probabilities, in their own precision."""
    exact = torch.promote_types(logits.dtype, torch.float32)
    margin = logits.amax(1).to(exact) - logits.gather(1, wanted[:, None])[:, 0]
    # The likeliest piece cannot underflow.
    return margin - torch.softmax(logits, 1, out=logits).amax(1).to(exact).log()


def _plain_loss_(logits: Tensor, wanted: Tensor, d_bias: Tensor) -> Tensor:
    nats = _nats_(logits, wanted)
    at = torch.arange(0, logits.numel(), logits.shape[1], device=logits.device) + wanted
    # The others' total is 1 - p, without the cancellation.
    logits.view(-1).index_fill_(0, at, 0).index_copy_(0, at, -logits.sum(1))
    d_bias.add_(logits.sum(0))
    return nats


def _numba_loss_(logits: Tensor, wanted: Tensor, d_bias: Tensor) -> Tensor:
    from rnng.backend.compiled import as_array
    from rnng.models.network.softmax_loops import cross_entropy

    nats = d_bias.new_empty(len(wanted))
    cross_entropy(*map(as_array, (logits, wanted, nats, d_bias)))
    return nats
