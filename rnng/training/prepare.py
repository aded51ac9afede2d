"""From treebank files to everything that the first step needs, cached by content."""

import json
import zipfile
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from rnng.errors import InputError
from rnng.files import DATA, code_hash, joint_hash, read_files, replacing, sha256
from rnng.models.network.model import LEXICON_SIZE
from rnng.models.network.waves.corpus import Corpus
from rnng.text.spelling import Spelling
from rnng.text.vocabulary import Subwords, Vocabulary, Words, deserialize
from rnng.training.options import DataOptions, VocabularyOptions
from rnng.treebanks.files import read_treebank
from rnng.treebanks.transitions import Strategy
from rnng.treebanks.treebank import Treebank

_CACHED_RUNS = 8
_STREAK_BLOCK = 2000  # trees


@dataclass
class Prepared:
    train: Corpus
    dev: Corpus
    vocabulary: Vocabulary
    spelling: Spelling
    labels: list[str]
    lexicon: dict[str, int]
    limit: int
    notes: list[str]  # what was guessed or left out, for the log
    summary: str  # of the training trees, likewise
    fingerprint: str  # of the files and of how they were read


class Preparation:
    def __init__(self, data: DataOptions, options: VocabularyOptions, strategy: Strategy) -> None:
        self.data, self.options, self.strategy = data, options, strategy
        self.train = read_files(data.train or DATA / "sample" / "sample.trees")
        self.dev = read_files(data.dev) if data.dev else []
        # Stored checkpoints hold this hash, so what goes into it may grow only where it is set.
        reading = {"tags": data.tags, "cut_lemmas": bool(data.cut_lemmas)}
        reading |= {"skip_bad": data.skip_bad, "encoding": data.encoding}  # type: ignore[dict-item]
        settings = [reading, asdict(options), strategy.name, *filter(None, [data.label_parts])]
        contents = [joint_hash(self.train), joint_hash(self.dev)]
        self.fingerprint = sha256(json.dumps([settings, contents]).encode())

    def cached(self) -> Prepared:
        names = [str(file) for file in self.train + self.dev]
        identity = [self.fingerprint, self.data.cut_lemmas, code_hash(DATA.parent), names]
        key = sha256(json.dumps(identity).encode())
        path = user_cache_path("rnng") / f"{key[:32]}.npz"
        with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
            return _read(path)
        prepared = self.run()
        with suppress(OSError):  # a full or read-only home only costs time
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            _write(prepared, path)
            for old in sorted(path.parent.glob("*.npz"), key=_modified)[:-_CACHED_RUNS]:
                old.unlink()
        return prepared

    def run(self) -> Prepared:
        train = read_treebank(self.train, self.data, self.data.encoding)
        summary = train.summary()
        if self.dev:
            dev = read_treebank(self.dev, self.data, self.data.encoding)
        else:
            train, dev = _hold_out(train)
        counts = train.word_counts()
        vocabulary: Vocabulary
        if self.options.kind == "subword":
            vocabulary = Subwords.train(counts, self.options.size)
        else:
            vocabulary = Words.train(counts, self.options.min_count)
        labels = [] if self.strategy.name == "flat" else train.used_labels()
        blocks = np.split(train.symbols, train.starts[_STREAK_BLOCK:-1:_STREAK_BLOCK])
        limit = max(self.strategy.default_limit, *map(self.strategy.longest_streak, blocks))
        train_corpus, dev_corpus = (Corpus.of(bank, vocabulary, labels) for bank in (train, dev))
        frequent = (item for item in counts.most_common(LEXICON_SIZE) if vocabulary.knows(item[0]))
        notes = train.notes + dev.notes
        if n_skipped := len(dev) - len(dev_corpus.usable):
            unseen = ", ".join(label for label in dev.used_labels() if label not in labels)
            cause = f"labels that training never sees ({unseen})"
            if n_skipped == len(dev):
                raise InputError(f"Every dev tree has {cause}: give a matching data.dev.")
            notes.append(f"Skipped {n_skipped} dev trees with {cause}.")
        spelling = Spelling.of(counts)
        plain = (labels, dict(frequent), limit, notes, summary, self.fingerprint)
        return Prepared(train_corpus, dev_corpus, vocabulary, spelling, *plain)


def _modified(path: Path) -> float:
    return path.stat().st_mtime


def _hold_out(treebank: Treebank) -> tuple[Treebank, Treebank]:
    if len(treebank) < 2:
        raise InputError("One tree is too few to hold some out: give more, or give data.dev.")
    trees = np.arange(len(treebank))
    held = trees[:: max(20, -(-len(trees) // 2000))]
    train = treebank.part(np.setdiff1d(trees, held))
    train.notes = [*treebank.notes, f"No data.dev: {len(held)} training trees are held out."]
    return train, treebank.part(held)


def _write(prepared: Prepared, path: Path) -> None:
    ending, vocabulary = prepared.vocabulary.serialize()
    plain = [prepared.labels, prepared.lexicon, prepared.limit, prepared.notes]
    plain += [prepared.summary, prepared.fingerprint]
    header = json.dumps([ending, asdict(prepared.spelling), *plain]).encode()
    blobs = [np.frombuffer(data, np.uint8) for data in (header, vocabulary)]
    with replacing(path) as temporary:
        np.savez(temporary, *blobs, *prepared.train, *prepared.dev)


def _read(path: Path) -> Prepared:
    with np.load(path) as archive:
        header, vocabulary, *arrays = (archive[name] for name in archive.files)
    ending, spelling, *plain = json.loads(header.tobytes())
    train, dev = Corpus(*arrays[: len(arrays) // 2]), Corpus(*arrays[len(arrays) // 2 :])
    vocabulary = deserialize(ending, vocabulary.tobytes())
    return Prepared(train, dev, vocabulary, Spelling(**spelling), *plain)
