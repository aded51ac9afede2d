"""Word-synchronous beam search (Stern et al. 2017; Hale et al. 2018).

Analyses take structural actions in rounds until they shift the next token. Each round
keeps the best `action_beam` candidates, and its best `fast_track` SHIFTs are finished
whatever their rank. The best k finished analyses go on to the next token.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from decoding.errors import InputError, require_whole
from decoding.protocol import LOG_ZERO, SHIFT, Arena, Kept, Step, Word
from decoding.weights import normalise


@dataclass(frozen=True)
class Beam:
    k: int = 10
    action_beam: int | None = None  # 10 k
    fast_track: int | None = None  # k / 10, at least 1

    stochastic = False

    def __post_init__(self) -> None:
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

    def demand(self, runs: int, n_actions: int) -> tuple[int, int]:
        return 6 * self.width, 48 * self.width * n_actions

    def step(self, arena: Arena, kept: Kept, word: Word) -> Step:
        n_readers = len(word.index)
        done_scores = kept.log_weights.new_full((n_readers, self.k), LOG_ZERO)
        done_states = kept.states[:, :1].repeat(1, self.k)
        shifts_seen = torch.zeros_like(word.index)
        # The live analyses, flat and ordered by reader.
        reader, place = (kept.log_weights > LOG_ZERO).nonzero(as_tuple=True)
        states, scores = kept.states[reader, place], kept.log_weights[reader, place]
        while len(reader):
            grid = _Grid(reader)
            token = word.index[reader]
            floor = done_scores[reader, -1]
            candidates = scores[:, None] + arena.actions(states, word.ends[token])
            candidates.masked_fill_(candidates <= floor[:, None], LOG_ZERO)
            shifts = candidates[:, SHIFT].clone()
            candidates[:, SHIFT] = LOG_ZERO
            table = grid.spread(candidates, LOG_ZERO)  # [readers, places, actions]
            rivals = _top(table.flatten(1), self.width)
            shifts = self._score_shifts(
                arena, grid, states, word.table[token], shifts, floor, rivals[:, -1]
            )
            table[:, :, SHIFT] = shifts
            cutoff = _top(torch.cat([rivals, shifts], 1), self.width)[:, -1:]
            best = _best(table.flatten(1), self.width, cutoff).view_as(table)

            finished = best[:, :, SHIFT].clone()
            shifts_seen[grid.readers] += finished.sum(1)
            if self.fast:
                finished |= _best(shifts, self.fast, _top(shifts, self.fast)[:, -1:])
            placed = grid.spread(states, 0)
            pool = torch.cat([done_scores[grid.readers], shifts.where(finished, LOG_ZERO)], 1)
            pool, order = pool.sort(dim=1, descending=True, stable=True)
            pooled_states = torch.cat([done_states[grid.readers], placed], 1)
            done_scores[grid.readers] = pool[:, : self.k]
            done_states[grid.readers] = pooled_states.gather(1, order[:, : self.k])

            # Scores only fall, so what is under the new floor has no future.
            stopped = shifts_seen[grid.readers] >= self.width
            new_floor = pool[:, self.k - 1].masked_fill(stopped, torch.inf)
            best[:, :, SHIFT] = False
            row, place, action = (best & (table > new_floor[:, None, None])).nonzero(as_tuple=True)
            reader, scores = grid.readers[row], table[row, place, action]
            states = arena.push(placed[row, place], action)

        total, log_weights = normalise(done_scores)
        reader, place = (done_scores > LOG_ZERO).nonzero(as_tuple=True)
        tokens = word.table[word.index[reader]]
        done_states[reader, place] = arena.shift(done_states[reader, place], tokens)
        return Step(total, Kept.of(done_states, log_weights), log_weights.exp())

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
        exact, bound = torch.full_like(scores, LOG_ZERO), torch.full_like(scores, LOG_ZERO)
        (at,) = (scores > LOG_ZERO).nonzero(as_tuple=True)
        bound[at] = scores[at] + arena.token_bound(states[at], tokens[at])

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


class _Grid:
    """Lays flat analyses out with one row for each reader that still has some."""

    def __init__(self, reader: Tensor) -> None:
        self.readers, self.row, counts = reader.unique_consecutive(
            return_inverse=True, return_counts=True
        )
        self.width = int(counts.max())
        firsts = counts.cumsum(0) - counts
        place = torch.arange(len(reader), device=reader.device) - firsts[self.row]
        self.cell = self.row * self.width + place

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
