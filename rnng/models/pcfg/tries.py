"""A grammar's rules as one trie for each label, over the rules' children.

Reading a rule one child at a time is a walk down its label's trie. An edge's *share* is the
probability of the rules through its node that go on that way, so the shares along a rule, and
the share that stops at its end, multiply to the rule's probability.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rnng.errors import InputError
from rnng.models.pcfg.rules import Rule

_NEGLIGIBLE, _MOST_OPENS = 1e-13, 5000


class Edges(NamedTuple):
    """Sorted by node, and then by symbol."""

    node: np.ndarray
    symbol: np.ndarray  # a label or a word
    target: np.ndarray
    share: np.ndarray

    def where(self, which: np.ndarray) -> "Edges":
        return Edges(*(column[which] for column in self))


class Tries:
    """Node i is the root of label i. Then come the start, and a sink that has no actions."""

    def __init__(
        self, rules: list[Rule], labels: list[str], start: str, word_number: Callable[[str], int]
    ) -> None:
        self.n_labels = n_labels = len(labels)
        number = {label: i for i, label in enumerate(labels)}
        self.start_label, self.start, self.sink = number[start], n_labels, n_labels + 1
        owners = [*range(n_labels), 0, 0]
        through: dict[int, float] = defaultdict(float)
        stopping: dict[int, float] = defaultdict(float)
        edges: dict[tuple[int, int, int], int] = {}  # (is a word, node, symbol) to the target
        for label, children, probability in rules:
            node = owner = number[label]
            for name, is_word in children:
                through[node] += probability
                edge = (is_word, node, word_number(name) if is_word else number[name])
                node = edges.setdefault(edge, len(owners))
                owners += [owner] * (node == len(owners))
            through[node] += probability
            stopping[node] += probability
        mass = np.array([through.get(node, 1.0) for node in range(len(owners))])
        self.owners = np.array(owners)  # each node's label
        self.stop = np.array([stopping[node] for node in range(len(owners))]) / mass
        table = np.array(sorted((*edge, target) for edge, target in edges.items()))
        self.phrases, self.words = (
            Edges(node, symbol, target, mass[target] / mass[node])
            for node, symbol, target in (table[table[:, 0] == kind, 1:].T for kind in (0, 1))
        )
        self.left_corners = self.phrases.where(self.phrases.node < n_labels)
        self.open_limit = self._open_limit(labels)

    def _open_limit(self, labels: list[str]) -> int:
        """So many OPENs in a row that longer chains of left corners are negligible."""
        corners = self.left_corners
        going_on: np.ndarray = np.ones(self.n_labels)
        for opens in range(1, _MOST_OPENS):
            going_on = np.bincount(
                corners.node, corners.share * going_on[corners.symbol], self.n_labels
            )
            if going_on.max() < _NEGLIGIBLE:
                return opens
        label = labels[going_on.argmax()]
        raise InputError(f"the left recursion of {label} (almost) never reaches a word")
