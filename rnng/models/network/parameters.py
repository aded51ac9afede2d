"""The parameters of a stack-only RNNG (Dyer et al. 2016; Kuncoro et al. 2017)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from decoding.options import Options
from decoding.protocol import OPEN
from rnng.errors import require_choice, require_rate, require_whole
from rnng.models.network.lstm import doubled
from rnng.treebanks.transitions import STRATEGIES

# The operations of a wave schedule. Stack layer i is STACK + i.
FORWARD, BACKWARD, COMPOSE, STACK = range(4)


@dataclass(frozen=True)
class Architecture(Options):
    strategy: str = "top_down"
    embedding: int = 256
    hidden: int = 256
    layers: int = 2
    dropout: float = 0.45

    def check(self) -> None:
        require_choice("model.strategy", self.strategy, STRATEGIES)
        for name in ("embedding", "hidden", "layers"):
            require_whole(f"model.{name}", getattr(self, name))
        require_rate("model.dropout", self.dropout)


class Cell(nn.Module):
    """A layer over two inputs side by side. An LSTM's gates are in the order i, f, g, o."""

    def __init__(self, first: int, second: int, lstm: bool) -> None:
        super().__init__()
        self.first, self.second, self.lstm = first, second, lstm
        outputs = 4 * second if lstm else second
        self.weight = nn.Parameter(torch.empty(outputs, first + second))
        self.bias = nn.Parameter(torch.zeros(outputs))
        nn.init.uniform_(self.weight, -(second**-0.5), second**-0.5)

    def forward_parameters(self, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        """The weight and the bias as `lstm_update` expects them."""
        prepare = doubled if self.lstm else Tensor.detach
        return prepare(self.weight).to(dtype), prepare(self.bias).to(dtype)


class Network(nn.Module):
    def __init__(self, architecture: Architecture, n_pieces: int, n_labels: int) -> None:
        super().__init__()
        self.architecture, self.strategy = architecture, STRATEGIES[architecture.strategy]
        self.n_pieces, self.n_labels = n_pieces, n_labels
        width, hidden = architecture.embedding, architecture.hidden
        # Pieces, then labels, then the start element. The pieces' rows also score the next one.
        self.embeddings = nn.Parameter(0.1 * torch.randn(n_pieces + n_labels + 1, width))
        self.piece_bias = nn.Parameter(torch.zeros(n_pieces))
        self.cells = nn.ModuleList(
            [Cell(width, width, lstm=op != COMPOSE) for op in range(STACK)]
            + [Cell(hidden if i else width, hidden, lstm=True) for i in range(architecture.layers)]
        )
        self.context = nn.Linear(hidden, width)
        self.action = nn.Linear(width, OPEN + n_labels)

    @property
    def operations(self) -> list[Cell]:
        return [cell for cell in self.cells if isinstance(cell, Cell)]

    def per_action(self, by_kind: Tensor) -> Tensor:
        """Widen a last dimension over kinds of action to one over actions."""
        kinds = torch.arange(OPEN + self.n_labels, device=by_kind.device).clamp(max=OPEN)
        return by_kind[..., kinds]
