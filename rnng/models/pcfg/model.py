"""A PCFG as an incremental model: top-down, one child at a time."""

from collections.abc import Sequence
from functools import cached_property

import torch

from decoding.protocol import Analysis, Arena, Chart, Room
from rnng.errors import InputError
from rnng.files import File
from rnng.models.pcfg.arena import GrammarArena
from rnng.models.pcfg.rules import read_rules
from rnng.models.pcfg.tries import Tries
from rnng.models.trees import TreeModel
from rnng.text.spelling import Spelling
from rnng.text.tokenizer import Tokenizer
from rnng.text.vocabulary import UNKNOWN, Words
from rnng.treebanks.transitions import STRATEGIES
from rnng.treebanks.trees import Leaf, Tree


class Grammar(TreeModel):
    strategy = STRATEGIES["top_down"]
    allows_zero = True
    tries: Tries
    tags: set[str]  # the labels whose every rule is one word

    def arena(self, room: Room, device: torch.device, dtype: torch.dtype) -> Arena:
        return GrammarArena(self.tries, len(self.vocabulary.entries), room, device)

    def chart(self, n_bytes: int) -> Chart:
        from rnng.models.pcfg.chart import GrammarChart  # SciPy is slow to import

        return GrammarChart(self.tries, n_bytes)

    def tree(self, analysis: Analysis, words: Sequence[str]) -> Tree:
        """A tag is written with its word, as in a treebank."""
        tree = super().tree(analysis, words)
        for phrase in [node for node in tree.walk() if isinstance(node, Tree)]:
            for i, child in enumerate(phrase.children):
                match child:
                    case Tree(label, [Leaf(word)]) if label in self.tags:
                        phrase.children[i] = Leaf(word, label)
        return tree


class WrittenPCFG(Grammar):
    """A grammar from a file of rules. It has no words but its own."""

    def __init__(self, text: str) -> None:
        start, rules = read_rules(text)
        self.labels = list(dict.fromkeys(rule.label for rule in rules))
        words = dict.fromkeys(x.name for rule in rules for x in rule.children if x.is_word)
        self.vocabulary = Words([UNKNOWN, *words], 1)
        self.lexicon = dict.fromkeys(words, 1)
        self.spelling = Spelling.of(self.lexicon)
        phrasal = (r.label for r in rules if len(r.children) > 1 or not r.children[0].is_word)
        self.tags = set(self.labels) - set(phrasal)
        self.tries = Tries(rules, self.labels, start, lambda word: self.vocabulary.encode(word)[0])

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.spelling, self.lexicon, self.vocabulary.knows, closed=True)


def load(file: File) -> WrittenPCFG:
    text = file.text()
    try:
        model = WrittenPCFG(text)
    except InputError as error:
        raise InputError(
            f"{file}: {error}. Rules look like NP -> Det N [0.6] | 'it' [0.4]."
        ) from None
    model.sha256, model.paths = file.sha256, [file.path]
    return model
