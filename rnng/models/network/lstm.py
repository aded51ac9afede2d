"""An LSTM's arithmetic after its matrix products, in PyTorch operations.

It has no tanh, which is ten times slower than a sigmoid on a CPU. As tanh x is
2 sigmoid 2x - 1, the weights of the g gate are doubled, and so is the cell state it keeps.
"""

import torch
from torch import Tensor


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
