"""A PCFG as an incremental model: top-down, one child at a time.

The rules of each label form a trie over their right-hand sides. An action's probability
is the share of the rules through a node that continue that way.
"""

from collections import defaultdict
from pathlib import Path

import nltk
import numpy as np
import torch
from torch import Tensor

from decoding.protocol import LOG_ZERO, NO_PIECE, OPEN, REDUCE, SHIFT, Arena
from decoding.randomness import uniform
from decoding.recording import Analysis
from rnng.errors import InputError
from rnng.files import hash_files, read_text
from rnng.models.elements import BELOW, Elements
from rnng.models.model import Model
from rnng.text.spelling import Spelling
from rnng.text.vocabulary import UNKNOWN, Words
from rnng.treebanks.transitions import STRATEGIES
from rnng.treebanks.trees import Leaf, Tree

_NEGLIGIBLE, _MOST_OPENS = 1e-13, 5000
_NODE, _LABEL, _STREAK = range(1, 4)


class PCFG(Model):
    """Node i is the root of label i's trie. Two more are the start, and a sink with no actions."""

    strategy = STRATEGIES["top_down"]
    can_fail = True

    def __init__(self, grammar: nltk.PCFG) -> None:
        self.grammar = grammar
        rules = [rule for rule in grammar.productions() if rule.prob() > 0]
        self.labels = list(dict.fromkeys(str(rule.lhs()) for rule in rules))
        words = dict.fromkeys(x for rule in rules for x in rule.rhs() if isinstance(x, str))
        self.vocabulary = Words([UNKNOWN, *words], 1)
        self.lexicon = dict.fromkeys(words, 1)
        self.spelling = Spelling.of(self.lexicon)
        self.tags = set(self.labels) - {
            str(rule.lhs()) for rule in rules if len(rule) != 1 or rule.is_nonlexical()
        }
        self._build_tries(rules)
        self.limit = self._open_limit()

    def _build_tries(self, rules: list[nltk.grammar.ProbabilisticProduction]) -> None:
        n_labels = len(self.labels)
        number = {label: i for i, label in enumerate(self.labels)}
        self.start_label = number[str(self.grammar.start())]
        self.start, self.sink = n_labels, n_labels + 1
        owners = [*range(n_labels), 0, 0]
        through: dict[int, float] = defaultdict(float)
        stopping: dict[int, float] = defaultdict(float)
        edges: dict[tuple[int, int, int], int] = {}  # (is a word, node, label or word)
        for rule in rules:
            if not rule.rhs():
                raise InputError(f"the rule {rule} is empty, and empty rules are not supported")
            node = owner = number[str(rule.lhs())]
            for child in rule.rhs():
                through[node] += rule.prob()
                if isinstance(child, str):
                    edge = (1, node, self.vocabulary.encode(child)[0])
                elif str(child) in number:
                    edge = (0, node, number[str(child)])
                else:
                    raise InputError(f"{child} has no rule; if it is a word, put it in quotes")
                node = edges.setdefault(edge, len(owners))
                owners += [owner] * (node == len(owners))
            through[node] += rule.prob()
            stopping[node] += rule.prob()
        mass = np.array([through.get(node, 1.0) for node in range(len(owners))])
        self.owners = np.array(owners)
        self.reduce = np.array([stopping[node] for node in range(len(owners))]) / mass
        table = np.array(sorted((*edge, target) for edge, target in edges.items()))
        # Each is (node, symbol, next node, share), sorted.
        self.phrase_edges, self.word_edges = (
            (node, symbol, target, mass[target] / mass[node])
            for node, symbol, target in (table[table[:, 0] == kind, 1:].T for kind in (0, 1))
        )
        node, label, target, share = self.phrase_edges
        first = node < n_labels
        self.left_corners, self.unary = np.zeros((2, n_labels, n_labels))
        self.left_corners[node[first], label[first]] = share[first]
        self.unary[node[first], label[first]] = (share * self.reduce[target])[first]

    def _open_limit(self) -> int:
        going_on = np.ones(len(self.labels))
        for opens in range(1, _MOST_OPENS):
            going_on = self.left_corners @ going_on
            if going_on.max() < _NEGLIGIBLE:
                return opens
        label = self.labels[going_on.argmax()]
        raise InputError(f"the left recursion of {label} (almost) never reaches a word")

    def arena(self, n_bytes: int, device: torch.device, dtype: torch.dtype) -> Arena:
        return GrammarArena(self, n_bytes, device)

    def tree(self, analysis: Analysis, words: list[str]) -> Tree:
        return self.with_tags(super().tree(analysis, words))

    def with_tags(self, tree: Tree) -> Tree:
        """A label whose every rule is one word is written as that word's tag."""
        for phrase in [node for node in tree.walk() if isinstance(node, Tree)]:
            for i, child in enumerate(phrase.children):
                if isinstance(child, Tree) and child.label in self.tags:
                    phrase.children[i] = Leaf(child.leaves()[0].word, child.label)
        return tree


