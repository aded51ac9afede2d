"""How one treebank file writes its words: with tags or without, and where its lemmas are."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np

from decoding.options import Options
from rnng.errors import InputError, require_whole
from rnng.files import File
from rnng.treebanks.brackets import Scan
from rnng.treebanks.trees import FIRST_LABEL, Brackets

# Brackets that describe the word beside them, as in (noun owls (lemma owl)).
ANNOTATIONS = {"lemma", "LEMMA", "exp_seg", "exp_abbrev", "gloss", "morph", "feats"}
METADATA = {"META", "METADATA"}
_SAMPLE = 2000  # trees that show a file's conventions
_EMPTY_ELEMENT = re.compile(r"\*[^*]+\*([-=]\w+)*|[*0]([-=]\d+)*")
_LITERAL_TAG = re.compile(r"(NUM|CD|SYM|NFP|PU|LS)\b")  # under these, `0` and `*` are words


@dataclass(frozen=True)
class TreebankOptions(Options):
    """How to read trees."""

    tags: bool | None = None  # whether words have part-of-speech tags; None: as the file shows
    cut_lemmas: bool | None = None  # read `word-lemma` as `word`; None: as the file shows
    label_parts: int | None = None  # of a label such as `grup.nom.ms`; None: all
    phrase_labels: Literal["tag", "relation"] = "tag"  # of the head, for dependency trees
    skip_bad: bool = False

    def check(self) -> None:
        if self.label_parts is not None:
            require_whole("data.label_parts", self.label_parts)


@dataclass
class Conventions:
    tagged: bool
    lemma_fields: bool  # (noun owls owl)
    lemma_brackets: bool  # (noun owls (lemma owl))
    lemma_hyphens: bool  # (noun owls-owl)
    historical: bool  # as in the Penn historical corpora, whose empty elements have no -NONE-

    @classmethod
    def of(cls, file: File, scanned: Scan, options: TreebankOptions) -> "Conventions":
        names = scanned.labels
        historical = "-NONE-" not in names and (
            file.ending == ".psd"
            or any(word.startswith(("*T*", "*pro*")) for word in scanned.words)
            or ("ID" in names and "" in names)
        )
        sample = _Sample(scanned)
        if sample.share_matching(r"\d+=.") > 0.9:
            raise InputError(
                f"{file} numbers its words, as in {sample.words[0]!r}, like a discontinuous "
                "treebank. An RNNG needs unbroken phrases: convert the trees first."
            )
        fields = options.tags is not False and any(sample.has_tags_over(n, 0.9) for n in (2, 3))
        brackets = bool(ANNOTATIONS & set(names))
        tagged = fields or brackets or sample.has_tags_over(1, 0.8, whatever_labels=historical)
        hyphens = options.cut_lemmas
        if hyphens is None:
            hyphens = len(sample.words) >= 4 and sample.share_matching(r".+-.|[*0]") > 0.9
        return cls(
            tagged if options.tags is None else options.tags, fields, brackets, hyphens, historical
        )

    @property
    def has_lemmas(self) -> bool:
        return self.lemma_fields or self.lemma_brackets or self.lemma_hyphens

    def is_markup(self, word: str, tag: str) -> bool:
        if tag == "-NONE-" or word.isspace() or word == "*0*":
            return True
        if tag == "CODE":
            return self.historical or word[0] + word[-1] in ("<>", "{}")
        return self.historical and (
            tag == "ID" or bool(_EMPTY_ELEMENT.fullmatch(word) and not _LITERAL_TAG.match(tag))
        )

    @staticmethod
    def without_lemma(word: str) -> str:
        # The middle hyphen is the cut, since a hyphenated word has a hyphenated lemma.
        hyphens = [i for i in range(1, len(word) - 1) if word[i] == "-"]
        return word[: hyphens[len(hyphens) // 2]] if hyphens else word


class _Sample:
    """The words of a file's first trees, each with the bracket that holds it."""

    def __init__(self, scanned: Scan) -> None:
        symbols = scanned.symbols[: scanned.starts[: _SAMPLE + 1][-1]]
        brackets = Brackets(symbols)
        is_word = symbols[brackets.children] >= 0
        holder = np.repeat(np.arange(len(brackets.opens)), brackets.counts)[is_word]
        labels = np.array(scanned.labels, object)[FIRST_LABEL - symbols[brackets.opens[holder]]]
        is_text = ~np.isin(labels, ["ID", "CODE"])
        n_words = np.bincount(holder, minlength=len(brackets.opens))
        self.labels = labels[is_text]
        # The number of words in each word's bracket, or 0 if that holds phrases too.
        self.company = np.where(n_words == brackets.counts, n_words, 0)[holder][is_text]
        self.words = [scanned.words[i] for i in symbols[brackets.children[is_word]][is_text]]

    def share_matching(self, pattern: str) -> float:
        return sum(map(bool, map(re.compile(pattern).match, self.words))) / max(1, len(self.words))

    def has_tags_over(self, n_words: int, share: float, whatever_labels: bool = False) -> bool:
        """Whether this share of the words stand so many to a bracket that is not a phrase."""
        fits = self.company == n_words
        if not len(fits) or fits.mean() < share:
            return False
        if n_words > 1 and fits.sum() < 2 * n_words:
            return False
        phrases = {"NP", "VP"} & set(self.labels[fits])
        return whatever_labels or len(phrases) < 2
