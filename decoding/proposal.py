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


def advance(arena: Arena, states: Tensor, token: Tensor, ends: Tensor, keys: Tensor) -> Ready:
    """Sample structure up to the next SHIFT. `ends[token]` marks the sentence's end."""
    shape = keys.shape
    states, token, path = distinct_pairs(states, token, len(ends))
    path, keys = path.flatten(), keys.flatten()
    log_followed = torch.zeros_like(states, dtype=torch.float64)
    moving = torch.arange(len(path), device=path.device)
    of_sample = torch.empty_like(path)
    rounds: list[tuple[Tensor, Tensor, Tensor]] = []
    n_ready = 0
    while len(states):
        logp = arena.actions(states, ends[token])
        log_followed = log_followed + logp.logsumexp(1)
        choice = categorical(logp, path, keys, "action", len(rounds))
        taken = torch.zeros_like(logp, dtype=torch.bool)
        taken.view(-1).index_fill_(0, choice, True)

        (ready,) = taken[:, SHIFT].nonzero(as_tuple=True)
        rounds.append((states[ready], token[ready], log_followed[ready]))
        taken[:, SHIFT] = False
        parent, action = taken.nonzero(as_tuple=True)
        # A choice leads to a ready analysis (as its complement) or to a path of the next round.
        leads_to = torch.empty_like(logp, dtype=torch.long)
        leads_to[ready, SHIFT] = ~torch.arange(n_ready, n_ready + len(ready), device=path.device)
        leads_to[parent, action] = torch.arange(len(parent), device=path.device)
        n_ready += len(ready)

        path = leads_to.view(-1).index_select(0, choice)
        of_sample.index_copy_(0, moving, ~path)
        (onward,) = (path >= 0).nonzero(as_tuple=True)
        moving, path, keys = (x.index_select(0, onward) for x in (moving, path, keys))
        states = arena.push(states[parent], action)
        token, log_followed = token[parent], log_followed[parent]
    states, token, log_followed = (torch.cat(parts) for parts in zip(*rounds, strict=True))
    return Ready(states, token, log_followed, of_sample.view(shape))


def shift_distinct(arena: Arena, states: Tensor, table: Tensor, token: Tensor) -> Tensor:
    """Shift `table[token]`, so that equal analyses stay one state."""
    states, token, inverse = distinct_pairs(states, token, len(table))
    return arena.shift(states, table[token])[inverse]