def load(path: Path) -> PCFG:
    text = read_text(path)
    try:
        model = PCFG(nltk.PCFG.fromstring(text))
    except ValueError as error:
        raise InputError(
            f"{path}: {error}. Write rules as in NP -> Det N [0.6] | 'it' [0.4]."
        ) from None
    model.sha256 = hash_files([path])
    return model


class GrammarArena:
    """An element is the innermost open constituent's node, above the state that opened it."""

    def __init__(self, grammar: PCFG, n_bytes: int, device: torch.device) -> None:
        def tensor(values: np.ndarray) -> Tensor:
            return torch.as_tensor(values, device=device)

        self.device, self.n_actions = device, OPEN + len(grammar.labels)
        self._grammar, self._n_words = grammar, len(grammar.vocabulary.entries)
        shares = np.zeros((len(grammar.owners), self.n_actions))
        after_phrase = np.full((len(grammar.owners), len(grammar.labels)), grammar.sink)
        node, label, target, share = grammar.phrase_edges
        shares[node, OPEN + label], after_phrase[node, label] = share, target
        shares[grammar.start, OPEN + grammar.start_label] = 1
        shares[:, REDUCE] = grammar.reduce
        node, word, target, share = grammar.word_edges
        np.add.at(shares[:, SHIFT], node, share)
        self._logp, self._after_phrase = tensor(shares).log(), tensor(after_phrase)
        self._edges, self._after_word = tensor(node * self._n_words + word), tensor(target)
        self._word_p = tensor(share / shares[node, SHIFT])
        self._elements = Elements(_STREAK + 1, 1, [], n_bytes, device)
        self.capacity, self._links = self._elements.capacity, self._elements.links

    def start(self) -> Tensor:
        self._elements.size = 0
        return self._elements.append(self._links.new_tensor([[0, self._grammar.start, 0, 0]]))

    def keep(self, states: Tensor) -> Tensor:
        return self._elements.keep(states)

    def actions(self, states: Tensor, ending: Tensor) -> Tensor:
        links = self._links[states]
        logp, is_root = self._logp[links[:, _NODE]], links[:, BELOW] == 0
        logp[:, SHIFT] = logp[:, REDUCE].where(is_root, LOG_ZERO).where(ending, logp[:, SHIFT])
        logp[:, REDUCE].masked_fill_(is_root, LOG_ZERO)
        no_opens = ending | (links[:, _STREAK] >= self._grammar.limit)
        logp[:, OPEN:].masked_fill_(no_opens[:, None], LOG_ZERO)
        return logp

    def push(self, states: Tensor, actions: Tensor) -> Tensor:
        tops, label = self._links[states], actions - OPEN
        opened = torch.stack([states, label, label, tops[:, _STREAK] + 1], 1)
        reduced = self._links[tops[:, BELOW]]
        reduced[:, _NODE] = self._after_phrase[reduced[:, _NODE], tops[:, _LABEL]]
        reduced[:, _STREAK] = 0
        return self._elements.append(reduced.where(actions[:, None] == REDUCE, opened))

    def _find(self, states: Tensor, words: Tensor) -> tuple[Tensor, Tensor]:
        wanted = self._links[states, _NODE] * self._n_words + words
        edge = torch.searchsorted(self._edges, wanted).clamp_(max=len(self._edges) - 1)
        return edge, self._edges[edge] == wanted

    def token_logp(self, states: Tensor, tokens: Tensor, slack: Tensor | None = None) -> Tensor:
        edge, found = self._find(states, tokens[:, 0])
        return (self._word_p[edge] * found).log().masked_fill_(tokens[:, 0] == NO_PIECE, 0.0)

    token_bound = token_logp

    def shift(self, states: Tensor, tokens: Tensor) -> Tensor:
        edge, found = self._find(states, tokens[:, 0])
        links = self._links[states]
        links[:, _NODE], links[:, _STREAK] = (
            self._after_word[edge].where(found, self._grammar.sink),
            0,
        )
        return states.where(tokens[:, 0] == NO_PIECE, self._elements.append(links))

    def sample(self, states: Tensor, keys: Tensor) -> Tensor:
        # Each node's words sum to 1, so they fill one unit of the running total.
        first, _ = self._find(states, torch.zeros_like(states))
        totals = self._word_p.cumsum(0)
        points = (totals - self._word_p)[first].round() + uniform(keys, "piece", 0)
        edge = torch.searchsorted(totals, points).clamp_(max=len(totals) - 1)
        return (self._edges[edge] % self._n_words)[:, None]
