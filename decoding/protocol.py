"""What a model offers the decoders, and what a decoder offers the search.

An analysis is an integer, a *state*, that indexes an arena. States never change, so
copying, ranking and resampling analyses only moves integers. A *reader* is one run over
one prefix; every tensor here holds many readers at once.

A token is a row of vocabulary pieces, padded with NO_PIECE. A row with no piece stands
for the sentence's end: it has probability 1, and shifting it changes nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

SHIFT, REDUCE, FINISH, OPEN = range(4)  # OPEN + i opens label i
NO_PIECE = -1
LOG_ZERO = float("-inf")

Token = tuple[int, ...]
END: Token = ()


class ArenaFullError(Exception):
    """The arena's memory is spent; the search tries again with fewer readers."""


class Arena(Protocol):
    device: torch.device
    capacity: int  # states it can hold
    n_actions: int

    def start(self) -> Tensor:
        """Forget every state, and return the empty analysis: [1]."""

    def actions(self, states: Tensor, ending: Tensor) -> Tensor:
        """Log probabilities [n, n_actions], LOG_ZERO for actions that are not followed.

        Where `ending`, column SHIFT holds the action that ends the sentence.
        """

    def push(self, states: Tensor, actions: Tensor) -> Tensor:
        """The states after a REDUCE or an OPEN."""

    def token_logp(self, states: Tensor, tokens: Tensor, slack: Tensor | None = None) -> Tensor:
        """Log probability of each whole token, given that SHIFT was chosen.

        Where it is more than `slack` under `token_bound`, LOG_ZERO may stand in for it.
        """

    def token_bound(self, states: Tensor, tokens: Tensor) -> Tensor:
        """A cheap upper bound on `token_logp`."""

    def shift(self, states: Tensor, tokens: Tensor) -> Tensor:
        """The states after the tokens."""

    def sample(self, states: Tensor, keys: Tensor) -> Tensor:
        """Draw a token for each state, as a function of its key."""

    def keep(self, states: Tensor) -> Tensor:
        """Forget what these states do not need, and return their new numbers."""


class Kept(NamedTuple):
    """Each reader's working memory, [readers, k]. Empty places come last, at LOG_ZERO."""

    states: Tensor
    log_weights: Tensor  # sum to 1 for a reader that is alive
    # A noisy channel's own notes: a hash of the words that each analysis takes itself to
    # have read, and a log factor that undoes resampling's chance when beliefs are measured.
    beliefs: Tensor
    corrections: Tensor

    @classmethod
    def of(cls, states: Tensor, log_weights: Tensor) -> "Kept":
        return cls(states, log_weights, torch.zeros_like(states), torch.zeros_like(log_weights))


@dataclass
class Word:
    """The next token of every reader."""

    tokens: list[Token]  # the distinct ones
    index: Tensor  # [readers], into `tokens`
    keys: Tensor  # [readers], a hash of the seed, the run and the earlier tokens

    def __post_init__(self) -> None:
        self.table = pad(self.tokens, self.index.device)
        self.ends = self.table[:, 0] == NO_PIECE


@dataclass
class Step:
    logp: Tensor  # [readers], of the token
    kept: Kept
    weights: Tensor  # [readers, any], the normalised weights that `kept` was chosen from
    measures: dict[str, Tensor] = field(default_factory=dict)


class Decoder(Protocol):
    @property
    def stochastic(self) -> bool: ...

    def demand(self, runs: int, n_actions: int) -> tuple[int, int]:
        """Rough needs of one token of one sentence: (states, bytes of working arrays)."""

    def step(self, arena: Arena, kept: Kept, word: Word) -> Step: ...


def pad(tokens: Sequence[Token], device: torch.device) -> Tensor:
    width = max(1, *map(len, tokens))
    rows = [token + (NO_PIECE,) * (width - len(token)) for token in tokens]
    return torch.tensor(rows, device=device)
