"""From a run's files to everything that a network's first step needs, cached by content."""

import json
import zipfile
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from rnng.errors import InputError
from rnng.files import DATA, code_hash, replacing, sha256
from rnng.models.network.model import RNNG
from rnng.models.network.waves.corpus import Corpus
from rnng.text.spelling import Spelling
from rnng.text.vocabulary import deserialize
from rnng.training.material import Language, Sources
from rnng.training.options import VocabularyOptions
from rnng.treebanks.transitions import Strategy

_CACHED_RUNS = 8
_STREAK_BLOCK = 2000  # trees


@dataclass
class Prepared:
    train: Corpus
    dev: Corpus
    language: Language
    options: VocabularyOptions  # with what was derived filled in
    labels: list[str]
    limit: int
    notes: list[str]  # what was guessed or left out, for the log
    summary: str  # of the training trees, likewise
    fingerprint: str  # of the files and of how they were read


@dataclass
class Preparation:
    sources: Sources
    strategy: Strategy
    adapted: RNNG | None  # a model whose labels all stay

    def cached(self) -> Prepared:
        sources = self.sources
        identity = [
            sources.fingerprint(sources.options, self.strategy.name),
            sources.data.cut_lemmas,
            code_hash(DATA.parent),
            [str(file) for file in sources.train + sources.dev],
            [model and model.sha256 for model in (sources.lender, self.adapted)],
            sources.begun_with and sha256(sources.begun_with.serialize()[1]),
        ]
        path = user_cache_path("rnng") / f"{sha256(json.dumps(identity).encode())[:32]}.npz"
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
        train, dev, language, options, summary, notes = self.sources.read(hold_out=True)
        assert dev
        strategy, adapted = self.strategy, self.adapted
        labels = sorted({*train.used_labels(), *(adapted.labels if adapted else ())})
        labels = [] if strategy.name == "flat" else labels
        blocks = np.split(train.symbols, train.starts[_STREAK_BLOCK:-1:_STREAK_BLOCK])
        limit = max(strategy.default_limit, *map(strategy.longest_streak, blocks))
        if adapted and adapted.strategy.name == strategy.name:
            limit = max(limit, adapted.limit)
        corpora = [Corpus.of(bank, language.vocabulary, labels) for bank in (train, dev)]
        if n_skipped := len(dev) - len(corpora[1].usable):
            unseen = ", ".join(label for label in dev.used_labels() if label not in labels)
            cause = f"labels that training never sees ({unseen})"
            if n_skipped == len(dev):
                raise InputError(f"Every dev tree has {cause}: give a matching data.dev.")
            notes.append(f"Skipped {n_skipped} dev trees with {cause}.")
        plain = (labels, limit, notes, summary, self.sources.fingerprint(options, strategy.name))
        return Prepared(corpora[0], corpora[1], language, options, *plain)


def _modified(path: Path) -> float:
    return path.stat().st_mtime


def _write(prepared: Prepared, path: Path) -> None:
    vocabulary, spelling, lexicon = prepared.language
    ending, entries = vocabulary.serialize()
    plain = [
        prepared.labels,
        prepared.limit,
        prepared.notes,
        prepared.summary,
        prepared.fingerprint,
    ]
    header = json.dumps([ending, asdict(spelling), lexicon, prepared.options.recorded(), *plain])
    blobs = [np.frombuffer(data, np.uint8) for data in (header.encode(), entries)]
    with replacing(path) as temporary:
        np.savez(temporary, *blobs, *prepared.train, *prepared.dev)


def _read(path: Path) -> Prepared:
    with np.load(path) as archive:
        header, entries, *arrays = (archive[name] for name in archive.files)
    ending, spelling, lexicon, options, *plain = json.loads(header.tobytes())
    train, dev = Corpus(*arrays[: len(arrays) // 2]), Corpus(*arrays[len(arrays) // 2 :])
    language = Language(deserialize(ending, entries.tobytes()), Spelling(**spelling), lexicon)
    return Prepared(train, dev, language, VocabularyOptions(**options), *plain)
