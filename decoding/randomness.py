"""Random draws as pure functions of 64-bit keys (SplitMix64, Steele et al. 2014).

No generator has state, so a reader draws the same numbers alone, in a batch or in a shard.
"""

import hashlib

import torch
from torch import Tensor

_GOLDEN = 0x9E3779B97F4A7C15 - 2**64
_MULTIPLIERS = (0xBF58476D1CE4E5B9 - 2**64, 0x94D049BB133111EB - 2**64)
_BITS = 32


def digest(*parts: object) -> int:
    """A signed 64-bit key that is the same in every process."""
    hashed = hashlib.blake2b(repr(parts).encode(), digest_size=8).digest()
    return int.from_bytes(hashed, "little", signed=True)


def _fold(x: Tensor, shift: int) -> Tensor:
    # torch shifts arithmetically, so the copied sign bits are masked off.
    return x.bitwise_xor_((x >> shift).bitwise_and_((1 << (64 - shift)) - 1))


def derive(keys: Tensor, other: Tensor | int) -> Tensor:
    """New keys, independent of `keys` for each value of `other` (itself a digest)."""
    x = _fold(keys + other, 30).mul_(_MULTIPLIERS[0])
    return _fold(_fold(x, 27).mul_(_MULTIPLIERS[1]), 31)


def fan_out(keys: Tensor, n: int) -> Tensor:
    """n keys for each one: [...] to [..., n]."""
    return keys[..., None] + torch.arange(1, n + 1, device=keys.device) * _GOLDEN


def _bits(keys: Tensor, purpose: tuple[object, ...]) -> Tensor:
    return derive(keys, digest(*purpose)).bitwise_and_(2**_BITS - 1)


def uniform(keys: Tensor, *purpose: object) -> Tensor:
    """One number in (0, 1) for each key."""
    return _bits(keys, purpose).double().add_(0.5).mul_(2.0**-_BITS)


def categorical(logp: Tensor, rows: Tensor, keys: Tensor, *purpose: object) -> Tensor:
    """Draw once from `logp[rows]` for each key, without building that matrix.

    Returns indices into the flattened `logp`. A row with no mass yields its first column.
    """
    cumulative = (logp - logp.amax(1, keepdim=True)).double().exp_().cumsum_(1)
    cumulative = cumulative.div_(cumulative[:, -1:].clone()).nan_to_num_(1.0)
    offsets = torch.arange(len(logp), device=logp.device) << _BITS
    edges = cumulative.mul_(2.0**_BITS).long().add_(offsets[:, None])
    points = _bits(keys, purpose).add_(rows, alpha=2**_BITS)
    return torch.searchsorted(edges.view(-1), points, right=True)
