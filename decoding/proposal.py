"""How samples move: draw actions until SHIFT, computing each distinct path only once."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from decoding.protocol import SHIFT, Arena, Kept
from decoding.randomness import categorical, fan_out


@dataclass
class Samples:
    """m samples for each reader: every tensor is [readers, m]."""

    source: Tensor  # the place in working memory that each one extends
    states: Tensor
    log_weights: Tensor
    keys: Tensor


class Ready(NamedTuple):
    """The distinct analyses in which samples chose to SHIFT."""

    states: Tensor
    token: Tensor  # the index that each came with
    log_followed: Tensor  # log probability of staying within the followed actions
    of_sample: Tensor  # shaped like the samples


def spread(kept: Kept, m: int, keys: Tensor) -> Samples:
    """Deal m samples evenly over the kept analyses, each of which splits its weight."""
    alive = kept.log_weights.isfinite().sum(1, keepdim=True).clamp_(min=1)
    turn = torch.arange(m, device=keys.device)
    shares = m // alive + (turn[: kept.states.shape[1]] < m % alive)
    log_weights = kept.log_weights - shares.double().log()
    source = turn % alive
    return Samples(
        source, kept.states.gather(1, source), log_weights.gather(1, source), fan_out(keys, m)
    )


def distinct_pairs(states: Tensor, token: Tensor, n_tokens: int) -> tuple[Tensor, Tensor, Tensor]:
    """The distinct (state, token) pairs, and where each given pair is among them."""
    pairs, inverse = torch.add(token, states, alpha=n_tokens).unique(return_inverse=True)
    return pairs // n_tokens, pairs % n_tokens, inverse


class _Paths(NamedTuple):
    """The distinct sequences of actions that samples have drawn so far: [paths]."""

    states: Tensor
    token: Tensor
    log_followed: Tensor  # Σ over its steps of log P(any action that the search follows)

    def take(self, which: Tensor) -> "_Paths":
        return _Paths(*(column[which] for column in self))


def advance(arena: Arena, states: Tensor, token: Tensor, ends: Tensor, keys: Tensor) -> Ready:
    """Sample structure up to the next SHIFT. `ends[token]` marks the sentence's end.

    Each sample draws for itself, from its key, but the model runs once for each distinct path.
    """
    shape = keys.shape
    states, token, path = distinct_pairs(states, token, len(ends))
    paths = _Paths(states, token, torch.zeros_like(states, dtype=torch.float64))
    # These three have an entry for each sample that has not yet chosen to SHIFT.
    path, keys = path.flatten(), keys.flatten()
    sample = torch.arange(len(path), device=path.device)
    of_sample = torch.empty_like(path)
    ready: list[_Paths] = []
    n_ready = 0
    while len(paths.states):
        logp = arena.actions(paths.states, ends[paths.token])
        paths = paths._replace(log_followed=paths.log_followed + logp.logsumexp(1))
        choice = categorical(logp, path, keys, "action", len(ready))
        shifting, parent, action, path = _branch(logp, choice, n_ready)
        ready.append(paths.take(shifting))
        n_ready += len(shifting)

        of_sample.index_copy_(0, sample, ~path)  # a later round overwrites those that go on
        (onward,) = (path >= 0).nonzero(as_tuple=True)
        sample, path, keys = (x.index_select(0, onward) for x in (sample, path, keys))
        paths = paths.take(parent)
        paths = paths._replace(states=arena.push(paths.states, action))
    states, token, log_followed = (torch.cat(column) for column in zip(*ready, strict=True))
    return Ready(states, token, log_followed, of_sample.view(shape))


def _branch(logp: Tensor, choice: Tensor, n_ready: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Group the samples' choices, which index the flattened `logp` [paths, actions].

    Returns the paths on which a sample shifts, the parent and the action of each new path, and
    where each sample goes: to new path i as i, or to ready analysis i as ~i, which is negative.
    """
    taken = torch.zeros_like(logp, dtype=torch.bool)
    taken.view(-1).index_fill_(0, choice, True)
    (shifting,) = taken[:, SHIFT].nonzero(as_tuple=True)
    taken[:, SHIFT] = False
    parent, action = taken.nonzero(as_tuple=True)
    leads_to = torch.empty_like(logp, dtype=torch.long)
    leads_to[shifting, SHIFT] = ~torch.arange(n_ready, n_ready + len(shifting), device=logp.device)
    leads_to[parent, action] = torch.arange(len(parent), device=logp.device)
    return shifting, parent, action, leads_to.view(-1).index_select(0, choice)


def shift_distinct(arena: Arena, states: Tensor, table: Tensor, token: Tensor) -> Tensor:
    """Shift `table[token]`, so that equal analyses stay one state."""
    states, token, inverse = distinct_pairs(states, token, len(table))
    return arena.shift(states, table[token])[inverse]
