"""Readings: tree patterns, and how much of a reader's memory has each.

A pattern may hold `{name}`, which stands for any token of the words in that column or region.
It is compiled once, with a mark in that place, and the tokens answer to the mark. So a user's
words never enter a pattern, and cannot be read as its syntax.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, reduce
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from decoding.decoder import Decoded
from decoding.protocol import Analysis, Measure
from rnng.errors import InputError
from rnng.models.trees import TreeModel
from rnng.scoring.reader import Reader
from rnng.scoring.tokens import Tokens
from rnng.stimuli.sentences import Stimulus, occurrences
from rnng.stimuli.table import column_key
from rnng.text.tokenizer import words_of
from rnng.treebanks.trees import Leaf, Tree

OF_SUITE = "suite"  # in place of patterns: those that each suite defines
_LITERAL = r'"(?:[^"\\]|\\.)*"|/(?:[^/\\]|\\.)*/'  # a quoted name or a regular expression
_NEXT_READING = re.compile(rf"{_LITERAL}|(;)\s*(?=\w+\s*:|$)")
_REFERENCE = re.compile(rf"{_LITERAL}|\{{([^{{}}]+)\}}")
_MARK = "\ue000"  # of a private script, so that no label or word starts with it


class Pattern(NamedTuple):
    name: str
    matches: Callable[[Any], bool]  # of a node
    references: list[str]
    names: list[str]  # the labels, words and expressions that it asks for
    head: str | None  # the label or word that it starts with, which any matching node has


class _Word(str):
    """A token that is also equal to the marks of the columns that hold it."""

    marks: frozenset[str] = frozenset()

    def __eq__(self, other: object) -> bool:
        return other in self.marks or str.__eq__(self, other) is True

    __hash__ = str.__hash__


@cache
def _patterns(text: str) -> list[Pattern]:
    cuts = [found.start(1) for found in _NEXT_READING.finditer(text) if found[1]]
    parts = [text[a + 1 : b] for a, b in zip([-1, *cuts], [*cuts, len(text)], strict=True)]
    patterns = [_compiled(part) for part in parts if part.strip()]
    if len({pattern.name for pattern in patterns}) < max(1, len(patterns)):
        raise InputError(f"readings={text}: give each reading its own name.")
    return patterns


def _compiled(text: str) -> Pattern:
    from nltk import tgrep  # NLTK is slow to import
    from pyparsing import ParseBaseException

    if not (named := re.fullmatch(r"\s*(\w+)\s*:(.+)", text, re.DOTALL)):
        raise InputError(f"The reading {text!r} has no name: write it as in adjective: A < old.")
    name, written = named[1], named[2].strip()
    references = [column_key(found[1]) for found in _REFERENCE.finditer(written) if found[1]]
    marks = iter(range(len(references)))
    source = _REFERENCE.sub(lambda m: f'"{_MARK}{next(marks)}"' if m[1] else m[0], written)
    try:
        parser = tgrep._build_tgrep_parser(True)
        matches = parser.parse_string(source, parse_all=True)[0]
        symbols = tgrep.tgrep_tokenize(source)
    except (ParseBaseException, tgrep.TgrepException, re.error, AssertionError) as error:
        raise InputError(
            f"Cannot read the pattern {written!r} ({str(error)[:100]}): write it in tgrep's "
            "syntax, as in VP < (NP << dog)."
        ) from None
    if any(after == "=" and before[0] != "@" for before, after in pairwise(symbols)):
        raise InputError(  # NLTK would fail on it only once there is a tree to match
            f"In the pattern {written!r}, only a macro can be given a name: write it as in "
            "@ Subject NP; S < @Subject=s."
        )
    # Operators, brackets, macros and back references are not names.
    is_name = re.compile(r'["/]|[^$%,.<>!&|\[\]()=@;:\'*]').match
    after = zip(symbols, ["", *symbols], strict=False)
    names = [s for s, before in after if is_name(s) and _MARK not in s and before not in ("=", "@")]
    names = [n for n in names if n != "__" and n[:2] not in ("i@", "N(")]
    has_head = symbols[0] in names and symbols[0].isalnum() and "|" not in symbols[1:2]
    head = symbols[0] if has_head and ";" not in symbols else None
    return Pattern(name, matches, references, names, head)


def references(text: str | None) -> list[str]:
    """The columns and regions that these patterns refer to."""
    patterns = _patterns(text) if text and text != OF_SUITE else []
    return [key for pattern in patterns for key in pattern.references]


class Readings:
    """Making this checks the patterns against the model and the stimuli."""

    def __init__(
        self, text: str, reader: Reader, tokens: Tokens, whole: Tokens | None = None
    ) -> None:
        """`whole` is the input of which the tokens are a shard."""
        self.model = TreeModel.required(reader.model, "readings=")
        self.tokens, self.noisy = tokens, reader.options.noise is not None
        rows = tokens.stimuli.rows
        texts = [row.readings if text == OF_SUITE else text for row in rows]
        if not any(texts):
            raise InputError("readings=suite needs suites that define readings: give patterns.")
        self.patterns = [_patterns(each) if each else [] for each in texts]  # for each row
        distinct = [pattern for each in dict.fromkeys(texts) if each for pattern in _patterns(each)]
        words = {*(whole or tokens).texts, *(self.model.lexicon if self.noisy else ())}
        for pattern in distinct:
            _require_known(pattern, self.model.labels, words)
        self.names = list(dict.fromkeys(pattern.name for pattern in distinct))
        self.measures = [
            Measure(f"{kind}_{n}", "last") for n in self.names for kind in ("p", "holds")
        ]
        # For each row, the words that each reference stands for.
        self.referred = [
            {key: _words_of(key, row, typed) for pattern in patterns for key in pattern.references}
            for row, patterns, typed in zip(rows, self.patterns, tokens.typed, strict=True)
        ]

    @classmethod
    def of(cls, text: str | None, reader: Reader, tokens: Tokens) -> "Readings | None":
        return cls(text, reader, tokens) if text else None

    def measure(self, decoded: Decoded) -> dict[Measure, np.ndarray]:
        """NaN for tokens whose analyses were not recorded, and where a column is empty."""
        shares = {name: np.full_like(decoded.logp, np.nan) for name in self.names}
        runs_of = defaultdict(list)
        for (token, run), analyses in decoded.analyses.items():
            runs_of[token].append((run, analyses))
        for token, runs in runs_of.items():
            row = self.tokens.row[token]
            patterns = [
                p for p in self.patterns[row] if all(map(self.referred[row].get, p.references))
            ]
            has = cache(self._matcher(token, patterns))  # runs share most of their analyses
            for run, analyses in runs:
                totals = sum(
                    (a.weight * has(a.actions, a.pieces) for a in analyses), np.zeros(len(patterns))
                )
                for pattern, total in zip(patterns, totals.tolist(), strict=True):
                    shares[pattern.name][token, run] = min(total, 1.0)
        values = (each for name in self.names for each in (shares[name], np.sign(shares[name])))
        return dict(zip(self.measures, values, strict=True))

    def _matcher(self, token: int, patterns: list[Pattern]) -> Callable[..., np.ndarray]:
        """From an analysis after this token to whether it has each pattern."""
        tokens = self.tokens
        first = token + 1 - tokens.n_read[token]
        texts = tokens.sentences[tokens.sentence[token]]
        referred, words = (
            self.referred[tokens.row[token]],
            tokens.word[first : first + len(texts)].tolist(),
        )
        places = {}  # of each reference's tokens, without the punctuation beside its words
        for key, wanted in referred.items():
            found = [i for i, word in enumerate(words) if word in wanted]
            places[key] = [i for i in found if any(map(str.isalnum, texts[i]))] or found

        def has(actions: tuple[int, ...], pieces: tuple[int, ...]) -> np.ndarray:
            analysis = Analysis(1.0, actions, pieces)
            read = self.model.words(analysis) if self.noisy else texts[: tokens.n_read[token]]
            leaves = list(map(_Word, read))
            nodes, answers = _nodes(self.model.forest(analysis, leaves)[0]), []
            for pattern in patterns:
                marked = [self._holders(leaves, texts, places[key]) for key in pattern.references]
                for n, holders in enumerate(marked):
                    for leaf in holders:
                        leaf.marks |= {f"{_MARK}{n}"}
                tried = nodes.get(pattern.head, ()) if pattern.head else chain(*nodes.values())
                answers.append(any(map(pattern.matches, tried)))
                for leaf in chain(*marked):
                    leaf.marks = frozenset()
            return np.array(answers)

        return has

    def _holders(self, leaves: list[_Word], texts: list[str], places: list[int]) -> list[_Word]:
        if self.noisy:  # a noisy reader's words need not stand where the stimulus has them
            return [leaf for leaf in leaves if str(leaf) in {texts[i] for i in places}]
        return [leaves[i] for i in places if i < len(leaves)]


@cache
def _node_type() -> type:
    from nltk.tree import ParentedTree

    class Node(ParentedTree):
        def __init__(self, label: str, parent: "Node | None") -> None:
            """Without NLTK's checks, which would take most of the time."""
            self._label, self._parent = label, parent

        def __getitem__(self, index: Any) -> Any:
            """tgrep finds each descendant by its path, which NLTK follows far more slowly."""
            path = index if isinstance(index, tuple | list) else [index]
            return reduce(list.__getitem__, path, self)

        def __bool__(self) -> bool:
            """A word has no children, and tgrep would take such a sister for none at all."""
            return True

    return Node


