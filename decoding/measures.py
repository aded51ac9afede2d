"""The columns of `state=true`. A new one is one more function here.

Each takes the moment at which a token has just been read, and gives a value for each reader.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import torch
from torch import Tensor

from decoding.protocol import Kept, Measure, Pool, Step, Word
from decoding.recording import Notes, Recorder, distinct_weights


@dataclass
class Moment:
    """Tensors are [readers, k], over the analyses in memory after the token."""

    recorder: Recorder
    before: Kept
    word: Word
    step: Step

    @property
    def pool(self) -> Pool:
        assert self.step.pool
        return self.step.pool

    @cached_property
    def weights(self) -> Tensor:
        return distinct_weights(self.step.kept)

    @cached_property
    def notes(self) -> Notes:
        return self.recorder.notes(self.step.kept.states)

    @cached_property
    def ending(self) -> Tensor:
        """[readers, 1]: whether the token is the sentence's end, which pushes nothing."""
        return self.word.ends[self.word.index, None]

    @cached_property
    def opens_and_reduces(self) -> Tensor:
        return torch.where(self.ending[..., None], self.notes.since_word, self.notes.before_word)

    @cached_property
    def lexical_bits(self) -> Tensor:
        """[readers]: E_q[-log2 P(token | s)], where q weighs the states s after the token."""
        pool = self.pool
        costs = -pool.token_logp().where(pool.weights > 0, 0.0)
        return (pool.weights * costs).sum(1) / math.log(2) + 0.0

    def expected(self, values: Tensor) -> Tensor:
        return (self.weights * values).sum(1)


LEXICAL = Measure("lexical_bits", "sum")
Compute = Callable[[Moment], Tensor]
STATE_MEASURES: dict[Measure, Compute] = {}


def _measure(combine: Literal["sum", "last"]) -> Callable[[Compute], Compute]:
    return lambda compute: STATE_MEASURES.setdefault(Measure(compute.__name__, combine), compute)


def _entropy(weights: Tensor) -> Tensor:
    return torch.special.entr(weights).sum(1).clamp(min=0) / math.log(2)


@_measure("last")
def entropy_bits(moment: Moment) -> Tensor:
    return _entropy(moment.weights)


@_measure("sum")
def entropy_change_bits(moment: Moment) -> Tensor:
    return _entropy(moment.weights) - _entropy(distinct_weights(moment.before))


@_measure("sum")
def actions(moment: Moment) -> Tensor:
    return moment.expected(moment.opens_and_reduces.sum(2) + 1)


@_measure("last")
def open_constituents(moment: Moment) -> Tensor:
    return moment.expected(moment.notes.n_open * ~moment.ending)


@_measure("last")
def distinct_analyses(moment: Moment) -> Tensor:
    return (moment.weights > 0).sum(1).double()


@_measure("last")
def effective_sample_size(moment: Moment) -> Tensor:
    return 1 / moment.pool.weights.square().sum(1)


@_measure("sum")
def syntactic_bits(moment: Moment) -> Tensor:
    """How far the token moved the beliefs about structure: KL(q ‖ p) over the states s."""
    return -moment.step.logp / math.log(2) - moment.lexical_bits


@_measure("sum")
def lexical_bits(moment: Moment) -> Tensor:
    """What the token costs once the structure is granted."""
    return moment.lexical_bits


@_measure("sum")
def revision_bits(moment: Moment) -> Tensor:
    """KL(after ‖ before) over the distinct analyses that were kept before the token."""
    pool = moment.pool
    origins = moment.recorder.origins(pool.states)
    kept, order = moment.before.states.sort(dim=1, stable=True)
    places = torch.searchsorted(kept, origins).clamp_(max=kept.shape[1] - 1)
    before = distinct_weights(moment.before).gather(1, order)
    after = torch.zeros_like(before).scatter_add_(1, places, pool.weights)
    return (after.xlogy(after) - after.xlogy(before)).sum(1).clamp(min=0) / math.log(2)


@_measure("sum")
def opens(moment: Moment) -> Tensor:
    return moment.expected(moment.opens_and_reduces[..., 0])


@_measure("sum")
def reduces(moment: Moment) -> Tensor:
    # Top-down, the action that ends a sentence reduces the root, which is then still open.
    return moment.expected(moment.opens_and_reduces[..., 1] + moment.notes.n_open * moment.ending)
