"""Several particle filters in one pass over the sentences.

Filters of different sizes sample mostly the same analyses, so side by side they cost far less
than one after another. Each draws what it would draw alone.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from decoding.channel import Channel
from decoding.decoder import Decoded
from decoding.particles import ParticleFilter
from decoding.proposal import Samples, shift_distinct, spread
from decoding.protocol import LOG_ZERO, Arena, Kept, Step, Word
from decoding.search import Stepper, empty_memory, run_keys
from decoding.weights import normalise


@dataclass(frozen=True)
class Ensemble(Stepper):
    """With n filters, its run i is run i // n of filter i % n. It takes no noise and no state."""

    filters: tuple[ParticleFilter, ...]

    stochastic = True

    def parted(self, decoded: Decoded) -> list[Decoded]:
        """What each filter would have returned."""
        n = len(self.filters)
        parts = [Decoded(decoded.logp[:, i::n].copy()) for i in range(n)]
        for (token, run), analyses in decoded.analyses.items():
            parts[run % n].analyses[token, run // n] = analyses
        return parts

    @property
    def _mean_filter(self) -> ParticleFilter:
        return ParticleFilter(math.ceil(sum(f.samples for f in self.filters) / len(self.filters)))

    def states_needed(self, runs: int) -> int:
        return self._mean_filter.states_needed(runs)

    def bytes_needed(self, runs: int, n_actions: int) -> int:
        return self._mean_filter.bytes_needed(runs, n_actions)

    def begin(self, arena: Arena, runs: range, seed: int) -> tuple[Kept, Tensor]:
        """Each reader carries the number of its filter as a note."""
        numbers, n = torch.tensor(runs, device=arena.device), len(self.filters)
        kept = empty_memory(arena, len(runs))._replace(notes=(numbers % n,))
        return kept, run_keys(seed, [run // n for run in runs], arena.device)

    def step(self, arena: Arena, kept: Kept, word: Word) -> Step:
        readers = [(kept.notes[0] == i).nonzero()[:, 0] for i in range(len(self.filters))]
        members = [(f, own) for f, own in zip(self.filters, readers, strict=True) if len(own)]
        logp = kept.log_weights.new_empty(len(kept.states))
        ready = kept.states.new_empty(len(logp), max(f.k for f in self.filters))
        log_weights = torch.full_like(ready, LOG_ZERO, dtype=logp.dtype)
        extended = _extended(arena, kept, word, members)
        for (member, own), (states, weights) in zip(members, extended, strict=True):
            logp[own], weights = normalise(weights)
            chosen, log_weights[own, : member.k] = member.resample(
                weights.exp_(), states, word.keys[own]
            )
            states = states.gather(1, chosen)
            ready[own] = states[:, :1]  # so that an empty place holds a state, and no new one
            ready[own, : member.k] = states
        states = shift_distinct(arena, ready, word.table, word.index[:, None])
        return Step(logp, Kept(states, log_weights, kept.notes), None)


def _extended(
    arena: Arena, kept: Kept, word: Word, members: list[tuple[ParticleFilter, Tensor]]
) -> list[tuple[Tensor, Tensor]]:
    """Each filter's samples, about to shift the token, and their log weights: [its readers, m]."""
    each = [
        spread(
            Kept(kept.states[own, : f.k], kept.log_weights[own, : f.k]), f.samples, word.keys[own]
        )
        for f, own in members
    ]
    # In one call, with a row for each sample, the filters share every state that they can.
    columns = zip(*(vars(samples).values() for samples in each), strict=True)
    joined = Samples(*(torch.cat([x.reshape(-1, 1) for x in column]) for column in columns))
    index = torch.cat([word.index[own].repeat_interleave(f.samples) for f, own in members])
    weighed = Channel().weigh(arena, kept, joined, Word(word.tokens, index, joined.keys[:, 0]))
    sizes = [samples.keys.numel() for samples in each]
    parts = zip(weighed.states.split(sizes), weighed.log_weights.split(sizes), each, strict=True)
    return [(states.view_as(x.keys), weights.view_as(x.keys)) for states, weights, x in parts]
