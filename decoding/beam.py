"""Word-synchronous beam search (Stern et al. 2017; Hale et al. 2018).

Analyses take structural actions in rounds until they shift the next token. Each round
keeps the best `action_beam` candidates, and its best `fast_track` SHIFTs are finished
whatever their rank. The best k finished analyses go on to the next token.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from decoding.errors import InputError, require_positive, require_whole
from decoding.protocol import LOG_ZERO, SHIFT, Arena, Kept, Pool, Step, Word
from decoding.search import Stepper
from decoding.weights import normalise


class _Live(NamedTuple):
    """The analyses that have not yet shifted the token: [n], ordered by reader."""

    grid: "_Grid"
    states: Tensor
    scores: Tensor  # log probabilities, out of the total that the reader kept


class _Finished:
    """Each reader's best analyses that are ready to shift the token: [readers, k], best first."""

    def __init__(self, kept: Kept, k: int) -> None:
        self.scores = kept.log_weights.new_full((len(kept.states), k), LOG_ZERO)
        self.states = kept.states[:, :1].repeat(1, k)
        self.n_shifts = torch.zeros_like(kept.states[:, 0])  # that have been in the action beam

    def add(self, readers: Tensor, scores: Tensor, states: Tensor) -> Tensor:
        """Merge in [readers, any] more, and return these readers' k-th best scores."""
        k = self.scores.shape[1]
        pooled, order = torch.cat([self.scores[readers], scores], 1).sort(
            dim=1, descending=True, stable=True
        )
        self.scores[readers] = pooled[:, :k]
        self.states[readers] = torch.cat([self.states[readers], states], 1).gather(1, order[:, :k])
        return pooled[:, k - 1]


