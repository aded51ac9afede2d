"""Scores of vocabulary pieces in decoding: exact ones, and cheap upper bounds."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from rnng.backend import choice
from rnng.backend.products import Linear, in_blocks

_N_COMMON = 512  # pieces in a softmax that gives a bound

Bound = Callable[[Tensor, Tensor], Tensor]


class _Normaliser:
    """From contexts to the logsumexp of their logits."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        self._weight, self._bias = weight, bias
        # The rows whose logits stay in a CPU's cache, or fill a GPU.
        self.block = max(16, (2**21 if weight.is_cpu else 2**27) // len(weight))

    @cached_property
    def _product(self) -> Linear:
        return Linear(self._weight, self._bias)

    @cached_property
    def _tiles(self) -> np.ndarray:
        from rnng.models.network.softmax_loops import tiled

        return tiled(self._weight, self._bias)

    def logits(self, contexts: Tensor) -> Tensor:
        return self._product(contexts).to(torch.promote_types(contexts.dtype, torch.float32))

    def __call__(self, contexts: Tensor) -> Tensor:
        is_worth_it = len(contexts) and choice.suits_sparse_products(self._weight)
        if is_worth_it and choice.proven(
            choice.NUMBA,
            ("softmax", self._weight.shape),
            lambda: choice.require_close(self._sparse(contexts), self._dense(contexts)),
        ):
            return self._sparse(contexts)
        return in_blocks(self._dense, self.block, contexts)

    def _dense(self, contexts: Tensor) -> Tensor:
        logits = self.logits(contexts)
        first = logits[:, 0].clone()  # the softmax kernel is faster than that of logsumexp
        return first.sub_(torch.log_softmax(logits, 1, out=logits)[:, 0])

    def _sparse(self, contexts: Tensor) -> Tensor:
        from rnng.models.network.softmax_loops import log_totals

        results = contexts.new_empty(len(contexts))
        log_totals(contexts.numpy(), self._tiles, results.numpy())
        return results


class PieceSoftmax:
    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        self._weight, self._bias, self.normaliser = weight, bias, _Normaliser(weight, bias)
        self._exact = torch.promote_types(weight.dtype, torch.float32)
        self.block, self.logits = self.normaliser.block, self.normaliser.logits

    def logit(self, contexts: Tensor, pieces: Tensor) -> Tensor:
        rows = self._weight.index_select(0, pieces).to(self._exact)
        return rows.mul_(contexts).sum(1).add_(self._bias.index_select(0, pieces))

    def bound(self, frequencies: Tensor) -> Bound:
        """From contexts and pieces to log probabilities among the commonest pieces and that one.

        Any choice of common pieces gives the same results; a good one gives them sooner.
        """
        common = frequencies.topk(min(_N_COMMON, len(frequencies))).indices.to(self._bias.device)
        normaliser = _Normaliser(self._weight[common], self._bias[common])
        is_common = torch.zeros_like(self._bias, dtype=torch.bool).index_fill_(0, common, True)
        eps = torch.finfo(self._weight.dtype).eps

        def bound(contexts: Tensor, pieces: Tensor) -> Tensor:
            logit = self.logit(contexts, pieces)
            total = normaliser(contexts)
            total = total.where(is_common[pieces], total.logaddexp(logit))
            # The margins keep it a bound under rounding.
            return logit.sub_(total).add_(total.abs(), alpha=2 * eps).add_(1e-4 + 4 * eps)

        return bound
