"""How well lines of running text are cut into sentences."""

import re
from collections.abc import Callable, Iterator

from benchmarks.harness import Bench, say
from rnng.models.loading import load
from rnng.treebanks.conventions import TreebankOptions
from rnng.treebanks.files import read_treebank
from rnng.treebanks.trees import Leaf

Splitter = Callable[[str], set[int]]  # from a line to the words that start a later sentence

_TYPED = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "``": '"', "''": '"'}
_JOINS_LEFT = re.compile(r"(?i)[.,;:?!%)\]]+|n['’]t|['’](s|m|d|re|ve|ll)")
_SENTENCES_IN_A_LINE = 10
CORPORA = {"GUM": "gum/[dt]e*.mrg.xz", "MASC": "formats/masc-*"}


def typed(leaves: list[Leaf]) -> str:
    """A treebank's sentence as a person would type it."""
    text, joins_next = "", True
    for word, tag in leaves:
        word = _TYPED.get(word, word)
        joins = joins_next or tag in ("''", "POS", "HYPH") or _JOINS_LEFT.fullmatch(word)
        # One full stop serves an abbreviation and its sentence.
        text += "" if word == "." == text[-1:] else word if joins else f" {word}"
        joins_next = tag in ("``", "HYPH", "$") or word in "(["
    return text


def lines(bench: Bench, pattern: str) -> Iterator[tuple[str, set[int]]]:
    """Running text, with its true starts. Headings, which end in no stop, are left out."""
    trees = read_treebank(bench.data / "treebanks" / pattern, TreebankOptions(skip_bad=True))
    texts = [typed(tree.leaves()) for tree in trees]
    texts = [text for text in texts if re.search(r"[.?!][\"”’')\]]*$", text)]
    for first in range(0, len(texts), _SENTENCES_IN_A_LINE):
        some = texts[first : first + _SENTENCES_IN_A_LINE]
        yield " ".join(some), {len(" ".join(some[:n]).split()) for n in range(1, len(some))}


def ours() -> Splitter:
    model = load("english")
    return lambda line: {sentence[0].word for sentence in model.sentences(line, True, True)[1:]}


def splitting(bench: Bench, splitter: Splitter | None = None) -> None:
    splitter = splitter or ours()
    for name, pattern in CORPORA.items():
        pairs = [(splitter(line), true) for line, true in lines(bench, pattern)]
        false = sum(len(found - true) for found, true in pairs)
        missed = sum(len(true - found) for found, true in pairs)
        total = sum(len(true) for _, true in pairs)
        say(f"Sentence ends in {name}", f"{false} false cuts and {missed} missed, of {total:,}")
