"""The few dense operations in which training and decoding spend their time."""

import importlib.util
from functools import cache, reduce

import torch
from torch import Tensor

# On x86, oneDNN multiplies about twice as fast as the BLAS behind `torch.mm` on AMD chips.
_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() in (
    "AVX2",
    "AVX512",
)
_OUTER_ROWS = 512


@cache
def uses_triton(device: torch.device, dtype: torch.dtype) -> bool:
    usable = device.type == "cuda" and dtype != torch.float64
    return usable and importlib.util.find_spec("triton") is not None


def _use_onednn(weight: Tensor) -> bool:
    if not (_ONEDNN and weight.is_cpu and weight.numel() >= 2**15):
        return False
    if weight.dtype == torch.bfloat16:
        return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
    return weight.dtype == torch.float32


def _rounded(rows: int) -> int:
    """oneDNN compiles a kernel for each shape, so row counts come from a short list."""
    step = 1 << max(2, rows.bit_length() - 4)
    return max(1, -(-rows // step)) * step


class Linear:
    """`x @ weight.T + bias`, for a weight that meets many inputs. Not differentiable."""

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        self.onednn = _use_onednn(weight)
        self.weight, self.bias = weight.detach(), None if bias is None else bias.detach()
        if self.onednn:
            self.weight = torch.ops.mkldnn._reorder_linear_weight(self.weight.contiguous(), 128)

    def __call__(self, x: Tensor) -> Tensor:
        if not self.onednn:
            return torch.nn.functional.linear(x, self.weight, self.bias)
        rows = x.shape[0]
        return _onednn_product(_lengthened(x, _rounded(rows)), self.weight, self.bias)[:rows]


def _onednn_product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise.default(x, weight, bias, "none", [], "")


def _lengthened(x: Tensor, rows: int) -> Tensor:
    """`x` with more rows, of any content. In a larger buffer, the next rows serve."""
    n, width = x.shape
    if rows == n:
        return x
    needed = (x.storage_offset() + rows * width) * x.itemsize
    if x.is_contiguous() and needed <= x.untyped_storage().nbytes():
        return x.as_strided((rows, width), (width, 1))
    return torch.cat([x, x.new_zeros(rows - n, width)])


def outer_sum(left: Tensor, right: Tensor) -> Tensor:
    """`left.T @ right`: a weight's gradient."""
    if not (left.dtype == torch.float32 and _use_onednn(left) and _use_onednn(right)):
        return left.T @ right
    products = (
        _onednn_product(_padded(a).T, _padded(b).T)
        for a, b in zip(right.split(_OUTER_ROWS), left.split(_OUTER_ROWS), strict=True)
    )
    return reduce(Tensor.add_, products).T


def _padded(x: Tensor) -> Tensor:
    """Few shapes need few kernels. Gaps between rows would get the slow reference kernel."""
    return torch.cat([x, x.new_zeros(-len(x) % 64, x.shape[1])]) if len(x) % 64 else x.contiguous()


def dropout_mask(like: Tensor, rate: float) -> Tensor:
    """0 at this rate, to within 2^-16, and else the factor that keeps the mean."""
    # A CPU draws numbers one by one, so each draw serves four units.
    draws = like.new_empty(-(-like.numel() // 4), dtype=torch.long).random_(-(2**63), None)
    n_dropped = min(round(rate * 2**16), 2**16 - 1)
    kept = draws.view(torch.int16)[: like.numel()].ge_(n_dropped - 2**15)
    return kept.to(like.dtype).mul_(2**16 / (2**16 - n_dropped)).view(like.shape)


# An LSTM here has no tanh, which is ten times slower than a sigmoid on a CPU. As tanh x is
# 2 sigmoid 2x - 1, the weights of its g gate are doubled, and so is the cell state it keeps.


def doubled(weight: Tensor) -> Tensor:
    """An LSTM's weight or bias as `lstm_update` expects it."""
    weight = weight.detach().clone()
    weight.chunk(4)[2].mul_(2)
    return weight


def lstm_update(gates: Tensor, previous: Tensor, hidden: Tensor, cell: Tensor) -> None:
    """Write the new state into `hidden` and `cell`, and leave sigmoids in `gates` [n, 4 w]."""
    i, f, g, o = gates.to(cell.dtype).sigmoid_().chunk(4, 1)
    torch.mul(f, previous, out=cell).addcmul_(i, g, value=4).sub_(i, alpha=2)
    torch.mul(cell.sigmoid().sub_(0.5).mul_(2), o, out=hidden)


def lstm_gradients(
    gates: Tensor, previous: Tensor, cell: Tensor, d_hidden: Tensor, d_cell: Tensor
) -> Tensor:
    """Turn the sigmoids in `gates` into the gradients of the gates before doubling.

    Returns the gradient of the previous cell state, and spoils `d_cell`.
    """
    through_sigmoid = torch.ops.aten.sigmoid_backward
    sigmoids = gates.to(cell.dtype)
    i, f, g, o = sigmoids.chunk(4, 1)
    squashed = cell.sigmoid()
    d_cell.addcmul_(through_sigmoid(d_hidden, squashed), o, value=2)
    d_previous = d_cell * f
    d_sigmoids, zero = torch.empty_like(sigmoids), cell.new_zeros(())
    d_i, d_f, d_g, d_o = d_sigmoids.chunk(4, 1)
    torch.addcmul(zero, d_cell, g - 0.5, value=4, out=d_i)
    torch.mul(d_cell, previous, out=d_f)
    torch.addcmul(zero, d_cell, i, value=8, out=d_g)
    torch.addcmul(zero, d_hidden, squashed.sub_(0.5), value=2, out=d_o)
    gates.copy_(through_sigmoid.grad_input(d_sigmoids, sigmoids, grad_input=sigmoids))
    return d_previous
