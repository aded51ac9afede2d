"""The slow twins: an RNNG that takes one action at a time, and a beam that prunes nothing early.

They follow the definitions in docs/decoders.md and share no logic with the product.
"""

import math
import tempfile
from pathlib import Path

import numpy as np
import torch
from hypothesis import strategies as st

from decoding.protocol import FINISH, OPEN, REDUCE, SHIFT
from rnng.models.network.model import RNNG
from rnng.models.network.parameters import Architecture, Network
from rnng.models.network.waves.corpus import Corpus
from rnng.models.network.waves.schedule import Scheduler
from rnng.text.spelling import Spelling
from rnng.text.vocabulary import Vocabulary
from rnng.treebanks.conventions import TreebankOptions
from rnng.treebanks.files import read_treebank
from rnng.treebanks.trees import Leaf, Tree

STRATEGIES = ["top_down", "left_corner", "flat"]
LABELS = ["A", "B"]
WORDS = ["x", "y", "ax", "aby"]


class Letters(Vocabulary):
    """A vocabulary in which a and b go on, and x and y end a token."""

    entries = "abxy"
    ends_token = np.array([False, False, True, True])

    def encode(self, token):
        return tuple(map(self.entries.index, token))

    def decode(self, pieces):
        return "".join(self.entries[piece] for piece in pieces)

    def knows(self, token):
        return True

    def shown(self, token):
        return token


def tiny(strategy, embedding=6, hidden=5, layers=2, dropout=0.0, limit=2):
    torch.manual_seed(0)
    labels = [] if strategy == "flat" else LABELS
    network = Network(Architecture(strategy, embedding, hidden, layers, dropout), 4, len(labels))
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=1.5 / embedding**0.5)
    return RNNG(network.double(), Letters(), labels, Spelling(), {}, limit)


def phrases(children):
    return st.builds(Tree, st.sampled_from(LABELS), st.lists(children, min_size=1, max_size=4))


trees = phrases(st.recursive(st.sampled_from(WORDS).map(Leaf), phrases, max_leaves=5))
forests = st.lists(trees, min_size=1, max_size=4)


def treebank(text, **reading):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "trees.mrg"
        path.write_bytes(text.encode())
        return read_treebank(path, TreebankOptions(**reading))


def derive(model, forest):
    bank = treebank("\n".join(map(str, forest)))
    corpus = Corpus.of(bank, model.vocabulary, model.labels)
    return corpus.derive(np.arange(len(bank)), model.strategy)


def schedule(model, forest):
    return Scheduler.of(model.network)(*derive(model, forest))


def assert_match(found, wanted, tolerance=1e-4):
    for got, right in zip(found, wanted, strict=True):
        torch.testing.assert_close(got, right, atol=tolerance * right.abs().max().item(), rtol=0)


def oracle(tree, strategy):
    """Actions, with each word standing for its own SHIFT."""

    def visit(node):
        if isinstance(node, Leaf):
            return [node.word]
        first, *rest = map(visit, node.children)
        label = [OPEN + LABELS.index(node.label)]
        start = label + first if strategy == "top_down" else first + label
        return [*start, *(action for child in rest for action in child), REDUCE]

    actions = [leaf.word for leaf in tree.leaves()] if strategy == "flat" else visit(tree)
    return actions if strategy == "top_down" else [*actions, FINISH]


