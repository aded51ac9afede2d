"""From files of bracketed trees to a treebank."""

import re

import numpy as np

from rnng.errors import InputError
from rnng.files import File, Files, read_files
from rnng.treebanks.brackets import Scan, scan
from rnng.treebanks.cleaning import Cleaner
from rnng.treebanks.conventions import Conventions, TreebankOptions
from rnng.treebanks.treebank import Treebank
from rnng.treebanks.trees import ROOT

TREE_ENDINGS = (".mrg", ".psd", ".trees", ".ptb", ".tbf", ".penn")
_TREE_START = re.compile(r"(\s*(#|%|;;|//|\*x\*).*\n)*\s*\(\s*[^\s()]*\s*\(\s*[^\s()]+\s")
_CONLL_ROW = re.compile(r"(?m)^1\t([^\t\n]*\t){6}")
_HEAD = 20_000  # characters that show what kind of file this is


def starts_with_tree(text: str) -> bool:
    return bool(_TREE_START.match(text[:_HEAD]))


def is_treebank(file: File, encoding: str | None) -> bool:
    if file.ending in (*TREE_ENDINGS, ".xlsx", ".json"):
        return file.ending in TREE_ENDINGS
    return starts_with_tree(file.text(encoding))


def read_treebank(
    source: Files, options: TreebankOptions | None = None, encoding: str | None = None
) -> Treebank:
    options, files = options or TreebankOptions(), read_files(source)
    leaves: dict[tuple[str, str], int] = {}
    labels = {ROOT: 0}
    groups, notes, with_lemmas = [], [], []
    for file in files:
        scanned = _scan(file, encoding)
        conventions = Conventions.of(file, scanned, options)
        cleaner = Cleaner(scanned, conventions, options.label_parts, leaves, labels)
        cleaned = cleaner.clean()
        if scanned.faults or cleaner.faults:
            n_kept = sum(int((symbols >= 0).sum()) for symbols, _ in cleaned)
            notes.append(_skip_faults(file, scanned, cleaner, n_kept, options.skip_bad))
        if cleaner.n_wordless:
            notes.append(f"{file}: skipped {cleaner.n_wordless} trees that hold only markup.")
        groups += cleaned
        with_lemmas += [file] * conventions.has_lemmas
    if not sum(len(lengths) for _, lengths in groups):
        raise InputError(
            f"{files[0]} holds no trees: give bracketed trees, as in (S (NP …) (VP …))."
        )
    if with_lemmas:
        notes.append(f"Left out the lemmas of {len(with_lemmas)} files, such as {with_lemmas[0]}.")
    symbols, lengths = (np.concatenate(column) for column in zip(*groups, strict=True))
    starts = np.concatenate([[0], np.cumsum(lengths)])
    return Treebank(symbols, starts, list(leaves), list(labels), notes)


def _scan(file: File, encoding: str | None) -> Scan:
    text = file.text(encoding)
    head = text[:_HEAD]
    if _CONLL_ROW.search(head):
        raise InputError(f"{file} holds dependencies in CoNLL form: give bracketed trees.")
    lines = [line for line in head.split("\n") if line.strip()]
    is_prose = sum(line.lstrip()[0] in "()#%;/*" for line in lines) < len(lines) / 2
    if is_prose and not re.search(r"\([^\s()]*\s*\(", head):
        raise InputError(
            f"{file} is plain text, and holds no trees: give bracketed trees, as in "
            "(S (NP …) (VP …)). task=parse makes them from sentences."
        )
    return scan(text)


def _skip_faults(file: File, scanned: Scan, cleaner: Cleaner, n_kept: int, allowed: bool) -> str:
    """The note for the log, or an error where skipping is not asked for or is not safe."""
    faults = sorted(scanned.faults + cleaner.faults)
    first = "line {}: {}".format(*faults[0])
    # The words of unbalanced trees were never cleaned, so their lemmas still count.
    n_lost = scanned.n_lost / (1 + cleaner.conventions.lemma_fields) + cleaner.n_lost
    if n_lost > n_kept or not n_kept:
        raise InputError(
            f"{file}, {first}. Most of the file's words are in such trees, so its format is "
            "wrong, and data.skip_bad cannot help."
        )
    if not scanned.recoverable and any("')'" in reason for _, reason in scanned.faults):
        raise InputError(
            f"{file}, {first}. Mend it: nothing in this file shows where the next tree starts, "
            "so data.skip_bad cannot help."
        )
    if not allowed:
        raise InputError(f"{file}, {first}. Mend it, or give data.skip_bad=true.")
    return f"{file}: skipped {len(faults)} bad trees; the first at {first}."
