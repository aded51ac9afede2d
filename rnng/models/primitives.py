"""The few dense operations in which training and decoding spend their time."""

import math

import numpy as np
import torch
from torch import Tensor

# On x86, oneDNN multiplies about twice as fast as the BLAS behind `torch.mm` on AMD chips.
_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() in (
    "AVX2",
    "AVX512",
)
_OUTER_ROWS = 512


def _use_onednn(weight: Tensor) -> bool:
    if not (_ONEDNN and weight.is_cpu and weight.numel() >= 2**15):
        return False
    if weight.dtype == torch.bfloat16:
        return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
    return weight.dtype == torch.float32


def _rounded(rows: int) -> int:
    """oneDNN compiles a kernel for each shape, so row counts come from a short list."""
    step = 1 << max(2, rows.bit_length() - 3)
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
        rows = len(x)
        if _rounded(rows) > rows:
            x = torch.cat([x, x.new_zeros(_rounded(rows) - rows, x.shape[1])])
        return torch.ops.mkldnn._linear_pointwise(x, self.weight, self.bias, "none", [], "")[:rows]


def outer_sum(left: Tensor, right: Tensor) -> Tensor:
    """`left.T @ right`: a weight's gradient."""
    if not (left.dtype == torch.float32 and _use_onednn(left) and _use_onednn(right)):
        return left.T @ right
    # Blocks of one size need one kernel. Gaps between rows would get the slow reference kernel.
    whole = len(left) // _OUTER_ROWS * _OUTER_ROWS
    total = right[whole:].T @ left[whole:]
    for start in range(0, whole, _OUTER_ROWS):
        a, b = (x[start : start + _OUTER_ROWS].contiguous().T for x in (right, left))
        total += torch.ops.mkldnn._linear_pointwise(a, b, None, "none", [], "")
    return total.T


def lstm_update(gates: Tensor, previous: Tensor, hidden: Tensor, cell: Tensor) -> None:
    """Activate `gates` [n, 4 w] in place, and write the new state into `hidden` and `cell`."""
    i, f, g, o = gates.chunk(4, 1)
    # tanh x = 2 sigmoid 2x - 1, which is several times faster on a CPU.
    g.mul_(2)
    gates.sigmoid_()
    g.mul_(2).sub_(1)
    torch.mul(f, previous, out=cell).addcmul_(i, g)
    torch.mul(tanh(cell), o, out=hidden)


def tanh(x: Tensor) -> Tensor:
    return (x * 2).sigmoid_().mul_(2).sub_(1) if x.is_cpu else x.tanh()


def reserve(*shape: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """An uninitialised buffer. NumPy asks for huge pages, which spares most page faults."""
    if device.type != "cpu" or 0 in shape:
        return torch.empty(shape, dtype=dtype, device=device)
    memory = np.empty(math.prod(shape) * dtype.itemsize + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return torch.from_numpy(memory[start : start - 64]).view(dtype).view(shape)
