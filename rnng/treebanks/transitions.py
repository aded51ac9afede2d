"""Transition systems: the order in which actions build a tree, and which are legal.

Legality depends on the stack alone: what is on top, and how many constituents are open.
Training, decoding and tree building all read it from here.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from decoding.protocol import FINISH, OPEN, REDUCE, SHIFT
from rnng.treebanks.trees import CLOSE, FIRST_LABEL, Brackets, Leaf, Tree

EMPTY, PIECE, WORD, LABEL, PHRASE = range(5)  # on top; PIECE is an unfinished token
N_TOPS, MANY_OPEN = 5, 2  # no rule tells two open constituents from more


@dataclass
class Derivation:
    """The actions of many trees, end to end."""

    actions: np.ndarray
    pieces: np.ndarray  # what each SHIFT reads
    tops: np.ndarray  # after each action, as is the next
    n_open: np.ndarray
    last: np.ndarray  # whether the action ends its sentence
    # One entry for each phrase, outer ones first; values are positions in `actions`.
    opens: np.ndarray
    reduces: np.ndarray
    depths: np.ndarray
    counts: np.ndarray
    children: np.ndarray  # `counts` of them for each phrase


class Strategy:
    name: str
    adopts = False  # OPEN takes the top of the stack as its first child
    default_limit = 0  # on the streak that the search follows

    def legal(self, top: int, n_open: int) -> set[int]:
        """The kinds of action allowed between tokens."""
        raise NotImplementedError

    def ending(self, top: int, n_open: int) -> int | None:
        """The action that would end the sentence here."""
        return FINISH if FINISH in self.legal(top, n_open) else None

    def blocked(self, top: int, at_limit: bool, ending: bool) -> set[int]:
        """Legal actions that the search does not follow."""
        return set()

    def arrange(self, symbols: np.ndarray, brackets: Brackets, ends: np.ndarray) -> np.ndarray:
        """Positions of flat trees in the order of their actions, with -1 for FINISH."""
        raise NotImplementedError

    def longest_streak(self, symbols: np.ndarray) -> int:
        """The least limit under which the search follows these flat trees."""
        return 0

    @cached_property
    def legal_table(self) -> np.ndarray:
        """[top, open constituents, kind of action]"""
        table = np.zeros((N_TOPS, MANY_OPEN + 1, OPEN + 1), bool)
        for top, n_open in product(range(N_TOPS), range(MANY_OPEN + 1)):
            table[top, n_open, list({SHIFT} if top == PIECE else self.legal(top, n_open))] = True
        return table

    @cached_property
    def search_tables(self) -> tuple[np.ndarray, np.ndarray]:
        """By [top, open, at limit, ending]: the followed kinds, and the one in SHIFT's place."""
        shape = (N_TOPS, MANY_OPEN + 1, 2, 2)
        followed, advancing = np.zeros((*shape, OPEN + 1), bool), np.full(shape, SHIFT)
        for case in product(*map(range, shape)):
            top, n_open, at_limit, ending = case
            last = self.ending(top, n_open)
            kinds = self.legal(top, n_open) - self.blocked(top, bool(at_limit), bool(ending))
            kinds -= {last}
            if ending:
                kinds = kinds - {SHIFT} if last is None else kinds | {SHIFT}
                advancing[case] = SHIFT if last is None else last
            followed[case][list(kinds)] = True
        return followed, advancing

    def derive(self, symbols: np.ndarray, ends_token: np.ndarray) -> Derivation:
        """The actions for flat trees whose leaves are pieces."""
        brackets = Brackets(symbols)
        ends = (symbols >= 0) & ends_token[symbols.clip(min=0)]
        order = self.arrange(symbols, brackets, ends)
        symbol, finish = symbols[order], order < 0
        kinds = [finish, symbol >= 0, symbol == CLOSE]
        actions = np.select(kinds, [FINISH, SHIFT, REDUCE], OPEN + FIRST_LABEL - symbol)
        tops = np.select(kinds, [EMPTY, np.where(ends[order], WORD, PIECE), PHRASE], LABEL)
        n_open = np.cumsum((actions >= OPEN).view(np.int8) - (actions == REDUCE).view(np.int8))
        last = finish if finish.any() else n_open == 0
        position = np.full(len(symbols) + 1, -1)
        position[order] = np.arange(len(order))
        used = position[brackets.opens] >= 0
        return Derivation(
            actions,
            symbol,
            tops,
            n_open,
            last,
            position[brackets.opens[used]],
            position[brackets.closes[used]],
            brackets.depth[brackets.opens[used]],
            brackets.counts[used],
            position[brackets.children[np.repeat(used, brackets.counts)]],
        )

    def build(
        self, actions: Iterable[int], words: Iterable[str], labels: Sequence[str]
    ) -> tuple[list[Tree | Leaf], list[Tree]]:
        """Replay actions, one SHIFT a word. Returns the forest and its unfinished phrases."""
        next_word = iter(words)
        path = [Tree("", [])]
        for action in actions:
            if action == SHIFT:
                path[-1].children.append(Leaf(next(next_word)))
            elif action == REDUCE:
                path.pop()
            elif action >= OPEN:
                siblings = path[-1].children
                siblings.append(
                    Tree(labels[action - OPEN], [siblings.pop()] if self.adopts else [])
                )
                assert isinstance(siblings[-1], Tree)
                path.append(siblings[-1])
        return path[0].children, path[1:]


