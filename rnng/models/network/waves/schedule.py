"""A batch of known trees as a graph of cells, sorted into waves.

Each action pushes one element, and the tree fixes what lies under it and what each REDUCE
composes. So every cell reads two earlier rows of one buffer, and all cells of a wave can
run at once. The buffer holds a row of zeros, the embedded inputs, then the cells.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from decoding.protocol import OPEN, REDUCE, SHIFT
from rnng.models.network.parameters import BACKWARD, COMPOSE, FORWARD, STACK, Network
from rnng.treebanks.transitions import EMPTY, MANY_OPEN, Derivation
from rnng.treebanks.trees import stable_order


class Indices(NamedTuple):
    inputs: Tensor  # embedding of each input row
    sources: Tensor  # [cells, 2]: the rows read; the second is also an LSTM's previous state
    cells_by_op: Tensor
    # One entry for each action.
    contexts: Tensor  # the row that predicts it
    situations: Tensor  # the stack before it, as a row of the flattened legality table
    actions: Tensor
    # One entry for each SHIFT.
    shifts: Tensor  # which action
    pieces: Tensor


@dataclass
class Schedule:
    """Its indices lie in one tensor, which leaves a worker and reaches a GPU in one transfer."""

    packed: Tensor
    lengths: list[int]  # of the parts, in the order of `Indices`
    # [groups, 4]: wave, operation, first cell and end cell. Composing comes last in a wave.
    groups: np.ndarray
    op_sizes: list[int]
    n_words: int

    def unpack(self) -> Indices:
        inputs, sources, *others = self.packed.long().split(self.lengths)
        return Indices(inputs, sources.view(-1, 2), *others)

    def to(self, device: torch.device) -> "Schedule":
        return replace(self, packed=self.packed.to(device, non_blocking=True))

    def pin_memory(self) -> "Schedule":
        return replace(self, packed=self.packed.pin_memory())


@dataclass(frozen=True)
class Scheduler:
    """Holds only sizes, so that data-loading workers need no copy of the network."""

    layers: int
    n_pieces: int
    n_labels: int

    @classmethod
    def of(cls, network: Network) -> "Scheduler":
        return cls(network.architecture.layers, network.n_pieces, network.n_labels)

    def __call__(self, derivation: Derivation, n_words: int) -> Schedule:
        # Element t is the top of the stack before action t, so action t pushes element t + 1.
        # A sentence's last action pushes nothing: that place is the next one's start element.
        actions = derivation.actions
        n = len(actions)
        is_start = np.roll(derivation.last, 1)
        pushed_by = np.where(is_start, -1, np.roll(actions, 1))
        phrases = _Phrases(derivation)
        below, height = _stack(is_start, phrases)
        ready = phrases.ready_waves(n)
        wave = _stack_waves(below, height, ready)

        (embedded,) = np.nonzero(pushed_by != REDUCE)
        inputs = np.select(
            [pushed_by == SHIFT, pushed_by >= OPEN],
            [np.roll(derivation.pieces, 1), self.n_pieces + pushed_by - OPEN],
            self.n_pieces + self.n_labels,
        )[embedded]
        # Rows are numbered operation by operation here, and sorted by wave below.
        first_cell = 1 + len(embedded)
        n_steps, n_phrases = len(phrases.step_phrase), len(phrases.elements)
        sizes = [n_steps, n_steps, n_phrases] + [n] * self.layers
        base = first_cell + np.cumsum([0, *sizes])
        vector = np.empty(n, int)
        vector[embedded] = np.arange(1, first_cell)
        vector[phrases.elements] = base[COMPOSE] + np.arange(n_phrases)

        step, last_step = np.arange(n_steps), phrases.last_steps
        # Composition runs as late as it can, which leaves nothing to compute for each step.
        step_waves = ready[phrases.elements][phrases.step_phrase] - 1 - phrases.steps_left
        cells = [
            (vector[read], np.where(phrases.is_label, 0, base[op] + step - 1), step_waves)
            for op, read in ((FORWARD, phrases.forward), (BACKWARD, phrases.backward))
        ]
        cells.append(
            (base[FORWARD] + last_step, base[BACKWARD] + last_step, ready[phrases.elements])
        )
        for layer in range(self.layers):
            under = np.where(is_start, 0, base[STACK + layer] + below)
            cells.append((vector, under, wave + layer))
            vector = base[STACK + layer] + np.arange(n)

        first, second, waves = (np.concatenate(column) for column in zip(*cells, strict=True))
        n_ops = len(sizes)
        keys = waves * n_ops + np.repeat((np.arange(n_ops) - STACK) % n_ops, sizes)
        order = stable_order(keys)
        row = np.arange(base[-1])
        row[first_cell + order] = np.arange(first_cell, base[-1])
        counts = np.bincount(keys)
        (present,) = np.nonzero(counts)
        stops = np.cumsum(counts[present])
        tops = np.where(is_start, EMPTY, np.roll(derivation.tops, 1))
        n_open = np.roll(derivation.n_open, 1).clip(max=MANY_OPEN)
        (shifts,) = np.nonzero(actions == SHIFT)
        parts = [
            inputs,
            np.stack([row[first[order]], row[second[order]]], 1).ravel(),
            row[first_cell:] - first_cell,
            row[vector],
            tops * (MANY_OPEN + 1) + n_open,
            actions,
            shifts,
            derivation.pieces[shifts],
        ]
        group_waves, turns = np.divmod(present, n_ops)
        groups = np.stack([group_waves, (turns + STACK) % n_ops, stops - counts[present], stops], 1)
        packed = torch.from_numpy(np.concatenate(parts, dtype=np.int32))
        return Schedule(packed, [len(part) for part in parts], groups, sizes, n_words)


class _Phrases:
    """The phrases that get composed, by element, with the steps of their two LSTMs."""

    def __init__(self, derivation: Derivation) -> None:
        needed = ~derivation.last[derivation.reduces]
        self.elements = derivation.reduces[needed] + 1
        self.counts = derivation.counts[needed]
        self.depths = derivation.depths[needed]
        self.children = derivation.children[np.repeat(needed, derivation.counts)] + 1
        self.first_children = np.cumsum(self.counts) - self.counts
        self.last_steps = np.cumsum(self.counts + 1) - 1
        self.step_phrase = np.repeat(np.arange(len(self.counts)), self.counts + 1)
        self.steps_left = self.last_steps[self.step_phrase] - np.arange(len(self.step_phrase))
        self.is_label = self.steps_left == self.counts[self.step_phrase]
        self.forward = (derivation.opens[needed] + 1)[self.step_phrase]
        self.backward = self.forward.copy()
        self.after = self.steps_left[~self.is_label]  # each child's number of later siblings
        self.parent = self.step_phrase[~self.is_label]
        self.forward[~self.is_label] = self.children
        self.backward[~self.is_label] = self.children[self.first_children[self.parent] + self.after]

    def ready_waves(self, n: int) -> np.ndarray:
        """The wave in which each element's vector is made: 0 for an embedding."""
        ready = np.zeros(n, int)
        steps_from = np.maximum(self.after + 1, self.counts[self.parent] - self.after)
        firsts = np.append(self.first_children, len(self.children))
        for level in reversed(_levels(self.depths)):
            children = slice(firsts[level.start], firsts[level.stop])
            latest = np.maximum.reduceat(
                ready[self.children[children]] + steps_from[children],
                firsts[level] - children.start,
            )
            ready[self.elements[level]] = 1 + np.maximum(latest, self.counts[level] + 1)
        return ready


def _levels(ordered: np.ndarray) -> list[slice]:
    edges = [*np.flatnonzero(np.diff(ordered, prepend=-1)).tolist(), len(ordered)]
    return list(map(slice, edges[:-1], edges[1:]))


def _stack(is_start: np.ndarray, phrases: _Phrases) -> tuple[np.ndarray, np.ndarray]:
    """The element under each one, which is the latest that stood one lower, and its height."""
    n = len(is_start)
    growth = np.ones(n, int)
    growth[phrases.elements] = -phrases.counts
    height = np.cumsum(growth)
    height -= height[is_start][np.cumsum(is_start) - 1]
    order = stable_order(height)
    keys = height[order] * n + order
    below = np.empty(n, int)
    below[order] = order[np.searchsorted(keys, keys - n) - 1]
    return below, height


def _stack_waves(below: np.ndarray, height: np.ndarray, ready: np.ndarray) -> np.ndarray:
    wave = np.ones(len(below), int)
    order = stable_order(height)
    for level in _levels(height[order])[1:]:
        at = order[level]
        wave[at] = 1 + np.maximum(wave[below[at]], ready[at])
    return wave
