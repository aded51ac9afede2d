"""The laws that every arena must obey. A new model's tests call `check_laws`."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor
from torch.testing import assert_close

from decoding.protocol import END, LOG_ZERO, OPEN, SHIFT, Arena, ArenaFullError, Token, pad
from decoding.randomness import categorical, fan_out

_WALKERS, _STEPS, _ROUNDING = 24, 9, 1e-4


@torch.inference_mode()
def check_laws(arena: Arena, tokens: Sequence[Token]) -> None:
    """Raise AssertionError, naming the law, if states on some random walks break one.

    `tokens` are some distinct tokens of the model's vocabulary.
    """
    table = pad(tokens, arena.device)
    for law in _LAWS:
        try:
            law(arena, _walk(arena), table)
        except AssertionError as error:
            raise AssertionError(f"Broken law: {law.__name__.strip('_')}. {error}") from error


def _keys(states: Tensor) -> Tensor:
    return fan_out(states.new_zeros(()), len(states))


def _going_on(arena: Arena, states: Tensor) -> Tensor:
    return arena.actions(states, torch.zeros_like(states, dtype=torch.bool))


def _next(arena: Arena, states: Tensor, turn: int) -> Tensor:
    """The states after one random action each. Those with no action stay as they are."""
    logp, rows = _going_on(arena, states), torch.arange(len(states), device=states.device)
    column = categorical(logp, rows, _keys(states), turn) % arena.n_actions
    can_move, after = logp.amax(1) > LOG_ZERO, states.clone()
    if (at := can_move & (column == SHIFT)).any():
        after[at] = arena.shift(states[at], arena.sample(states[at], _keys(states)[at] + turn))
    at = can_move & (column != SHIFT)
    return after.index_put_((at,), arena.push(states[at], column[at]))


def _walk(arena: Arena) -> Tensor:
    visited = [arena.start().repeat(_WALKERS)]
    for turn in range(_STEPS):
        visited.append(_next(arena, visited[-1], turn))
    return torch.cat(visited).unique()


def _token_scores(
    score: Callable[[Tensor, Tensor], Tensor], states: Tensor, table: Tensor
) -> Tensor:
    """[states, tokens]"""
    return score(states.repeat_interleave(len(table)), table.repeat(len(states), 1)).view(
        len(states), -1
    )


def _behaviour(arena: Arena, states: Tensor, table: Tensor) -> Tensor:
    """All that a state shows of itself."""
    ending = arena.actions(states, torch.ones_like(states, dtype=torch.bool))
    tokens = _token_scores(arena.token_logp, states, table)
    return torch.cat([_going_on(arena, states), ending, tokens], 1).double()


def _same(found: Tensor, wanted: Tensor) -> None:
    assert_close(found, wanted, atol=_ROUNDING, rtol=0)


def _probabilities_sum_to_at_most_one(arena: Arena, states: Tensor, table: Tensor) -> None:
    ends = arena.actions(states, torch.ones_like(states, dtype=torch.bool))[:, SHIFT]
    assert (_going_on(arena, states).exp().sum(1) + ends.exp() <= 1 + _ROUNDING).all()
    assert (_token_scores(arena.token_logp, states, table).exp().sum(1) <= 1 + _ROUNDING).all()


def _states_never_change(arena: Arena, states: Tensor, table: Tensor) -> None:
    before = _behaviour(arena, states, table)
    _next(arena, _next(arena, states, 0), 1)
    _same(_behaviour(arena, states, table), before)


def _results_ignore_the_batch(arena: Arena, states: Tensor, table: Tensor) -> None:
    alone = torch.cat([_behaviour(arena, state[None], table) for state in states])
    _same(_behaviour(arena, states.flip(0), table).flip(0), alone)


def _kept_states_have_the_same_future(arena: Arena, states: Tensor, table: Tensor) -> None:
    def future(states: Tensor) -> Tensor:
        for turn in range(3):
            states = _next(arena, states, turn)
        return _behaviour(arena, states, table)

    wanted = future(states[1::2])
    _same(future(arena.keep(states[1::2])), wanted)


def _bounds_hold(arena: Arena, states: Tensor, table: Tensor) -> None:
    exact = _token_scores(arena.token_logp, states, table)
    slack = _token_scores(arena.token_bound, states, table) - exact
    assert not (slack < 0).any()
    enough = slack.nan_to_num(0).flatten() + _ROUNDING
    _same(_token_scores(partial(arena.token_logp, slack=enough), states, table), exact)


def _the_end_is_free_and_changes_nothing(arena: Arena, states: Tensor, table: Tensor) -> None:
    end = pad([END] * len(states), arena.device)
    assert not arena.token_logp(states, end).any()
    assert torch.equal(arena.shift(states, end), states)


def _samples_are_possible_and_follow_their_keys(
    arena: Arena, states: Tensor, table: Tensor
) -> None:
    states = states[_going_on(arena, states)[:, SHIFT] > LOG_ZERO]
    tokens = arena.sample(states, _keys(states))
    assert arena.token_logp(states, tokens).isfinite().all()
    assert torch.equal(arena.sample(states.flip(0), _keys(states).flip(0)).flip(0), tokens)


def _columns_name_distinct_actions(arena: Arena, states: Tensor, table: Tensor) -> None:
    row, column = (_going_on(arena, states) > LOG_ZERO).nonzero(as_tuple=True)
    named = arena.named(states[row], column)
    assert torch.equal(named.clamp(max=OPEN), column.clamp(max=OPEN))
    assert len(torch.stack([row, named], 1).unique(dim=0)) == len(row)


def _a_full_arena_says_so(arena: Arena, states: Tensor, table: Tensor) -> None:
    states = states[_going_on(arena, states)[:, SHIFT] > LOG_ZERO][:1]
    token = arena.sample(states, _keys(states))
    try:
        arena.shift(states.repeat(arena.capacity), token.repeat(arena.capacity, 1))
    except ArenaFullError:
        return
    raise AssertionError("It took more states than its capacity.")


_LAWS = (
    _probabilities_sum_to_at_most_one,
    _states_never_change,
    _results_ignore_the_batch,
    _kept_states_have_the_same_future,
    _bounds_hold,
    _the_end_is_free_and_changes_nothing,
    _samples_are_possible_and_follow_their_keys,
    _columns_name_distinct_actions,
    _a_full_arena_says_so,
)
