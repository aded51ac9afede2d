"""Schemes that cut m weighted samples down to k analyses, keeping expected weights.

Each takes normalised weights [readers, m], the samples' identities, k and a key for each
reader. It returns the chosen samples [readers, k] and their weights, empty places last.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from decoding.randomness import fan_out, uniform
from decoding.weights import merge

Scheme = Callable[[Tensor, Tensor, int, Tensor], tuple[Tensor, Tensor]]


def multinomial(weights: Tensor, identities: Tensor, k: int, keys: Tensor) -> tuple[Tensor, Tensor]:
    """k independent draws."""
    return _equally_weighted(weights, uniform(fan_out(keys, k), "resample"))


def systematic(weights: Tensor, identities: Tensor, k: int, keys: Tensor) -> tuple[Tensor, Tensor]:
    """One draw, and k evenly spaced points from it."""
    return _equally_weighted(weights, _comb(keys, k) / k)


def optimal(weights: Tensor, identities: Tensor, k: int, keys: Tensor) -> tuple[Tensor, Tensor]:
    """Fearnhead & Clifford (2003): at most k distinct analyses, with unequal weights.

    Analyses above a threshold keep their weights. The rest are drawn systematically, so
    at most once each, and those drawn get the threshold as their weight.
    """
    weights = merge(weights, identities)
    ordered, order = weights.sort(dim=1, descending=True, stable=True)
    place = torch.arange(k, device=weights.device)
    tails = ordered.flip(1).cumsum(1).flip(1)[:, :k]
    thresholds = tails / (k - place)  # if the analyses before this place are all kept
    heavy = (ordered[:, :k] >= thresholds).cummin(1).values
    n_heavy = heavy.sum(1, keepdim=True)
    threshold = thresholds.gather(1, n_heavy.clamp(max=k - 1))
    light = weights.scatter(1, order[:, :k], ordered[:, :k].masked_fill(heavy, 0.0))
    points = (_comb(keys, k) - n_heavy) / (k - n_heavy).clamp(min=1)
    chosen = order[:, :k].where(heavy, _locate(light, points))
    return chosen, ordered[:, :k].where(heavy, threshold)


def _comb(keys: Tensor, k: int) -> Tensor:
    return uniform(keys, "resample")[:, None] + torch.arange(k, device=keys.device)


def _locate(weights: Tensor, points: Tensor) -> Tensor:
    cumulative = weights.cumsum(1)
    found = torch.searchsorted(cumulative, points * cumulative[:, -1:])
    return found.clamp_(max=weights.shape[1] - 1)


def _equally_weighted(weights: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
    alive = weights.sum(1, keepdim=True) > 0
    return _locate(weights, points), (alive.double() / points.shape[1]).expand_as(points)


SCHEMES: dict[str, Scheme] = {
    "multinomial": multinomial,
    "systematic": systematic,
    "optimal": optimal,
}
