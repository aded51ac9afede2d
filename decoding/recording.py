"""An arena that remembers how each state was reached, for any model."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from decoding.protocol import NO_PIECE, OPEN, REDUCE, SHIFT, Arena, Kept, Step, Word
from decoding.weights import merge

_ENTRY, _OPEN, _PENDING, _LAST_WORD = range(4)


class Analysis(NamedTuple):
    weight: float
    actions: list[int]  # one SHIFT for each piece
    pieces: list[int]


class Recorder:
    """Wraps an arena, so that searches that do not ask for history do not pay for it."""

    def __init__(self, arena: Arena) -> None:
        self.device, self.capacity, self.n_actions = arena.device, arena.capacity, arena.n_actions
        self._arena = arena
        self._notes = torch.empty(arena.capacity, 4, dtype=torch.long, device=arena.device)
        self._log: list[Tensor] = []  # rows of (previous entry, action, piece)
        self._length = 0

    def start(self) -> Tensor:
        state = self._arena.start()
        self._log, self._length = [], 0
        self._notes[state] = state.new_tensor([-1, 0, 0, 0])
        return state

    def actions(self, states: Tensor, ending: Tensor) -> Tensor:
        return self._arena.actions(states, ending)

    def token_logp(self, states: Tensor, tokens: Tensor, slack: Tensor | None = None) -> Tensor:
        return self._arena.token_logp(states, tokens, slack)

    def token_bound(self, states: Tensor, tokens: Tensor) -> Tensor:
        return self._arena.token_bound(states, tokens)

    def sample(self, states: Tensor, keys: Tensor) -> Tensor:
        return self._arena.sample(states, keys)

    def push(self, states: Tensor, actions: Tensor) -> Tensor:
        notes = self._notes[states]
        notes[:, _ENTRY] = self._write(notes[:, _ENTRY], actions, actions * 0 + NO_PIECE)
        notes[:, _OPEN] += (actions >= OPEN).long() - (actions == REDUCE).long()
        notes[:, _PENDING] += 1
        return self._noted(self._arena.push(states, actions), notes)

    def shift(self, states: Tensor, tokens: Tensor) -> Tensor:
        notes = self._notes[states]
        for pieces in tokens.T:
            at = pieces != NO_PIECE
            notes[at, _ENTRY] = self._write(notes[at, _ENTRY], pieces[at] * 0 + SHIFT, pieces[at])
        at = tokens[:, 0] != NO_PIECE
        notes[at, _LAST_WORD] = notes[at, _PENDING] + 1
        notes[at, _PENDING] = 0
        return self._noted(self._arena.shift(states, tokens), notes)

    def keep(self, states: Tensor) -> Tensor:
        notes = self._notes[states]
        return self._noted(self._arena.keep(states), notes)

    def _noted(self, states: Tensor, notes: Tensor) -> Tensor:
        self._notes[states] = notes
        return states

    def _write(self, previous: Tensor, actions: Tensor, pieces: Tensor) -> Tensor:
        self._log.append(torch.stack([previous, actions, pieces], 1))
        self._length += len(previous)
        return torch.arange(self._length - len(previous), self._length, device=self.device)

    def measures(self, before: Kept, step: Step, word: Word) -> dict[str, Tensor]:
        """The parser's state after a token: [readers] for each name. NaN once a reader is dead."""
        weights = _distinct_weights(step.kept)
        notes, ending = self._notes[step.kept.states], word.ends[word.index, None]
        actions = torch.where(ending, notes[..., _PENDING] + 1, notes[..., _LAST_WORD])
        entropy = _entropy_bits(weights)
        measures = {
            "entropy_bits": entropy,
            "entropy_change_bits": entropy - _entropy_bits(_distinct_weights(before)),
            "actions": (weights * actions).sum(1),
            "open_constituents": (weights * notes[..., _OPEN] * ~ending).sum(1),
            "distinct_analyses": (weights > 0).sum(1).double(),
            "effective_sample_size": 1 / step.weights.square().sum(1),
        }
        alive = step.logp.isfinite()
        return {name: values.where(alive, torch.nan) for name, values in measures.items()}

    def snapshot(self, kept: Kept) -> tuple[Tensor, Tensor]:
        """What `analyses` needs later, when these states are gone."""
        return self._notes[kept.states, _ENTRY], _distinct_weights(kept)

    def analyses(self, entries: Tensor, weights: Tensor) -> list[list[Analysis]]:
        """Each reader's distinct analyses, heaviest first."""
        if len(self._log) != 1:
            self._log = [torch.cat([entries.new_empty(0, 3), *self._log])]
        weights, order = weights.sort(dim=1, descending=True, stable=True)
        reader, place = (weights > 0).nonzero(as_tuple=True)
        entry = entries.gather(1, order)[reader, place]
        steps = [entry.new_full((len(entry), 3), -1)]
        while bool((entry >= 0).any()):
            steps.append(self._log[0][entry].where(entry[:, None] >= 0, -1))
            entry = steps[-1][:, 0]
        paths = torch.stack(steps[::-1], 2).cpu().numpy()
        found: list[list[Analysis]] = [[] for _ in range(len(weights))]
        for row, weight, (_, actions, pieces) in zip(
            reader.tolist(), weights[reader, place].tolist(), paths, strict=True
        ):
            found[row].append(
                Analysis(weight, actions[actions >= 0].tolist(), pieces[pieces >= 0].tolist())
            )
        return found


def _distinct_weights(kept: Kept) -> Tensor:
    return merge(kept.log_weights.exp(), kept.states)


def _entropy_bits(weights: Tensor) -> Tensor:
    return torch.special.entr(weights).sum(1).clamp(min=0) / math.log(2)
