"""What any kind of model is trained on: the trees, and the vocabulary that spells their words."""

import json
import logging
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rnng.errors import InputError
from rnng.files import DATA, File, PathLike, joint_hash, read_files, sha256
from rnng.models import loading
from rnng.models.spelled import LEXICON_SIZE, VocabularyModel
from rnng.text.spelling import Spelling
from rnng.text.tokenizer import Tokenizer
from rnng.text.vocabulary import Subwords, Vocabulary, Words
from rnng.training import defaults
from rnng.training.options import DataOptions, VocabularyOptions
from rnng.treebanks.conventions import TreebankOptions
from rnng.treebanks.files import is_plain_text, read_treebank, without_copies_as_text
from rnng.treebanks.plain_text import read_sentences, tokenizer_for
from rnng.treebanks.treebank import Treebank

log = logging.getLogger(__name__)


class Language(NamedTuple):
    vocabulary: Vocabulary
    spelling: Spelling
    lexicon: dict[str, float]


class Material(NamedTuple):
    train: Treebank
    dev: Treebank | None
    language: Language
    options: VocabularyOptions  # with what was derived filled in
    summary: str  # of the training data, for the log
    notes: list[str]  # what was guessed or left out, likewise


def report(summary: str, notes: list[str]) -> None:
    log.info("%s", summary)
    for note in notes:
        log.warning("%s", note)


def lender(name: PathLike, option: str) -> VocabularyModel:
    if str(name).startswith(loading.HUGGING_FACE) or not isinstance(
        model := loading.load(name), VocabularyModel
    ):
        raise InputError(f"{option}={name}: give a bundled model, or one that was trained here.")
    return model


@dataclass
class Sources:
    """The files of a run, each read once, and how to make material of them."""

    data: DataOptions
    options: VocabularyOptions
    needs_trees: bool
    begun_with: Vocabulary | None = None  # that of a run which is being resumed
    lender: VocabularyModel | None = None  # the model that `vocabulary.like` names

    def __post_init__(self) -> None:
        self.train = read_files(self.data.train or DATA / "sample" / "sample.trees")
        self.dev = read_files(self.data.dev) if self.data.dev else []
        if self.options.like and not self.lender:
            self.lender = lender(self.options.like, "vocabulary.like")

    def fingerprint(self, options: VocabularyOptions, strategy: str) -> str:
        """Stored checkpoints hold this hash, so what goes into it may grow only where it is set."""
        data = self.data
        reading = {"tags": data.tags, "cut_lemmas": bool(data.cut_lemmas)}
        reading |= {"skip_bad": data.skip_bad, "encoding": data.encoding}  # type: ignore[dict-item]
        later = [data.label_parts, data.phrase_labels if data.phrase_labels != "tag" else None]
        settings = [reading, options.recorded(), strategy, *filter(None, later)]
        contents = [joint_hash(self.train), joint_hash(self.dev)]
        return sha256(json.dumps([settings, contents]).encode())

    def read(self, hold_out: bool) -> Material:
        """With `hold_out`, some training trees stand in for a missing dev set."""
        train, spelling = self._read(self.train)
        summary, dev = train.summary(), self._read(self.dev)[0] if self.dev else None
        if hold_out and dev is None:
            train, dev = _hold_out(train)
        counts = train.word_counts()
        options = defaults.for_vocabulary(self.options, counts)
        vocabulary = self.begun_with or self._vocabulary(options, counts)
        spelling = spelling or replace(Spelling.of(counts), contractions=train.contractions)
        if self.lender:
            counts |= Counter(self.lender.lexicon)
        frequent = (item for item in counts.most_common(LEXICON_SIZE) if vocabulary.knows(item[0]))
        language = Language(vocabulary, spelling, dict(frequent))
        notes = train.notes + (dev.notes if dev else [])
        return Material(train, dev, language, options, summary, notes)

    def _read(self, files: list[File]) -> tuple[Treebank, Spelling | None]:
        """The trees, and their spelling where it is not to be read off them."""
        lender, encoding = self.lender, self.data.encoding
        own = [] if self.needs_trees else without_copies_as_text(files, [])
        plain = [file for file in own if is_plain_text(file, encoding)]
        if plain and len(plain) < len(own):
            raise InputError(f"{plain[0]} is plain text, and the other files hold trees: give one.")
        if plain:
            for name in self.data.given() & vars(TreebankOptions()).keys():
                raise InputError(f"data.{name} is for trees, and {plain[0]} is plain text.")
            return read_sentences(files, encoding, self._tokenizer), self._tokenizer.spelling
        treebank = read_treebank(files, self.data, encoding)
        if lender:
            contractions = lender.spelling.contractions | treebank.contractions
            spelling = replace(lender.spelling, contractions=contractions)
            return treebank.respelled(lender.knows, lender.tokenizer.respell), spelling
        return treebank, None

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        if self.lender:
            return self.lender.tokenizer
        if is_plain_text(self.train[0], self.data.encoding):
            return tokenizer_for(self.train, self.data.encoding)
        raise InputError("data.dev is plain text, and data.train holds trees: give trees for both.")

    def _vocabulary(self, options: VocabularyOptions, counts: Counter[str]) -> Vocabulary:
        if self.lender:
            return self.lender.vocabulary.completed(counts)
        if options.kind == "word":
            return Words.train(counts, options.min_count)
        assert options.size
        return Subwords.train(counts, options.size)


def _hold_out(treebank: Treebank) -> tuple[Treebank, Treebank]:
    if len(treebank) < 2:
        raise InputError("One tree is too few to hold some out: give more, or give data.dev.")
    trees = np.arange(len(treebank))
    held = trees[:: max(20, -(-len(trees) // 2000))]
    train = treebank.part(np.setdiff1d(trees, held))
    train.notes = [*treebank.notes, f"No data.dev: {len(held)} training sentences are held out."]
    return train, treebank.part(held)
