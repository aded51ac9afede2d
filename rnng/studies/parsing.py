"""Trees: each sentence's best, their accuracy against a treebank, and samples from a model."""

import logging
import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from decoding.sampling import sample
from decoding.search import Decoded
from rnng.errors import MAX_SENTENCE_TOKENS, InputError, require_whole
from rnng.stimuli.sentences import Stimuli, own_columns
from rnng.studies.parser import Exact, Parser
from rnng.studies.surprisal import beside
from rnng.treebanks.treebank import ROOT, Treebank
from rnng.treebanks.trees import Leaf, Tree

log = logging.getLogger(__name__)

FAILED = "FAILED"  # the label over the words of a sentence with no parse
# EVALB's COLLINS.prm
_PUNCTUATION = {",", ":", "``", "''", "."}
_UNSCORED = {"TOP", ROOT, FAILED}
_SAME = {"PRT": "ADVP"}


def best_trees(parser: Parser, sentences: list[list[str]]) -> tuple[list[Tree], Decoded]:
    """The heaviest analysis at each sentence's end, with the weights of all runs pooled."""
    if parser.noise:
        raise InputError("task=parse reads words as they are: for noise, use task=memory.")
    trees: list[Tree | None] = []
    if isinstance(parser.decoder, Exact):
        from rnng.models.pcfg.chart import best_tree

        decoded = parser.decode(sentences, end=True)
        trees += [best_tree(parser.grammar, words) for words in sentences]
    else:
        decoded = parser.decode(sentences, end=True, record="last")
        ends = np.cumsum([len(words) + 1 for words in sentences]) - 1
        for words, end in zip(sentences, ends.tolist(), strict=True):
            analyses = [
                a for run in range(decoded.logp.shape[1]) for a in decoded.analyses[end, run]
            ]
            weights: dict[tuple[int, ...], float] = {}
            for analysis in analyses:
                key = tuple(analysis.actions)
                weights[key] = weights.get(key, 0) + analysis.weight
            best = max(analyses, key=lambda a: weights[tuple(a.actions)], default=None)
            trees.append(parser.model.tree(best, words) if best else None)
    if failures := sum(tree is None for tree in trees):
        log.warning("%d sentences have no parse, and are printed flat under %s.", failures, FAILED)
    flat = (Tree(FAILED, [Leaf(word) for word in words]) for words in sentences)
    return [tree or other for tree, other in zip(trees, flat, strict=True)], decoded


def parse(parser: Parser, stimuli: Stimuli) -> pd.DataFrame:
    """A row for each sentence, with its `tree`."""
    found = [
        (row, [token.text for token in sentence])
        for row, stimulus in enumerate(stimuli.rows)
        for sentence in parser.sentences(stimulus.text, stimulus.origin)
    ]
    rows = np.array([row for row, _ in found])
    trees, _ = best_trees(parser, [words for _, words in found])
    ours = pd.DataFrame({"sentence_id": rows + stimuli.first_id, "tree": list(map(str, trees))})
    return beside(own_columns(stimuli).iloc[rows], ours)


def score(parser: Parser, treebank: Treebank) -> tuple[pd.DataFrame, list[str]]:
    """Parse a treebank's own tokens. Returns one row of scores, and the trees."""
    gold = list(treebank)
    words = [[leaf.word for leaf in tree.leaves()] for tree in gold]
    respell = parser.model.tokenizer.respell if parser.tokenize else list
    trees, decoded = best_trees(parser, [respell(sentence) for sentence in words])
    n_words = sum(map(len, words))
    scores = {"sentences": len(gold), "words": n_words, **bracket_scores(gold, trees)}
    scores["perplexity"] = math.exp(-decoded.logp.sum(0).mean() / n_words)
    return pd.DataFrame([scores]), list(map(str, trees))


def bracket_scores(gold: Sequence[Tree], guessed: Sequence[Tree]) -> dict[str, float]:
    """Labelled precision, recall and F1, in percent. Punctuation is found by the gold tags."""
    n_gold = n_guessed = n_matched = 0
    for right, guess in zip(gold, guessed, strict=True):
        counted = [leaf.tag not in _PUNCTUATION for leaf in right.leaves()]
        wanted, found = _brackets(right, counted), _brackets(guess, counted)
        n_gold, n_guessed = n_gold + wanted.total(), n_guessed + found.total()
        n_matched += (wanted & found).total()
    return {
        "precision": 100 * n_matched / max(n_guessed, 1),
        "recall": 100 * n_matched / max(n_gold, 1),
        "f1": 200 * n_matched / max(n_gold + n_guessed, 1),
    }


def _brackets(tree: Tree, counted: list[bool]) -> Counter[tuple[str, int, int]]:
    brackets: Counter[tuple[str, int, int]] = Counter()
    opened, position, counts = [], 0, iter(counted)
    for node in tree.walk():
        if isinstance(node, Leaf):
            position += next(counts)
        elif node:
            opened.append((node.label, position))
        else:
            label, start = opened.pop()
            if start < position and label not in _UNSCORED:
                brackets[_SAME.get(label, label), start, position] += 1
    return brackets


def generate(parser: Parser, n: int, prefix: str | None = None) -> pd.DataFrame:
    """n sentences, each with its `tree`."""
    require_whole("n", n)
    if parser.noise:
        raise InputError("Noise has no effect on generating: leave it out.")
    given = [t.text for s in parser.sentences(prefix, "prefix") for t in s] if prefix else []
    encoded = [parser.encode(token) for token in given]
    rows: list[tuple[int, str, str]] = []
    for analysis in sample(parser.arena, n, encoded, parser.seed, 20 * MAX_SENTENCE_TOKENS):
        words = given + parser.model.words(analysis)[len(given) :]
        rows.append((len(rows) + 1, " ".join(words), str(parser.model.tree(analysis, words))))
    return pd.DataFrame(rows, columns=["sentence_id", "sentence", "tree"])
