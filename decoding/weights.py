"""Arithmetic on rows of weights, one row for each reader."""

import torch
from torch import Tensor

from decoding.protocol import LOG_ZERO


def log_ratio(numerator: Tensor, denominator: Tensor) -> Tensor:
    """Divide in log space, with 0 / 0 = 0: a dead reader stays dead, and is never NaN."""
    return numerator - denominator.masked_fill(denominator == LOG_ZERO, 0.0)


def normalise(log_weights: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's log total, and its log weights over that total."""
    total = log_weights.logsumexp(1)
    return total, log_ratio(log_weights, total[:, None])


def first_of_equals(identities: Tensor) -> Tensor:
    """For each entry, the first place in its row that holds the same identity."""
    ordered, order = identities.sort(dim=1, stable=True)
    return order.gather(1, torch.searchsorted(ordered, identities.contiguous()))


def merge(weights: Tensor, identities: Tensor) -> Tensor:
    """Move the weight of equal identities in a row onto the first of them."""
    return torch.zeros_like(weights).scatter_add_(1, first_of_equals(identities), weights)
