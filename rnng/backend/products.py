"""The few dense operations in which training and decoding spend their time."""

from collections.abc import Callable, Iterator
from functools import partial, reduce

import torch
from torch import Tensor

from rnng.backend import choice

_OUTER_ROWS = 512
_SMALLEST_PRODUCT = 2**19  # under this many multiplications, oneDNN costs more than it saves


def _use_onednn(weight: Tensor) -> bool:
    return choice.suits_onednn(weight) and choice.proven(
        choice.ONEDNN, weight.dtype, partial(_try_onednn, weight.detach())
    )


def _try_onednn(weight: Tensor) -> None:
    """Its operators are private, so a new torch may drop them or change their meaning."""
    weight = weight[:128].contiguous()
    x, bias = weight[:8], weight[:, 0].contiguous()
    wanted = torch.nn.functional.linear(x.float(), weight.float(), bias.float())
    for form in (weight, _packed(weight)):
        choice.require_close(_onednn_product(x, form, bias), wanted)


def _packed(weight: Tensor) -> Tensor:
    return torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), 128)


def rounded_rows(rows: int) -> int:
    """oneDNN compiles a kernel for each shape, so row counts come from a short list."""
    step = 1 << max(2, rows.bit_length() - 4)
    return max(1, -(-rows // step)) * step


class Linear:
    """`x @ weight.T + bias`, for a weight that meets many inputs. Not differentiable."""

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        self.weight, self.bias = weight.detach(), None if bias is None else bias.detach()
        self._packed = _packed(self.weight) if _use_onednn(weight) else None
        self._least_rows = _SMALLEST_PRODUCT // weight.numel()

    def __call__(self, x: Tensor) -> Tensor:
        rows = x.shape[0]
        if self._packed is None or (rows < self._least_rows and x.dtype == torch.float32):
            return torch.nn.functional.linear(x, self.weight, self.bias)
        if rows == (more := rounded_rows(rows)):
            return _onednn_product(x, self._packed, self.bias)
        return _onednn_product(_lengthened(x, more), self._packed, self.bias)[:rows]


def _onednn_product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise.default(x, weight, bias, "none", [], "")


def _lengthened(x: Tensor, rows: int) -> Tensor:
    """`x` with more rows, of any content. In a larger buffer, the next rows serve."""
    n, width = x.shape
    needed = (x.storage_offset() + rows * width) * x.itemsize
    if x.is_contiguous() and needed <= x.untyped_storage().nbytes():
        return x.as_strided((rows, width), (width, 1))
    return _with_zero_rows(x, rows - n)


def _with_zero_rows(x: Tensor, n: int) -> Tensor:
    return torch.cat([x, x.new_zeros(n, x.shape[1])])


def outer_sum(left: Tensor, right: Tensor) -> Tensor:
    """`left.T @ right`: a weight's gradient."""
    if not (left.dtype == torch.float32 and _use_onednn(left) and _use_onednn(right)):
        return padded(left).T @ padded(right)
    products = (
        _onednn_product(padded(a).T, padded(b).T)
        for a, b in zip(right.split(_OUTER_ROWS), left.split(_OUTER_ROWS), strict=True)
    )
    return reduce(Tensor.add_, products).T


def padded(x: Tensor) -> Tensor:
    """On a CPU, `x` with rows of zeros added: oneDNN keeps a large kernel for every shape."""
    if x.is_cpu and len(x) % 64:
        return _with_zero_rows(x, -len(x) % 64)
    return x.contiguous()  # gaps between rows would get its slow reference kernel


def blocks(n: int, size: int) -> Iterator[slice]:
    return (slice(start, min(start + size, n)) for start in range(0, n, size))


def in_blocks(f: Callable[..., Tensor], size: int, *rows: Tensor) -> Tensor:
    if len(rows[0]) <= size:
        return f(*rows)
    return torch.cat([f(*(x[block] for x in rows)) for block in blocks(len(rows[0]), size)])


def dropout_mask(like: Tensor, rate: float) -> Tensor:
    """0 at this rate, to within 2^-16, and else the factor that keeps the mean."""
    # A CPU draws numbers one by one, so each draw serves four units.
    draws = like.new_empty(-(-like.numel() // 4), dtype=torch.long).random_(-(2**63), None)
    n_dropped = min(round(rate * 2**16), 2**16 - 1)
    kept = draws.view(torch.int16)[: like.numel()].ge_(n_dropped - 2**15)
    return kept.to(like.dtype).mul_(2**16 / (2**16 - n_dropped)).view(like.shape)
