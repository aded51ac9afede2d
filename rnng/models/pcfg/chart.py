"""True prefix probabilities and best parses, by Stolcke's (1995) Earley parser over the tries.

Column j of the chart holds, for each start i and trie node, the probability that the children
on the way to that node derive tokens i to j. Summing over derivations gives probabilities, and
taking the largest gives the best parse. Each column is rescaled, so that nothing underflows.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from decoding.protocol import END, OPEN, REDUCE, SHIFT, Analysis, Sentence
from rnng.errors import InputError
from rnng.models.pcfg.tries import Edges, Tries


class _Column(NamedTuple):
    nodes: np.ndarray  # those that some start has reached, in order
    values: np.ndarray  # [starts, nodes]
    waiting: Edges  # the edges over a label that leave these nodes, with `node` as a place here
    labels: np.ndarray  # those that end here from some start, in order
    complete: np.ndarray  # [starts, labels], their probabilities

    def at(self, start: int, node: int) -> float:
        return _lookup(self.nodes, self.values[start], node)

    def completed(self, start: int, label: int) -> float:
        return _lookup(self.labels, self.complete[start], label)


def _lookup(keys: np.ndarray, values: np.ndarray, key: int) -> float:
    place = keys.searchsorted(key)
    return values[place] if place < len(keys) and keys[place] == key else 0.0


class GrammarChart:
    def __init__(self, tries: Tries, n_bytes: int) -> None:
        self.tries, self.n_bytes = tries, n_bytes
        corners = tries.left_corners
        unary = corners.where(tries.stop[corners.target] > 0)
        self._unary = unary._replace(share=unary.share * tries.stop[unary.target])
        # Chains of left corners and of unary rules are summed in closed form: (I - P)^-1 x.
        self._predict = _closure(corners.symbol, corners.node, corners.share, tries.n_labels)
        self._sum_unary = _closure(unary.node, unary.symbol, self._unary.share, tries.n_labels)
        self._by_word = tries.words.where(tries.words.symbol.argsort(kind="stable"))
        self._edge_into: dict[int, tuple[int, int, bool]] = {}  # a node of a trie has one
        for edges, is_word in ((tries.phrases, False), (tries.words, True)):
            columns = (edges.node.tolist(), edges.symbol.tolist(), [is_word] * len(edges.node))
            self._edge_into |= dict(
                zip(edges.target.tolist(), zip(*columns, strict=True), strict=True)
            )

    def logp(self, sentence: Sentence) -> np.ndarray:
        tries, words = self.tries, [token[0] for token in sentence if token != END]
        # predicted[i, X]: the probability of the first i tokens, with an X starting after them.
        predicted = np.zeros((len(words) + 1, tries.n_labels))
        predicted[0] = self._predict(np.arange(tries.n_labels) == tries.start_label)
        probabilities = np.zeros(len(sentence))

        def prefix_ratio(j: int, scanned: Edges, values: np.ndarray) -> float:
            probabilities[j] = (values * predicted[: j + 1, tries.owners[scanned.target]]).sum()
            return probabilities[j]

        for j, column in enumerate(self._columns(words, False, prefix_ratio)):
            if j:
                forward = (column.values[:j] * predicted[:j, tries.owners[column.nodes]]).sum(0)
                place, label, _, share = column.waiting
                predicted[j] = self._predict(
                    np.bincount(label, forward[place] * share, tries.n_labels)
                )
            if j == len(words) < len(sentence):
                probabilities[j] = column.completed(0, tries.start_label)
        with np.errstate(divide="ignore"):
            return np.log(probabilities.clip(max=1))

    def best(self, sentence: Sentence) -> Analysis | None:
        words, scales = [token[0] for token in sentence if token != END], []

        def largest(j: int, scanned: Edges, values: np.ndarray) -> float:
            scales.append(values.max(initial=0))
            return scales[-1]

        chart = list(self._columns(words, True, largest))
        if len(chart) <= len(words) or not (top := chart[-1].completed(0, self.tries.start_label)):
            return None
        logp = np.log([top, *scales]).sum()
        # A search ends a sentence without pushing the root's REDUCE.
        return Analysis(logp, tuple(self._actions(chart))[:-1], tuple(words))

    def _columns(
        self, words: list[int], best: bool, scale: Callable[[int, Edges, np.ndarray], float]
    ) -> Iterator[_Column]:
        """The chart, up to the first impossible word. `scale` says what to divide a column by."""
        n_nodes = len(self.tries.owners)
        chart = [self._packed(np.zeros((1, n_nodes)), np.zeros((1, self.tries.n_labels)))]
        yield chart[0]
        used = 0
        for j, word in enumerate(words):
            if used + 16 * (j + 2) * n_nodes > self.n_bytes:
                raise InputError("A sentence's chart does not fit in memory: raise memory_gib.")
            scanned, values = self._scan(chart[j], word)
            if not (divisor := scale(j, scanned, values)):
                return
            inner = np.zeros((j + 2, n_nodes))
            inner[:-1, scanned.target] = values / divisor
            chart.append(self._packed(inner, self._complete(chart, inner, best)))
            used += sum(
                part.nbytes for part in (chart[-1].values, chart[-1].complete, *chart[-1].waiting)
            )
            yield chart[-1]

    def _scan(self, column: _Column, word: int) -> tuple[Edges, np.ndarray]:
        """The edges over this word that can be taken, and their values [starts, edges]."""
        edges = self._by_word.where(slice(*self._by_word.symbol.searchsorted([word, word + 1])))  # type: ignore[arg-type]
        place = column.nodes.searchsorted(edges.node).clip(max=len(column.nodes) - 1)
        is_reached = column.nodes[place] == edges.node
        return edges, column.values[:, place] * (edges.share * is_reached)

    def _complete(self, chart: list[_Column], inner: np.ndarray, best: bool) -> np.ndarray:
        """From the latest start back, finish labels and move what awaited them, within `inner`."""
        tries = self.tries
        combine = np.maximum if best else np.add
        complete = np.zeros((len(inner), tries.n_labels))
        for start in reversed(range(len(chart))):
            (nodes,) = inner[start].nonzero()
            if not len(nodes):
                continue
            combine.at(
                complete[start], tries.owners[nodes], inner[start, nodes] * tries.stop[nodes]
            )
            if not complete[start].any():
                continue
            complete[start] = (self._best_unary if best else self._sum_unary)(complete[start])
            place, label, target, share = chart[start].waiting
            (moving,) = complete[start, label].nonzero()
            moved = chart[start].values[:, place[moving]] * (share * complete[start, label])[moving]
            # A node has one edge into it, so no target comes twice.
            at = (slice(start + 1), target[moving])
            inner[at] = combine(inner[at], moved)
        return complete

    def _best_unary(self, complete: np.ndarray) -> np.ndarray:
        parent, child, _, probability = self._unary
        while (better := probability * complete[child] > complete[parent]).any():
            np.maximum.at(complete, parent[better], (probability * complete[child])[better])
        return complete

    def _packed(self, inner: np.ndarray, complete: np.ndarray) -> _Column:
        inner[-1, : self.tries.n_labels] = 1  # any label may start here
        is_reached, labels = np.asarray(inner.any(0)), np.flatnonzero(complete.any(0))
        waiting = self.tries.phrases.where(is_reached[self.tries.phrases.node])
        waiting = waiting._replace(node=is_reached.cumsum()[waiting.node] - 1)
        return _Column(
            is_reached.nonzero()[0], inner[:, is_reached], waiting, labels, complete[:, labels]
        )

    def _actions(self, chart: list[_Column]) -> Iterator[int]:
        """The best derivation, found by asking of each value which parts gave it."""
        pending: list[int | tuple[int, int, int]] = [(self.tries.start_label, 0, len(chart) - 1)]
        while pending:
            if isinstance(item := pending.pop(), int):
                yield item
                continue
            label, start, end = item
            yield OPEN + label
            pending.append(REDUCE)
            column = chart[end]
            stops = self.tries.stop[column.nodes] * (self.tries.owners[column.nodes] == label)
            node = int(column.nodes[(column.values[start] * stops).argmax()])
            while node != label:  # from the last child back to the root of the label's trie
                node, symbol, is_word = self._edge_into[node]
                if is_word:
                    pending.append(SHIFT)
                    end -= 1
                    continue
                ways = [
                    chart[m].at(start, node) * chart[end].completed(m, symbol)
                    for m in range(start, end)
                ]
                middle = start + int(np.argmax(ways))
                pending.append((symbol, middle, end))
                end = middle


def _closure(
    rows: np.ndarray, columns: np.ndarray, values: np.ndarray, size: int
) -> Callable[[np.ndarray], np.ndarray]:
    """x ↦ x + P x + P² x + … for the sparse matrix P.

    With pivots on the diagonal of I - P, no terms cancel, so what is impossible stays exactly 0.
    """
    matrix = sparse.identity(size, format="csc") - sparse.csc_matrix(
        (values, (rows, columns)), (size, size)
    )
    factors = splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    return lambda x: factors.solve(x.astype(float))