def _with_finish(order: np.ndarray, brackets: Brackets) -> np.ndarray:
    return np.insert(order, np.flatnonzero(brackets.depth[order] == 0) + 1, -1)


def _longest_run(flags: np.ndarray) -> int:
    length = 0
    while flags.any():
        flags, length = flags[:-1] & flags[1:], length + 1
    return length


class TopDown(Strategy):
    """A label comes before its children. The streak is the number of OPENs in a row."""

    name = "top_down"
    default_limit = 8

    def legal(self, top: int, n_open: int) -> set[int]:
        if n_open == 0:
            return {OPEN}
        return {OPEN, SHIFT, REDUCE} if top in (WORD, PHRASE) else {OPEN, SHIFT}

    def ending(self, top: int, n_open: int) -> int | None:
        return REDUCE if n_open == 1 and top in (WORD, PHRASE) else None

    def blocked(self, top: int, at_limit: bool, ending: bool) -> set[int]:
        return {OPEN} if ending or at_limit else set()

    def arrange(self, symbols: np.ndarray, brackets: Brackets, ends: np.ndarray) -> np.ndarray:
        return np.arange(len(symbols))

    def longest_streak(self, symbols: np.ndarray) -> int:
        return _longest_run(symbols <= FIRST_LABEL)


class LeftCorner(Strategy):
    """A label comes after its first child. The streak is the number of unary phrases in a row."""

    name = "left_corner"
    adopts = True
    default_limit = 2

    def legal(self, top: int, n_open: int) -> set[int]:
        kinds = {SHIFT, REDUCE} if n_open else {SHIFT} if top == EMPTY else set()
        if top in (WORD, PHRASE):
            kinds.add(OPEN)
        if top == PHRASE and n_open == 0:
            kinds.add(FINISH)
        return kinds

    def blocked(self, top: int, at_limit: bool, ending: bool) -> set[int]:
        if at_limit and top == LABEL:
            return {REDUCE}
        return {OPEN} if at_limit and ending else set()

    def arrange(self, symbols: np.ndarray, brackets: Brackets, ends: np.ndarray) -> np.ndarray:
        complete = np.flatnonzero(ends | (symbols == CLOSE))
        first_child = brackets.children[brackets.firsts]
        time = 2 * np.arange(len(symbols))
        time[brackets.opens] = 2 * complete[np.searchsorted(complete, first_child)] + 1
        return _with_finish(np.argsort(time, kind="stable"), brackets)

    def longest_streak(self, symbols: np.ndarray) -> int:
        brackets = Brackets(symbols)
        opens_unary = np.zeros(len(symbols), bool)
        opens_unary[brackets.opens[brackets.counts == 1]] = True
        return _longest_run(opens_unary)


class Flat(Strategy):
    """No structure: an LSTM language model."""

    name = "flat"

    def legal(self, top: int, n_open: int) -> set[int]:
        return {SHIFT} if top == EMPTY else {SHIFT, FINISH}

    def arrange(self, symbols: np.ndarray, brackets: Brackets, ends: np.ndarray) -> np.ndarray:
        order = np.flatnonzero((symbols >= 0) | (brackets.depth == 0))
        return np.where(symbols[order] >= 0, order, -1)


STRATEGIES: dict[str, Strategy] = {each.name: each for each in (TopDown(), LeftCorner(), Flat())}
