"""Dependency trees in CoNLL-U, as phrase structure (after Kando, Noji & Miyao 2022).

Each head and its dependents become one flat phrase. A phrase cannot have a gap, so an arc that
crosses another is first lifted to the head's own head, shortest first (Nivre & Nilsson 2005).
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from decoding.protocol import n_shared
from rnng.errors import MAX_SENTENCE_TOKENS, MAX_TOKEN_CHARACTERS, InputError
from rnng.files import File
from rnng.text.spelling import ELLIPSIS
from rnng.treebanks.conventions import TreebankOptions
from rnng.treebanks.trees import DUMMY_TAG, ROOT, Leaf, Tree, escape

_FIRST_ROW = re.compile(r'(?m)^ *"?1"?\t([^\t\n]*\t){6}')
_SPACED_ROW = re.compile(r"(?m)^ *1[ ,;]+([^\s,;]+[ ,;]+){5}\d+[ ,;]+[a-z].*\n *2[ ,;]")
_N_COLUMNS = (8, 10)  # the last two are often left off


class _Word(NamedTuple):
    form: str
    tag: str
    relation: str


def holds_dependencies(head: str) -> bool:
    return bool(_FIRST_ROW.search(head) or _SPACED_ROW.search(head))


@dataclass
class Dependencies:
    """Reads files one after another, and counts what the conversion did to them."""

    options: TreebankOptions
    n_arcs: int = 0
    n_lifted: int = 0
    n_crossed_trees: int = 0
    skipped: list[str] = field(default_factory=list)
    contracted: Counter[tuple[str, ...]] = field(default_factory=Counter)  # typed form, then words

    def trees(self, file: File, text: str) -> Iterator[Tree]:
        n_read, n_skipped_before = 0, len(self.skipped)
        for rows in _sentences(text):
            try:
                yield self._tree(rows)
                n_read += 1
            except ValueError as error:
                self.skipped.append(f"{file}, sentence at line {rows[0][0]}: {error}")
                if not self.options.skip_bad:
                    raise InputError(
                        f"{self.skipped[-1]}. Mend it, or give data.skip_bad=true."
                    ) from None
        if len(self.skipped) - n_skipped_before > n_read:
            raise InputError(
                f"{self.skipped[n_skipped_before]}. Most of the file's sentences are faulty, so "
                "its format is wrong, and data.skip_bad cannot help."
            )

    def notes(self) -> list[str]:
        if not self.n_arcs:
            return []
        lifted = (
            f"Read dependencies as phrases. Lifted {self.n_lifted:,} crossing arcs of "
            f"{self.n_arcs:,}, in {self.n_crossed_trees:,} trees."
        )
        n = len(self.skipped)
        return [lifted, *(f"Skipped {n} bad trees, first {each}." for each in self.skipped[:1])]

    def contractions(self, counts: Counter[str]) -> dict[str, list[str]]:
        """The typed forms that are more often several words than one, and their usual words."""
        usual: dict[str, list[str]] = {}
        for (typed, *words), count in self.contracted.most_common():
            if count > counts[typed]:
                usual.setdefault(typed.replace("’", "'"), [w.replace("’", "'") for w in words])
        return usual | _endings(usual, counts)

    def _tree(self, rows: list[tuple[int, list[str]]]) -> Tree:
        words: list[_Word] = []
        heads, spans = [0], []
        for line, cells in rows:
            if len(cells) not in range(_N_COLUMNS[0], _N_COLUMNS[1] + 1):
                raise ValueError(f"line {line} does not have CoNLL-U's 10 columns between tabs")
            number, form, _, tag, own_tag, _, head, relation, *_ = cells
            if span := re.fullmatch(r"(\d+)-(\d+)", number):
                spans.append((form, slice(int(span[1]) - 1, int(span[2]))))
            elif not re.fullmatch(r"\d+\.\d+", number):  # an elided word, which nobody typed
                if number != str(len(words) + 1):
                    raise ValueError(
                        f"line {line} has the id {number} in place of {len(words) + 1}"
                    )
                if not (head.isdecimal() and 0 < len(form) <= MAX_TOKEN_CHARACTERS):
                    raise ValueError(
                        f"the word at line {line} has no head, or is empty or too long"
                    )
                known = [each for each in (tag, own_tag) if each not in ("_", "")]
                words.append(_Word(form, escape([*known, DUMMY_TAG][0]), relation))
                heads.append(int(head))
        _require_tree(heads, words)
        n_lifted = _lift_crossing_arcs(heads)
        self.n_arcs += len(words)
        self.n_lifted += n_lifted
        self.n_crossed_trees += bool(n_lifted)
        self.contracted.update((form, *(w.form for w in words[span])) for form, span in spans)
        return _phrases(words, heads, list(map(self._label, words)))

    def _label(self, head: _Word) -> str:
        if self.options.phrase_labels == "tag":
            return f"{head.tag}P"
        return escape(":".join(head.relation.split(":")[: self.options.label_parts]) or "_")


def _endings(contractions: dict[str, list[str]], counts: Counter[str]) -> dict[str, list[str]]:
    """For words not yet seen: the endings that nearly always come apart, as `…rse` into `r se`."""
    found: Counter[tuple[str, ...]] = Counter()
    for typed, (host, *rest) in contractions.items():
        stem = n_shared(typed, host) - 1
        if stem > 1:
            found[typed[stem:], host[stem:], *rest] += 1
    return {
        f"{ELLIPSIS}{ending}": words
        for (ending, *words), n in reversed(found.most_common())
        if n >= 3 and n > 4 * sum(word.endswith(ending) for word in counts)
    }


def _sentences(text: str) -> Iterator[list[tuple[int, list[str]]]]:
    """Each one's rows, with their line numbers. A comment or a first word also starts one."""
    rows: list[tuple[int, list[str]]] = []
    for number, line in enumerate([*text.split("\n"), ""], 1):
        cells = [cell.strip() for cell in line.strip().split("\t")]
        is_row = cells[0][:1] not in ("", "#")
        is_first = cells[0].partition("-")[0] == "1" and any(c[0] == "1" for _, c in rows[:3])
        if rows and (is_first or not is_row):
            yield rows
            rows = []
        if is_row:
            rows.append((number, cells))


