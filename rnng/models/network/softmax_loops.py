"""The softmax over a vocabulary as loops for a CPU, which take a row while it is in the cache."""

import numpy as np
import torch
from numpy import float32, int32, ndarray, uint32
from torch import Tensor

from rnng.backend.buffers import reserve
from rnng.backend.compiled import TILE, exp, inlined, kernel, put, total, weighted_rows, widened

_ROWS = 256  # contexts that meet a tile of weights while it is in the cache


@inlined
def _ordered(bits: int32) -> int32:
    """Between a float's bits and an integer that sorts as the float does, in either direction."""
    return int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@inlined
def _exponentiate(logits: ndarray, weights: ndarray) -> float32:
    """Fill `weights` with exp(logit - largest), and return the largest."""
    top = int32(-(2**31))
    for j in range(len(logits)):  # a maximum of integers is vectorised, and one of floats is not
        top = max(top, _ordered(float32(widened(logits[j])).view(int32)))
    largest = int32(_ordered(top)).view(float32)
    for j in range(len(logits)):
        weights[j] = exp(widened(logits[j]) - largest)
    return largest


@kernel
def log_totals(contexts: ndarray, tiles: ndarray, results: ndarray) -> None:
    """The logsumexp of each context's logits, from weights that `tiled` has laid out.

    A context has been through a ReLU, which leaves about three quarters of its units at zero.
    Only the others are multiplied, and no logit leaves the cache.
    """
    width = contexts.shape[1]
    units, values = np.empty((_ROWS, width + 1), int32), np.empty((_ROWS, width + 1), float32)
    counts = np.empty(_ROWS, np.int64)
    tops, sums = np.empty((_ROWS, len(tiles)), float32), np.empty((_ROWS, len(tiles)), float32)
    logits, weights = np.empty(TILE, float32), np.empty(max(TILE, len(tiles)), float32)
    for first in range(0, len(contexts), _ROWS):
        n_rows = min(_ROWS, len(contexts) - first)
        for n in range(n_rows):
            counts[n] = _nonzero_units(contexts[first + n], units[n], values[n])
        for t in range(len(tiles)):
            for n in range(n_rows):
                weighted_rows(tiles[t], units[n], values[n], counts[n], logits)
                tops[n, t] = _exponentiate(logits, weights)
                sums[n, t] = total(weights[:TILE])
        for n in range(n_rows):
            largest = _exponentiate(tops[n], weights)
            for t in range(len(tiles)):
                weights[t] *= sums[n, t]
            results[first + n] = largest + np.log(total(weights[: len(tiles)]))


@inlined
def _nonzero_units(context: ndarray, units: ndarray, values: ndarray) -> int:
    """List and count them. One more, which is always 1, stands for the bias."""
    count = uint32(0)
    for unit in range(len(context)):  # without a branch, which could not be predicted
        units[count], values[count] = unit, context[unit]
        count = uint32(count + (context[unit] != 0))
    units[count], values[count] = len(context), 1
    return int(count) + 1


def tiled(weight: Tensor, bias: Tensor) -> ndarray:
    """[tiles, units + 1, TILE]. The last tile is filled up with pieces that have no mass."""
    padding = torch.zeros(-len(weight) % TILE, weight.shape[1] + 1)
    padding[:, -1] = -1e30
    tiles = torch.cat([torch.column_stack([weight, bias]), padding]).unflatten(0, (-1, TILE)).mT
    return reserve(*tiles.shape, dtype=tiles.dtype, device=tiles.device).copy_(tiles).numpy()


@kernel
def cross_entropy(logits: ndarray, wanted: ndarray, nats: ndarray, d_bias: ndarray) -> None:
    """Turns the logits into their gradients, and adds those to `d_bias`."""
    weights = np.empty(logits.shape[1], float32)
    for n in range(len(wanted)):
        row, piece = logits[n], wanted[n]
        largest = _exponentiate(row, weights)
        own, weights[piece] = weights[piece], 0
        others = total(weights)
        nats[n] = largest - widened(row[piece]) + np.log(own + others)
        weights[piece], scale = -others, float32(1) / (own + others)
        for j in range(len(row)):
            put(row, j, weights[j] * scale)
        for j in range(len(row)):
            d_bias[j] += weights[j] * scale
