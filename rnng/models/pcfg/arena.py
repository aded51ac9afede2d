"""A grammar's stacks for decoding."""

import numpy as np
import torch
from torch import Tensor

from decoding.protocol import LOG_ZERO, NO_PIECE, OPEN, REDUCE, SHIFT, Arena, Room
from decoding.randomness import uniform
from rnng.models.elements import BELOW, Elements
from rnng.models.pcfg.tries import Tries

# AFTER is the node that the constituent below goes to once this one is reduced.
_NODE, _AFTER, _STREAK = range(1, 4)


class GrammarArena(Arena):
    """An element is the innermost open constituent's node, above the state that opened it.

    A treebank's grammar has thousands of labels, of which few can follow any one node. So column
    OPEN + j of a state's actions is the j-th edge of its own node.
    """

    def __init__(self, tries: Tries, n_words: int, room: Room, device: torch.device) -> None:
        def tensor(values: np.ndarray) -> Tensor:
            return torch.as_tensor(values, device=device)

        # The start node has one edge, over the start label.
        first = (tries.start, tries.start_label, tries.sink, 1.0)
        at = tries.phrases.node.searchsorted(tries.start)
        node, label, target, share = map(np.insert, tries.phrases, [at] * 4, first)
        first_edges = node.searchsorted(np.arange(len(tries.owners)))
        columns = OPEN + np.arange(len(node)) - first_edges[node]
        self.device, self.n_actions = device, int(columns.max()) + 1
        self._first_edge, self._label, self._after_phrase = map(
            tensor, (first_edges, label, target)
        )

        # Nodes without such edges, which are most, share the last row of this table.
        branching, row = np.unique(node, return_inverse=True)
        shares, rows = (
            np.zeros((len(branching) + 1, self.n_actions)),
            np.full(len(tries.owners), -1),
        )
        shares[row, columns], rows[branching] = share, np.arange(len(branching))
        self._open_logp, self._row = tensor(shares).log(), tensor(rows)

        words = tries.words
        shifts = np.bincount(words.node, words.share, len(tries.owners))
        self._shift_logp, self._reduce_logp = tensor(shifts).log(), tensor(tries.stop).log()
        self._word_edges = tensor(words.node * n_words + words.symbol)
        self._after_word, self._word_p = (
            tensor(words.target),
            tensor(words.share / shifts[words.node]),
        )
        self._tries, self._n_words = tries, n_words
        self._elements = Elements(_STREAK + 1, 1, [], room, device)
        self.capacity, self._links = self._elements.capacity, self._elements.links

    def start(self) -> Tensor:
        self._elements.size = 0
        return self._elements.append(self._links.new_tensor([[0, self._tries.start, 0, 0]]))

    def keep(self, states: Tensor) -> Tensor:
        return self._elements.keep(states)

    def actions(self, states: Tensor, ending: Tensor) -> Tensor:
        links = self._links[states]
        node, is_root = links[:, _NODE], links[:, BELOW] == 0
        logp, reduce = self._open_logp[self._row[node]], self._reduce_logp[node]
        no_opens = ending | (links[:, _STREAK] >= self._tries.open_limit)
        logp.masked_fill_(no_opens[:, None], LOG_ZERO)
        logp[:, SHIFT] = reduce.where(is_root, LOG_ZERO).where(ending, self._shift_logp[node])
        logp[:, REDUCE] = reduce.masked_fill(is_root, LOG_ZERO)
        return logp

    def _edge(self, states: Tensor, columns: Tensor) -> Tensor:
        """The edge that each OPEN takes. For other columns it means nothing."""
        edge = self._first_edge[self._links[states, _NODE]] + columns - OPEN
        return edge.clamp_(0, len(self._label) - 1)

    def named(self, states: Tensor, columns: Tensor) -> Tensor:
        return columns.where(columns < OPEN, OPEN + self._label[self._edge(states, columns)])

    def push(self, states: Tensor, columns: Tensor) -> Tensor:
        tops, edge = self._links[states], self._edge(states, columns)
        opened = [states, self._label[edge], self._after_phrase[edge], tops[:, _STREAK] + 1]
        reduced = self._links[tops[:, BELOW]]
        reduced[:, _NODE], reduced[:, _STREAK] = tops[:, _AFTER], 0
        return self._elements.append(
            reduced.where(columns[:, None] == REDUCE, torch.stack(opened, 1))
        )

    def _find(self, states: Tensor, words: Tensor) -> tuple[Tensor, Tensor]:
        wanted = self._links[states, _NODE] * self._n_words + words
        edge = torch.searchsorted(self._word_edges, wanted).clamp_(max=len(self._word_edges) - 1)
        return edge, self._word_edges[edge] == wanted

    def token_logp(self, states: Tensor, tokens: Tensor, slack: Tensor | None = None) -> Tensor:
        edge, found = self._find(states, tokens[:, 0])
        return (self._word_p[edge] * found).log().masked_fill_(tokens[:, 0] == NO_PIECE, 0.0)

    token_bound = token_logp

    def shift(self, states: Tensor, tokens: Tensor) -> Tensor:
        edge, found = self._find(states, tokens[:, 0])
        links = self._links[states]
        links[:, _NODE], links[:, _STREAK] = (
            self._after_word[edge].where(found, self._tries.sink),
            0,
        )
        return states.where(tokens[:, 0] == NO_PIECE, self._elements.append(links))

    def sample(self, states: Tensor, keys: Tensor) -> Tensor:
        # Each node's words sum to 1, so they fill one unit of the running total.
        first, _ = self._find(states, torch.zeros_like(states))
        totals = self._word_p.cumsum(0)
        points = (totals - self._word_p)[first].round() + uniform(keys, "piece", 0)
        edge = torch.searchsorted(totals, points).clamp_(max=len(totals) - 1)
        return (self._word_edges[edge] % self._n_words)[:, None]
