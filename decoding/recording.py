"""An arena that remembers how each state was reached, for any model."""

from typing import NamedTuple

import torch
from torch import Tensor

from decoding.protocol import NO_PIECE, OPEN, REDUCE, SHIFT, Analysis, Arena, Kept
from decoding.weights import merge

# The columns of a state's notes. The last two each count OPENs and then REDUCEs.
_ENTRY, _ORIGIN, _N_OPEN, _SINCE_WORD, _BEFORE_WORD = 0, 1, 2, slice(3, 5), slice(5, 7)


class Notes(NamedTuple):
    n_open: Tensor  # constituents
    since_word: Tensor  # [..., 2]: the OPENs and the REDUCEs since the last token
    before_word: Tensor  # [..., 2]: those between the last two tokens


class Recorder(Arena):
    """Wraps an arena, so that searches that do not ask for history do not pay for it."""

    def __init__(self, arena: Arena, traced: bool) -> None:
        """Only if `traced` does it keep every action, which `analyses` needs."""
        self.device, self.capacity, self.n_actions = arena.device, arena.capacity, arena.n_actions
        self._arena, self._traced = arena, traced
        self._notes = torch.empty(arena.capacity, 7, dtype=torch.long, device=arena.device)
        self._log: list[Tensor] = []  # rows of (previous entry, action, piece)
        self._length = 0

    def start(self) -> Tensor:
        state = self._arena.start()
        self._log, self._length = [], 0
        self._notes[state] = 0
        self._notes[state, _ENTRY] = -1
        return state

    def actions(self, states: Tensor, ending: Tensor) -> Tensor:
        return self._arena.actions(states, ending)

    def named(self, states: Tensor, columns: Tensor) -> Tensor:
        return self._arena.named(states, columns)

    def token_logp(self, states: Tensor, tokens: Tensor, slack: Tensor | None = None) -> Tensor:
        return self._arena.token_logp(states, tokens, slack)

    def token_bound(self, states: Tensor, tokens: Tensor) -> Tensor:
        return self._arena.token_bound(states, tokens)

    def sample(self, states: Tensor, keys: Tensor) -> Tensor:
        return self._arena.sample(states, keys)

    def push(self, states: Tensor, columns: Tensor) -> Tensor:
        notes = self._notes.index_select(0, states)
        if self._traced:
            actions = self._arena.named(states, columns)
            notes[:, _ENTRY] = self._write(
                notes[:, _ENTRY], actions, torch.full_like(actions, NO_PIECE)
            )
        counts = torch.stack([columns >= OPEN, columns == REDUCE], 1).long()
        notes[:, _SINCE_WORD] += counts
        notes[:, _N_OPEN] += counts[:, 0] - counts[:, 1]
        return self._noted(self._arena.push(states, columns), notes)

    def shift(self, states: Tensor, tokens: Tensor) -> Tensor:
        notes = self._notes[states]
        for pieces in tokens.T if self._traced else ():
            at = pieces != NO_PIECE
            notes[at, _ENTRY] = self._write(notes[at, _ENTRY], pieces[at] * 0 + SHIFT, pieces[at])
        at = tokens[:, 0] != NO_PIECE
        notes[at, _BEFORE_WORD] = notes[at, _SINCE_WORD]
        notes[at, _SINCE_WORD] = 0
        return self._noted(self._arena.shift(states, tokens), notes)

    def keep(self, states: Tensor) -> Tensor:
        notes, states = self._notes[states], self._arena.keep(states)
        notes[..., _ORIGIN] = states
        return self._noted(states, notes)

    def _noted(self, states: Tensor, notes: Tensor) -> Tensor:
        self._notes[states] = notes
        return states

    def _write(self, previous: Tensor, actions: Tensor, pieces: Tensor) -> Tensor:
        self._log.append(torch.stack([previous, actions, pieces], 1))
        self._length += len(previous)
        return torch.arange(self._length - len(previous), self._length, device=self.device)

    def notes(self, states: Tensor) -> Notes:
        notes = self._notes[states]
        return Notes(*(notes[..., part] for part in (_N_OPEN, _SINCE_WORD, _BEFORE_WORD)))

    def origins(self, states: Tensor) -> Tensor:
        """For each state, the one that it extends among those kept before this token."""
        return self._notes[states, _ORIGIN]

    def snapshot(self, kept: Kept) -> tuple[Tensor, Tensor]:
        """What `analyses` needs later, when these states are gone."""
        return self._notes[kept.states, _ENTRY], distinct_weights(kept)

    def analyses(self, entries: Tensor, weights: Tensor) -> list[list[Analysis]]:
        """Each reader's distinct analyses, heaviest first."""
        weights, order = weights.sort(dim=1, descending=True, stable=True)
        reader, place = (weights > 0).nonzero(as_tuple=True)
        distinct, which = entries.gather(1, order)[reader, place].unique(return_inverse=True)
        histories = self._histories(distinct)
        found: list[list[Analysis]] = [[] for _ in range(len(weights))]
        rows = zip(reader.tolist(), weights[reader, place].tolist(), which.tolist(), strict=True)
        for row, weight, history in rows:
            found[row].append(Analysis(weight, *histories[history]))
        return found

    def _histories(self, entry: Tensor) -> list[tuple[tuple[int, ...], tuple[int, ...]]]:
        """The actions and the pieces that led to each entry, found by walking the log back."""
        if len(self._log) != 1:
            self._log = [torch.cat([entry.new_empty(0, 3), *self._log])]
        steps = [entry.new_full((len(entry), 3), -1)]
        while bool((entry >= 0).any()):
            steps.append(self._log[0][entry].where(entry[:, None] >= 0, -1))
            entry = steps[-1][:, 0]
        return [
            (tuple(actions[actions >= 0].tolist()), tuple(pieces[pieces >= 0].tolist()))
            for _, actions, pieces in torch.stack(steps[::-1], 2).cpu().numpy()
        ]


def distinct_weights(kept: Kept) -> Tensor:
    """[readers, k], with the weight of equal analyses on the first of them."""
    return merge(kept.log_weights.exp(), kept.states)