@dataclass(frozen=True)
class Beam(Stepper):
    """Word-synchronous beam search, which carries the best `k` analyses to the next token."""

    k: int = 10
    action_beam: int | None = None  # 10 k
    fast_track: int | None = None  # k / 10, at least 1
    threshold: float | None = None  # also drop analyses more than so many bits below the best

    def check(self) -> None:
        if self.threshold:
            require_positive("decoder.threshold", self.threshold)
        require_whole("decoder.k", self.k)
        require_whole("decoder.action_beam", self.width)
        require_whole("decoder.fast_track", self.fast, least=0)
        if self.width < self.k:
            raise InputError(f"decoder.action_beam={self.width}: give at least k={self.k}.")

    @property
    def width(self) -> int:
        return 10 * self.k if self.action_beam is None else self.action_beam

    @property
    def fast(self) -> int:
        return max(1, self.k // 10) if self.fast_track is None else self.fast_track

    def states_needed(self, runs: int) -> int:
        return 6 * self.width

    def bytes_needed(self, runs: int, n_actions: int) -> int:
        return 48 * self.width * n_actions

    def step(self, arena: Arena, kept: Kept, word: Word) -> Step:
        finished = _Finished(kept, self.k)
        alive = kept.log_weights > LOG_ZERO
        grid, (_, place) = _Grid.of(alive, torch.arange(len(alive), device=alive.device))
        live = _Live(grid, kept.states[grid.reader, place], kept.log_weights[grid.reader, place])
        while len(live.states):
            live = self._round(arena, word, live, finished)
        return self._shift(arena, word, finished.states, finished.scores)

    def _round(self, arena: Arena, word: Word, live: _Live, finished: _Finished) -> _Live:
        """Give each live analysis one more action. Tables are [readers, places, …]."""
        grid = live.grid
        candidates, cutoff = self._candidates(arena, word, live, finished.scores[grid.reader, -1])
        in_beam = _best(candidates.flatten(1), self.width, cutoff).view_as(candidates)

        # The SHIFTs in the action beam are finished, and so are those on the fast track.
        shifts, shifting = candidates[:, :, SHIFT], in_beam[:, :, SHIFT]
        finished.n_shifts[grid.readers] += shifting.sum(1)
        if self.fast:
            shifting = shifting | _best(shifts, self.fast, _top(shifts, self.fast)[:, -1:])
        states = grid.spread(live.states, 0)
        floor = finished.add(grid.readers, shifts.where(shifting, LOG_ZERO), states)

        # The rest of the beam goes on. Scores only fall, so what is under the floor has no future.
        floor = floor.masked_fill(finished.n_shifts[grid.readers] >= self.width, torch.inf)
        in_beam[:, :, SHIFT] = False
        onward, at = _Grid.of(in_beam & (candidates > floor[:, None, None]), grid.readers)
        row, place, action = at
        return _Live(onward, arena.push(states[row, place], action), candidates[at])

    def _candidates(
        self, arena: Arena, word: Word, live: _Live, floor: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Every action's score [readers, places, actions], and the action beam's last [readers, 1].

        `floor` [n] is the k-th best finished score, which a candidate must beat.
        """
        grid = live.grid
        token = word.index[grid.reader]
        scores = live.scores[:, None] + arena.actions(live.states, word.ends[token])
        scores.masked_fill_(scores <= floor[:, None], LOG_ZERO)
        before_token = scores[:, SHIFT].clone()
        scores[:, SHIFT] = LOG_ZERO
        candidates = grid.spread(scores, LOG_ZERO)
        structural = _top(candidates.flatten(1), self.width)
        candidates[:, :, SHIFT] = shifts = self._score_shifts(
            arena, grid, live.states, word.table[token], before_token, floor, structural[:, -1]
        )
        return candidates, _top(torch.cat([structural, shifts], 1), self.width)[:, -1:]

    def _shift(self, arena: Arena, word: Word, ready: Tensor, scores: Tensor) -> Step:
        """Let the finished analyses [readers, k] read the token."""
        if self.threshold is not None:  # after Jurafsky (1996)
            lowest = scores[:, :1] - self.threshold * math.log(2)
            scores = scores.masked_fill(scores < lowest, LOG_ZERO)
        logp, log_weights = normalise(scores)
        at = (scores > LOG_ZERO).nonzero(as_tuple=True)
        tokens = word.table[word.index[at[0]]]
        states = ready.index_put(at, arena.shift(ready[at], tokens))

        def token_logp() -> Tensor:
            return torch.zeros_like(scores).index_put_(
                at, arena.token_logp(ready[at], tokens).double()
            )

        return Step(logp, Kept(states, log_weights), Pool(ready, log_weights.exp(), token_logp))

    def _score_shifts(
        self,
        arena: Arena,
        grid: "_Grid",
        states: Tensor,
        tokens: Tensor,
        scores: Tensor,
        floor: Tensor,
        cutoff: Tensor,
    ) -> Tensor:
        """SHIFT scores with the token included: [readers, places].

        The full softmax is paid for only where a bound on it could reach the action beam
        (`cutoff`) or the fast track. The others could change nothing and get LOG_ZERO.
        """
        exact = torch.full_like(scores, LOG_ZERO)
        bound = scores + arena.token_bound(states, tokens)

        def settle(chosen: Tensor, least: Tensor) -> None:
            (at,) = (chosen & (bound > floor)).nonzero(as_tuple=True)
            if len(at):
                slack = (bound - least)[at]
                exact[at] = scores[at] + arena.token_logp(states[at], tokens[at], slack)
                bound.index_fill_(0, at, LOG_ZERO)

        def fast_cutoff(values: Tensor) -> Tensor:
            return _top(grid.spread(values, LOG_ZERO), self.fast)[grid.row, -1]

        least = cutoff[grid.row].maximum(floor)
        if self.fast:
            # The likeliest SHIFTs go first, to show how good the fast track is at least.
            settle((bound >= fast_cutoff(bound)) & (least > floor), floor)
            least = least.minimum(fast_cutoff(exact)).maximum(floor)
        settle(bound >= least, least)
        return grid.spread(exact.where(exact > floor, LOG_ZERO), LOG_ZERO)


class _Grid(NamedTuple):
    """Lays flat analyses out with one row for each reader that still has some."""

    readers: Tensor  # of each row
    width: int
    reader: Tensor  # of each analysis, as are the next two
    row: Tensor
    cell: Tensor

    @classmethod
    def of(cls, chosen: Tensor, readers: Tensor) -> tuple["_Grid", tuple[Tensor, ...]]:
        """For the analyses that a mask [readers, …] picks, with their indices in that mask."""
        counts = chosen.flatten(1).sum(1)
        # A GPU is waited for only here, to learn all three sizes at once.
        n, n_rows, width = torch.stack(
            [counts.sum(), counts.count_nonzero(), counts.max()]
        ).tolist()
        at = chosen.nonzero_static(size=n).unbind(1)
        row = (counts.sign().cumsum(0) - 1)[at[0]]
        place = torch.arange(n, device=counts.device) - (counts.cumsum(0) - counts)[at[0]]
        remaining = readers[counts.nonzero_static(size=n_rows)[:, 0]]
        return cls(remaining, width, readers[at[0]], row, row * width + place), at

    def spread(self, values: Tensor, fill: float) -> Tensor:
        grid = values.new_full((len(self.readers) * self.width, *values.shape[1:]), fill)
        return grid.index_copy_(0, self.cell, values).unflatten(0, (-1, self.width))


def _top(scores: Tensor, n: int) -> Tensor:
    """Each row's n best scores in falling order, padded with LOG_ZERO."""
    top = scores.topk(min(n, scores.shape[1]), dim=1).values
    return torch.nn.functional.pad(top, (0, n - top.shape[1]), value=LOG_ZERO)


def _best(scores: Tensor, n: int, cutoff: Tensor) -> Tensor:
    """Mask of each row's n best. Ties go to the earlier, whatever else is in the batch."""
    above = scores > cutoff
    tied = scores == cutoff.where(cutoff > LOG_ZERO, torch.inf)
    room = n - above.sum(1, keepdim=True, dtype=torch.int32)
    return above | (tied & (tied.cumsum(1, dtype=torch.int32) <= room))
