"""The vectors of phrases in decoding.

Analyses that differ further down the stack often close the same phrase. So every word piece and
phrase has an identity, which equal ones share, and a CPU composes each distinct phrase once.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rnng.backend import devices
from rnng.backend.products import Linear
from rnng.models.network.arena.steps import Halves, Rows, lstm_step
from rnng.models.network.lstm import lstm_update
from rnng.models.network.parameters import BACKWARD, COMPOSE, FORWARD, Network


class Phrases(NamedTuple):
    """Ordered from the longest to the shortest, so that those still being read come first."""

    labels: Tensor
    counts: Tensor  # of children
    sizes: np.ndarray  # the same, on the host
    children: Tensor  # [most, n] elements, last child first. The first one fills the rest.

    def take(self, which: np.ndarray) -> "Phrases":
        labels, counts, sizes, children = self
        return Phrases(labels[which], counts[which], sizes[which], children[:, which])


class Composer:
    def __init__(self, network: Network, labels: Tensor, exact: torch.dtype) -> None:
        cells = network.operations
        self._directions = [Halves.of(cells[op], labels) for op in (FORWARD, BACKWARD)]
        self._output = Linear(cells[COMPOSE].weight.to(labels), cells[COMPOSE].bias.to(labels))
        self._n_identities = network.n_pieces  # a piece's identity is its number
        # What depends on a label alone is computed once.
        self._after_label = []
        for lstm in self._directions:
            hidden, cell = torch.zeros_like(labels), torch.zeros_like(labels, dtype=exact)
            lstm_update(lstm.from_input(labels) + lstm.from_hidden(hidden), cell, hidden, cell)
            self._after_label.append((lstm.from_hidden(hidden), cell))

    def __call__(
        self, phrases: Phrases, vectors: Tensor, identities: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """From the elements' vectors and identities to the distinct phrases' vectors, each given
        phrase's place among those, and its identity."""
        if devices.waits_for_results(vectors.device):
            places = torch.arange(len(phrases.sizes), device=vectors.device)
            elements, reads = _every_child(phrases)
        else:
            phrases, places = _distinct_phrases(phrases, identities)
            elements, reads = _distinct_children(phrases, identities)
        composed = self._read(phrases, vectors.index_select(0, elements), reads)
        self._n_identities += len(composed)
        return composed, places, places + (self._n_identities - len(composed))

    def _read(self, phrases: Phrases, vectors: Tensor, backward: Tensor) -> Tensor:
        """`backward` is like `phrases.children`, but names rows of these vectors."""
        labels, counts, active = phrases.labels, phrases.counts, _n_active(phrases)
        steps = torch.arange(1, len(backward) + 1, device=counts.device)[:, None]
        forward = backward.gather(0, (counts - steps).clamp_(min=0))
        ends = []
        for lstm, reads, (label_gates, label_cells) in zip(
            self._directions, (forward, backward), self._after_label, strict=True
        ):
            gates = lstm.from_input(vectors)
            hidden, cell = (x.new_empty(len(counts), x.shape[1]) for x in (vectors, label_cells))
            first = Rows(label_gates, labels), Rows(label_cells, labels)
            lstm_step(Rows(gates, reads[0]), *first, hidden, cell)
            for read, n in zip(reads[1:], active[1:], strict=True):
                state = hidden[:n], cell[:n]
                lstm_step(
                    Rows(gates, read[:n]), Rows(lstm.from_hidden(state[0])), Rows(state[1]), *state
                )
            ends.append(hidden)
        return self._output(torch.cat(ends, 1)).relu_()


def _n_active(phrases: Phrases) -> list[int]:
    """For each step, the number of phrases that have a child left to read."""
    return np.bincount(phrases.sizes)[:0:-1].cumsum()[::-1].tolist()


def _every_child(phrases: Phrases) -> tuple[Tensor, Tensor]:
    """The children's elements, and each child's place among them."""
    children = phrases.children
    steps = torch.arange(1, len(children) + 1, device=children.device)[:, None]
    elements = torch.cat([row[:n] for row, n in zip(children, _n_active(phrases), strict=True)])
    return elements, (phrases.counts >= steps).flatten().cumsum(0).sub_(1).view_as(children)


def _distinct_children(phrases: Phrases, identities: Tensor) -> tuple[Tensor, Tensor]:
    """Likewise, with one element for each identity."""
    distinct, places = identities[phrases.children].unique(return_inverse=True)
    return distinct.index_put_((places,), phrases.children), places


def _distinct_phrases(phrases: Phrases, identities: Tensor) -> tuple[Phrases, Tensor]:
    """Still in order, and with each given phrase's place among them."""
    rows = torch.column_stack([phrases.labels, phrases.counts, identities[phrases.children].T])
    seen: dict[bytes, int] = {}
    keys = rows.contiguous().numpy().view(f"V{rows.shape[1] * rows.itemsize}")[:, 0].tolist()
    places = np.array([seen.setdefault(key, len(seen)) for key in keys])
    if len(seen) < len(keys):
        phrases = phrases.take(np.unique(places, return_index=True)[1])
    return phrases, torch.from_numpy(places)