def _require_tree(heads: list[int], words: list[_Word]) -> None:
    if not 0 < len(words) <= MAX_SENTENCE_TOKENS:
        raise ValueError(f"it has no words, or over {MAX_SENTENCE_TOKENS}")
    if max(heads) > len(words):
        raise ValueError(f"the head {max(heads)} is not one of its {len(words)} words")
    if len(_top_down(heads)) < len(heads):
        raise ValueError("its heads go round in a circle")
    if len(words) > 2 and all(word.form == "_" for word in words):
        raise ValueError("its words are all `_`, as where a licence keeps the text out")


def _top_down(heads: list[int]) -> list[int]:
    """The root, which is 0, and the words under it, each after its head."""
    dependents: list[list[int]] = [[] for _ in heads]
    for word, head in enumerate(heads[1:], 1):
        dependents[head].append(word)
    order = [0]
    for word in order:
        order += dependents[word]
    return order


def _lift_crossing_arcs(heads: list[int]) -> int:
    """Until every word between a head and its dependent is under that head. Returns how many."""
    lifted: set[int] = set()
    while True:
        under = [1 << word for word in range(len(heads))]  # as sets of bits
        for word in reversed(_top_down(heads)[1:]):
            under[heads[word]] |= under[word]
        crossing = [
            (abs(word - head), word)
            for word, head in enumerate(heads)
            if abs((1 << word) - (1 << head)) & ~under[head]
        ]
        if not crossing:
            return len(lifted)
        _, word = min(crossing)
        heads[word] = heads[heads[word]]
        lifted.add(word)


def _phrases(words: list[_Word], heads: list[int], labels: list[str]) -> Tree:
    """A word without dependents stays a word, unless it is the whole sentence."""
    parts: list[list[tuple[int, Tree | Leaf]]] = [[] for _ in heads]
    for number in reversed(_top_down(heads)[1:]):
        word, dependents = words[number - 1], parts[number]
        # Text is cut at spaces, so a form such as `10 000` is read as two words.
        own: list[tuple[int, Tree | Leaf]] = [
            (number, Leaf(escape(text), word.tag)) for text in word.form.split()
        ]
        if dependents or not heads[number]:
            own = [(number, Tree(labels[number - 1], _in_order(dependents + own)))]
        parts[heads[number]] += own
    first, *others = tops = _in_order(parts[0])
    return first if isinstance(first, Tree) and not others else Tree(ROOT, tops)


def _in_order(parts: list[tuple[int, Tree | Leaf]]) -> list[Tree | Leaf]:
    return [part for _, part in sorted(parts, key=lambda pair: pair[0])]
