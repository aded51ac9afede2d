"""What a model offers the decoders, and what passes between a decoder and the search.

An analysis is an integer, a *state*, that indexes an arena. States never change, so
copying, ranking and resampling analyses only moves integers. A *reader* is one run over
one prefix; every tensor here holds many readers at once.

A token is a row of vocabulary pieces, padded with NO_PIECE. A row with no piece stands
for the sentence's end: it has probability 1, and shifting it changes nothing.

`laws.py` checks that an arena keeps these promises.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from operator import eq
from typing import Literal, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

SHIFT, REDUCE, FINISH, OPEN = range(4)  # OPEN + i opens label i
NO_PIECE = -1
LOG_ZERO = float("-inf")

Token = tuple[int, ...]
END: Token = ()
Sentence = Sequence[Token]


class ArenaFullError(Exception):
    """The arena's memory is spent; the search tries again with fewer readers."""


class Arena(Protocol):
    device: torch.device
    capacity: int  # states it can hold
    n_actions: int  # columns of `actions`

    def start(self) -> Tensor:
        """Forget every state, and return the empty analysis: [1]."""

    def actions(self, states: Tensor, ending: Tensor) -> Tensor:
        """Log probabilities [n, n_actions], LOG_ZERO for actions that are not followed.

        Where `ending`, column SHIFT holds the action that ends the sentence.
        """

    def push(self, states: Tensor, columns: Tensor) -> Tensor:
        """The states after a REDUCE or an OPEN, each given by its column of `actions`."""

    def named(self, states: Tensor, columns: Tensor) -> Tensor:
        """The actions in these columns. Among many labels, a state may list only its own."""
        return columns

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


class Room(NamedTuple):
    """An arena takes `least` bytes, or up to `most` if it needs them to hold `states`."""

    least: int
    most: int = 0
    states: int = 0
    in_all: int = 0  # states that the whole job will make, roughly

    def capacity(self, bytes_each: int) -> int:
        return max(self.least // bytes_each, min(self.states, self.most // bytes_each))


class Analysis(NamedTuple):
    weight: float
    actions: tuple[int, ...]  # one SHIFT for each piece
    pieces: tuple[int, ...]


class Chart(Protocol):
    """A model's true probabilities, where it can compute them."""

    def logp(self, sentence: Sentence) -> np.ndarray:
        """The log probability of each token given those before it."""

    def best(self, sentence: Sentence) -> Analysis | None:
        """The likeliest analysis of a whole sentence, with its log probability as its weight."""


class Searchable(Protocol):
    def arena(self, room: Room, device: torch.device, dtype: torch.dtype) -> Arena: ...

    def chart(self, n_bytes: int) -> Chart:
        """Raises InputError if the model has none."""


class Measure(NamedTuple):
    """A number for each token. A word of several tokens takes their sum, or its last one's."""

    name: str
    combine: Literal["sum", "last"]


class Kept(NamedTuple):
    """Each reader's working memory, [readers, k]. Empty places come last, at LOG_ZERO."""

    states: Tensor
    log_weights: Tensor  # sum to 1 for a reader that is alive
    notes: tuple[Tensor, ...] = ()  # whatever else a decoder carries with each analysis

    def take(self, readers: Tensor) -> "Kept":
        notes = tuple(note[readers] for note in self.notes)
        return Kept(self.states[readers], self.log_weights[readers], notes)


@dataclass
class Word:
    """The next token of every reader."""

    tokens: list[Token]  # the distinct ones
    index: Tensor  # [readers], into `tokens`
    keys: Tensor  # [readers], a hash of the seed, the run and the earlier tokens

    def __post_init__(self) -> None:
        self.table = pad(self.tokens, self.index.device)
        self.ends = self.table[:, 0] == NO_PIECE


class Pool(NamedTuple):
    """The analyses, each about to SHIFT, that the new memory was chosen from: [readers, any]."""

    states: Tensor
    weights: Tensor  # after the token, summing to 1
    token_logp: Callable[[], Tensor]  # of the token in each state, computed only if asked for


@dataclass
class Step:
    logp: Tensor  # [readers], of the token
    kept: Kept
    pool: Pool | None  # which only the measures of the state need
    measures: dict[Measure, Tensor] = field(default_factory=dict)


def n_shared(first: Iterable[object], second: Iterable[object]) -> int:
    """The length of the start that both have."""
    return sum(takewhile(bool, map(eq, first, second)))


def pad(tokens: Sequence[Token], device: torch.device) -> Tensor:
    width = max(1, *map(len, tokens))
    rows = [token + (NO_PIECE,) * (width - len(token)) for token in tokens]
    return torch.tensor(rows, device=device)
