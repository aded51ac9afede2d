"""Scores of vocabulary pieces in decoding: exact ones, and cheap upper bounds."""

from collections.abc import Callable

import torch
from torch import Tensor

from rnng.backend.products import Linear

_N_COMMON = 512  # pieces in a softmax that gives a bound

Bound = Callable[[Tensor, Tensor], Tensor]


class PieceSoftmax:
    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        self._weight, self._bias, self._all = weight, bias, Linear(weight, bias)
        self._exact = torch.promote_types(weight.dtype, torch.float32)
        # The rows whose logits stay in a CPU's cache, or fill a GPU.
        self.block = max(16, (2**21 if weight.is_cpu else 2**27) // len(weight))

    def logits(self, contexts: Tensor) -> Tensor:
        return self._all(contexts).to(self._exact)

    def normaliser(self, contexts: Tensor) -> Tensor:
        return _log_total_(self.logits(contexts))

    def logit(self, contexts: Tensor, pieces: Tensor) -> Tensor:
        rows = self._weight.index_select(0, pieces).to(self._exact)
        return rows.mul_(contexts).sum(1).add_(self._bias.index_select(0, pieces))

    def bound(self, frequencies: Tensor) -> Bound:
        """From contexts and pieces to log probabilities among the commonest pieces and that one.

        Any choice of common pieces gives the same results; a good one gives them sooner.
        """
        common = frequencies.topk(min(_N_COMMON, len(frequencies))).indices.to(self._bias.device)
        project = Linear(self._weight[common], self._bias[common])
        is_common = torch.zeros_like(self._bias, dtype=torch.bool).index_fill_(0, common, True)
        eps = torch.finfo(self._weight.dtype).eps

        def bound(contexts: Tensor, pieces: Tensor) -> Tensor:
            logit = self.logit(contexts, pieces)
            total = _log_total_(project(contexts).to(self._exact))
            total = total.where(is_common[pieces], total.logaddexp(logit))
            # The margins keep it a bound under rounding.
            return logit.sub_(total).add_(total.abs(), alpha=2 * eps).add_(1e-4 + 4 * eps)

        return bound


def _log_total_(logits: Tensor) -> Tensor:
    """Overwrite the logits to get their logsumexp from the softmax kernel, which is faster."""
    first = logits[:, 0].clone()
    return first.sub_(torch.log_softmax(logits, 1, out=logits)[:, 0])