def _nodes(forest: Sequence[Tree | Leaf]) -> dict[str, list[Any]]:
    """By label, as NLTK's trees. Words are nodes too, so that they have parents and sisters."""
    new_node, nodes = _node_type(), defaultdict(list)
    pending = [(new_node("", None), forest)]
    for parent, children in pending:
        for child in children:
            label = child.word if isinstance(child, Leaf) else child.label
            nodes[str(label)].append(node := new_node(label, parent))
            list.append(parent, node)
            if isinstance(child, Tree):
                pending.append((node, child.children))
    return nodes


def _require_known(pattern: Pattern, labels: list[str], words: set[str]) -> None:
    """A misspelt label would otherwise give a reading that nobody ever holds."""
    for name in pattern.names:
        if name[0] == "/":
            is_known = any(map(re.compile(name[1:-1]).search, [*labels, *words]))
        else:
            plain = re.sub(r"\\(.)", r"\1", name[1:-1]) if name[0] == '"' else name
            is_known = plain in labels or plain in words
        if not is_known:
            raise InputError(
                f"The reading {pattern.name} asks for {name}, which is neither a token of the "
                f"input nor a label of the model ({', '.join(labels[:40])}): check its spelling."
            )


def _words_of(key: str, row: Stimulus, typed: list[str]) -> set[int]:
    """The indices of the words that a region or a column holds, or of the critical ones."""
    if key == "critical" and row.critical is not None:
        return row.critical
    regions = row.regions or []
    if any(column_key(region.name) == key for region in regions):
        names = [region.name for region in regions for _ in words_of(region.text)]
        return {i for i, name in enumerate(names) if column_key(name) == key}
    cells = {column_key(name): value for name, value in row.columns.items()}
    if key not in cells:
        known = ", ".join([*cells, *(column_key(region.name) for region in regions)]) or "none"
        raise InputError(f"A reading refers to {{{key}}}, but the columns and regions are {known}.")
    text = cells[key].strip() if isinstance(cells[key], str) else ""
    found = occurrences(typed, text) if text else []
    if text and not found:
        raise InputError(f"{row.origin}: the sentence does not hold {text!r}, which {key} names.")
    return {i for span in found for i in span}
