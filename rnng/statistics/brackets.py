"""Labelled precision, recall and F1, as EVALB scores them under COLLINS.prm."""

from collections import Counter
from collections.abc import Sequence

from rnng.treebanks.trees import ROOT, Leaf, Tree

FAILED = "FAILED"  # the label over the words of a sentence with no parse
_PUNCTUATION = {",", ":", "``", "''", ".", "PUNCT"}
_UNSCORED = {"TOP", ROOT, FAILED}
_SAME = {"PRT": "ADVP"}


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