class Stack:
    """Items are (kind, vectors, LSTM states); a word of several pieces is one item."""

    def __init__(self, model, items=None, history=()):
        self.model, self.net, self.history = model, model.network, history
        self.strategy = model.strategy.name
        self.items = items or [("start", [], self.step(self.net.embeddings[-1], None))]

    def lstm(self, op, x, state):
        cell = self.net.cells[op]
        h, c = state or (x.new_zeros(cell.second),) * 2
        i, f, g, o = (cell.weight @ torch.cat([x, h]) + cell.bias).chunk(4)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        return o.sigmoid() * c.tanh(), c

    def step(self, x, states):
        new = []
        for layer in range(self.net.architecture.layers):
            new.append(self.lstm(3 + layer, x, states and states[layer]))
            x = new[-1][0]
        return new

    def context(self, states):
        return self.net.context(states[-1][0]).relu()

    def legal(self):
        top, inside = self.items[-1][0], any(kind == "label" for kind, *_ in self.items)
        complete = top in ("word", "phrase")
        opens = range(OPEN, OPEN + len(self.model.labels))
        if self.strategy == "flat":
            return [SHIFT, *[FINISH] * complete]
        if self.strategy == "top_down":
            return [*[SHIFT] * inside, *[REDUCE] * complete, *opens]
        kinds = [SHIFT] * (inside or top == "start") + [REDUCE] * inside
        return kinds + [FINISH] * (top == "phrase" and not inside) + list(opens) * complete

    def action_logp(self):
        logits = self.net.action(self.context(self.items[-1][2]))
        return dict(zip(self.legal(), logits[self.legal()].log_softmax(0), strict=True))

    def ends(self, action):
        one_open = sum(kind == "label" for kind, *_ in self.items) == 1
        return action == FINISH or (self.strategy == "top_down" and action == REDUCE and one_open)

    def followed(self, action):
        """While words remain."""
        if self.ends(action):
            return False
        past = [(a >= OPEN and "open") or a for a in (*self.history, action)]
        if self.strategy == "top_down":
            return past[-self.model.limit - 1 :] != ["open"] * (self.model.limit + 1)
        return past[-2 * self.model.limit - 2 :] != ["open", REDUCE] * (self.model.limit + 1)

    def shift(self, word):
        logp, states, vectors = 0, self.items[-1][2], []
        for piece in self.model.vocabulary.encode(word):
            logits = self.net.embeddings[: self.net.n_pieces] @ self.context(states)
            logp += (logits + self.net.piece_bias).log_softmax(0)[piece]
            vectors.append(self.net.embeddings[piece])
            states = self.step(vectors[-1], states)
        return logp, Stack(
            self.model, [*self.items, ("word", vectors, states)], (*self.history, SHIFT)
        )

    def push(self, action):
        items, kind = self.items, "label"
        if action == REDUCE:
            at = max(i for i, item in enumerate(items) if item[0] == "label")
            floor = at - (self.strategy == "left_corner")
            children = [v for item in items[floor:at] + items[at + 1 :] for v in item[1]]
            ends = []
            for op, order in enumerate([children, children[::-1]]):
                state = None
                for x in items[at][1] + order:
                    state = self.lstm(op, x, state)
                ends.append(state[0])
            output = self.net.cells[2]
            vector = (output.weight @ torch.cat(ends) + output.bias).relu()
            items, kind = items[:floor], "phrase"
        else:
            vector = self.net.embeddings[self.net.n_pieces + action - OPEN]
        item = (kind, [vector], self.step(vector, items[-1][2]))
        return Stack(self.model, [*items, item], (*self.history, action))


def nats(model, tree):
    stack, total = Stack(model), 0
    for action in oracle(tree, model.strategy.name):
        total -= stack.action_logp()[SHIFT if isinstance(action, str) else action]
        if isinstance(action, str):
            logp, stack = stack.shift(action)
            total -= logp
        elif not stack.ends(action):
            stack = stack.push(action)
    return total


@torch.no_grad()
def expand(analyses):
    """All ways from (probability, stack) to a SHIFT; and the mass that ends, and is lost."""
    ready, ended, lost = [], 0.0, 0.0
    pending = list(analyses)
    while pending:
        p, stack = pending.pop()
        for action, logp in stack.action_logp().items():
            q = p * math.exp(logp)
            if stack.ends(action):
                ended += q
            elif not stack.followed(action):
                lost += q
            elif action == SHIFT:
                ready.append((q, stack))
            else:
                pending.append((q, stack.push(action)))
    return ready, ended, lost


@torch.no_grad()
def enumerate_prefix(model, words):
    """The probability of each prefix, and all analyses of the last."""
    analyses, totals = [(1.0, Stack(model))], []
    for word in words:
        shifted = [(p, *stack.shift(word)) for p, stack in expand(analyses)[0]]
        analyses = [(p * math.exp(logp), stack) for p, logp, stack in shifted]
        totals.append(sum(p for p, _ in analyses))
    return np.array(totals), analyses


@torch.no_grad()
def beam_bits(model, words, k, width, fast):
    kept, bits = [(0.0, Stack(model))], []
    for word in words:
        live, finished, n_shifts = kept, [], 0
        while live and n_shifts < width:
            floor = finished[k - 1][0] if len(finished) >= k else -math.inf
            candidates = []
            for score, stack in live:
                for action, logp in stack.action_logp().items():
                    if stack.followed(action):
                        token, after = (
                            stack.shift(word) if action == SHIFT else (0, stack.push(action))
                        )
                        candidates.append((score + float(logp + token), after, action == SHIFT))
            candidates = sorted((c for c in candidates if c[0] > floor), key=lambda c: -c[0])
            n_best = sum(c[2] for c in candidates[:width])
            finished += [c[:2] for c in candidates if c[2]][: max(n_best, fast)]
            finished.sort(key=lambda c: -c[0])
            live, n_shifts = [c[:2] for c in candidates[:width] if not c[2]], n_shifts + n_best
        before, kept = sum(math.exp(s) for s, _ in kept), finished[:k]
        bits.append(-math.log2(sum(math.exp(s) for s, _ in kept) / before))
    return bits
