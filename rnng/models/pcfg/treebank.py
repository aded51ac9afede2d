"""A treebank's own grammar: each rule has its relative frequency (Charniak 1996).

Tags are the preterminals, and rare words stand for the unknown ones of their class. With parent
annotation (Johnson 1998), a phrase's rules depend on the label above it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from decoding.protocol import Analysis
from rnng.models.pcfg.model import Grammar
from rnng.models.pcfg.rules import Rule, Symbol
from rnng.models.pcfg.tries import Tries
from rnng.models.spelled import Stored
from rnng.text.spelling import Spelling
from rnng.text.vocabulary import Vocabulary, Words
from rnng.treebanks.treebank import Treebank
from rnng.treebanks.trees import CLOSE, DUMMY_TAG, FIRST_LABEL, ROOT, Leaf, Tree

# A category is a label and where it stands. Labels hold no spaces, so these marks are no parents.
Category = tuple[str, str]
_ANYWHERE, _TAG, _START = "in any phrase", "over a word", (ROOT, "at the start")
Production = tuple[Category, tuple[Category, ...] | int]  # to categories, or to a vocabulary entry


@dataclass(eq=False, repr=False)
class TreebankPCFG(Grammar):
    counts: Mapping[Production, float]
    vocabulary: Vocabulary
    spelling: Spelling
    lexicon: Mapping[str, float]

    kind = "pcfg"

    def __post_init__(self) -> None:
        self.totals: dict[Category, float] = defaultdict(float)
        for (category, _), count in self.counts.items():
            self.totals[category] += count
        self.labels = [label for label, _ in self.totals]
        self.tags = {label for label, place in self.totals if place.startswith(_TAG)}
        names = {category: " ".join(category) for category in self.totals}
        rules = [
            Rule(
                names[category],
                (Symbol(str(right), True),)
                if isinstance(right, int)
                else tuple(Symbol(names[child], False) for child in right),
                count / self.totals[category],
            )
            for (category, right), count in self.counts.items()
        ]
        self.tries = Tries(rules, list(names.values()), names[_START], int)

    def stored(self) -> Stored:
        """Each rule is a row of categories' numbers, its own first. Entry i is written as ~i."""
        numbers = {category: i for i, category in enumerate(self.totals)}
        rows = [
            [numbers[left], *([~right] if isinstance(right, int) else map(numbers.get, right))]
            for left, right in self.counts
        ]
        tensors = {
            "symbols": torch.tensor([symbol for row in rows for symbol in row], dtype=torch.int32),
            "lengths": torch.tensor(list(map(len, rows)), dtype=torch.int32),
            "counts": torch.tensor(list(self.counts.values()), dtype=torch.float64),
        }
        return Stored({"categories": list(numbers)}, tensors)

    @classmethod
    def restored(
        cls, stored: Stored, vocabulary: Vocabulary, spelling: Spelling, lexicon: dict[str, float]
    ) -> "TreebankPCFG":
        categories = [(label, place) for label, place in stored.description["categories"]]
        symbols, lengths = stored.tensors["symbols"].tolist(), stored.tensors["lengths"].numpy()
        rows = (symbols[b - n : b] for b, n in zip(lengths.cumsum(), lengths, strict=True))
        productions = (
            (categories[left], ~right[0] if right[0] < 0 else tuple(categories[i] for i in right))
            for left, *right in rows
        )
        counts = dict(zip(productions, stored.tensors["counts"].tolist(), strict=True))
        return cls(counts, vocabulary, spelling, lexicon)

    def tree(self, analysis: Analysis, words: Sequence[str]) -> Tree:
        """Without the start symbol, which the treebank does not have."""
        tree = super().tree(analysis, words)
        return tree if isinstance(top := tree.children[0], Leaf) else top

    def tree_logp(self, treebank: Treebank, parents: bool) -> np.ndarray:
        """Of each tree with its words: -inf where it needs a rule that was never seen."""
        shares = (
            [rule in self.counts and self.counts[rule] / self.totals[rule[0]] for rule in tree]
            for tree in _productions(treebank, self.vocabulary, parents)
        )
        return np.array([np.log(each).sum() if all(each) else -np.inf for each in shares])


def count_rules(treebank: Treebank, vocabulary: Words, parents: bool) -> dict[Production, float]:
    counts: Counter[Production] = Counter()
    for tree in _productions(treebank, vocabulary, parents):
        counts.update(tree)
    return dict(counts) | _for_unseen_entries(counts, vocabulary)


def _for_unseen_entries(counts: Counter[Production], vocabulary: Words) -> dict[Production, float]:
    """An entry that never occurs, such as a class that no word fell in, counts as one rare word."""
    lexical = {(tag, entry): n for (tag, entry), n in counts.items() if isinstance(entry, int)}
    rare: Counter[Category] = Counter()
    least = min(lexical.values())
    for (tag, entry), count in lexical.items():
        rare[tag] += count * (entry < vocabulary.n_reserved or count == least)
    unseen = set(range(len(vocabulary.entries))) - {entry for _, entry in lexical}
    total = rare.total()
    return {(tag, entry): n / total for entry in sorted(unseen) for tag, n in (+rare).items()}


def _productions(
    treebank: Treebank, vocabulary: Vocabulary, parents: bool
) -> Iterator[list[Production]]:
    """Those of each tree."""
    entries = [vocabulary.encode(word)[0] for word, _ in treebank.leaves]
    path: list[tuple[Category, list[Category]]] = [(_START, [])]
    found: list[Production] = []
    for symbol in treebank.symbols.tolist():
        (above, _), siblings = path[-1]
        if symbol >= 0:
            # Without tags, the words of each kind of phrase are the only classes there are.
            tag = treebank.leaves[symbol][1]
            siblings.append((tag, f"{_TAG} in {above}" if tag == DUMMY_TAG else _TAG))
            found.append((siblings[-1], entries[symbol]))
        elif symbol != CLOSE:
            siblings.append(
                (treebank.labels[FIRST_LABEL - symbol], above if parents else _ANYWHERE)
            )
            path.append((siblings[-1], []))
        else:
            category, children = path.pop()
            found.append((category, tuple(children)))
            if len(path) == 1:
                yield [(_START, (category,)), *found]
                path, found = [(_START, [])], []
