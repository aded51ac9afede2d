"""True prefix probabilities of a PCFG, by Stolcke's (1995) Earley parser over the rule tries.

Left recursion and unary chains are summed in closed form, by inverting two matrices.
"""

from collections.abc import Sequence

import nltk
import numpy as np

from decoding.protocol import END, Token
from rnng.models.pcfg.grammar import PCFG
from rnng.treebanks.trees import Leaf, Tree


class Chart:
    def __init__(self, grammar: PCFG) -> None:
        self.grammar = grammar
        identity = np.eye(len(grammar.labels))
        # Rounding in the inverse must not give an impossible string a tiny probability.
        self._left_corners, self._unary = (
            np.linalg.inv(identity - step) * _reachable(step)
            for step in (grammar.left_corners, grammar.unary)
        )

    def logp(self, sentence: Sequence[Token]) -> np.ndarray:
        """The log probability of each token given those before it."""
        grammar, n_labels = self.grammar, len(self.grammar.labels)
        node, label, target, share = grammar.phrase_edges
        first = node < n_labels
        # inner[j][i, node]: the rule so far derives tokens i to j, over their probability.
        inner = [np.zeros((1, len(grammar.owners)))]
        inner[0][0, :n_labels] = 1
        predicted = self._left_corners[[grammar.start_label]]  # [position, label]
        probabilities, complete = np.zeros(len(sentence)), np.zeros(n_labels)
        for j, token in enumerate(sentence):
            if token == END:
                probabilities[j] = complete[grammar.start_label]
                break
            matching = grammar.word_edges[1] == token[0]
            source, _, scanned, weight = (column[matching] for column in grammar.word_edges)
            column = np.zeros((j + 2, len(grammar.owners)))
            column[:-1, scanned] = inner[j][:, source] * weight
            probabilities[j] = (column[:-1] * predicted[:, grammar.owners]).sum()
            if probabilities[j] == 0:
                break
            column /= probabilities[j]
            for i in range(j, -1, -1):
                complete = self._unary @ np.bincount(grammar.owners, column[i] * grammar.reduce)
                if complete.any():
                    column[: i + 1, target] += inner[i][:, node] * (share * complete[label])
            forward = (column[:-1] * predicted[:, grammar.owners]).sum(0)
            awaited = np.bincount(label, forward[node] * share * ~first, n_labels)
            predicted = np.vstack([predicted, awaited @ self._left_corners])
            column[-1, :n_labels] = 1
            inner.append(column)
        with np.errstate(divide="ignore"):
            return np.log(probabilities.clip(max=1))


def _reachable(step: np.ndarray) -> np.ndarray:
    reach = (step > 0) | np.eye(len(step), dtype=bool)
    for _ in range(len(step).bit_length()):
        reach = reach.astype(np.float32) @ reach > 0
    return reach


def best_tree(grammar: PCFG, words: list[str]) -> Tree | None:
    """The Viterbi parse."""

    def converted(node: nltk.Tree | str) -> Tree | Leaf:
        if isinstance(node, str):
            return Leaf(node)
        return Tree(node.label(), [converted(child) for child in node])

    if all(map(grammar.vocabulary.knows, words)):
        for parse in nltk.ViterbiParser(grammar.grammar).parse(words):
            return grammar.with_tags(Tree(parse.label(), [converted(child) for child in parse]))
    return None
