"""From files of bracketed or dependency trees to a treebank."""

import re

from rnng.errors import InputError
from rnng.files import File, Files, read_files
from rnng.treebanks.brackets import Scan, scan
from rnng.treebanks.cleaning import Cleaner
from rnng.treebanks.conventions import Conventions, TreebankOptions
from rnng.treebanks.dependencies import Dependencies, holds_dependencies
from rnng.treebanks.treebank import Treebank, TreebankBuilder

TREE_ENDINGS = (".mrg", ".psd", ".trees", ".ptb", ".tbf", ".penn", ".conllu")
_TREE_START = re.compile(r"(\s*(#|%|;;|//|\*x\*).*\n)*\s*\(\s*[^\s()]*\s*\(\s*[^\s()]+\s")
_FIRST_WORD = re.compile(r'(\s*#.*\n)*\s*"?1\b')
_FORMS = "give bracketed trees, as in (S (NP …) (VP …)), or CoNLL-U."
_HEAD = 20_000  # characters that show what kind of file this is


def starts_with_tree(text: str) -> bool:
    return bool(_TREE_START.match(text[:_HEAD]))


def is_treebank(file: File, encoding: str | None) -> bool:
    if file.ending in (*TREE_ENDINGS, ".xlsx", ".json"):
        return file.ending in TREE_ENDINGS
    head = file.text(encoding)[:_HEAD]
    # A wide table has rows like CoNLL-U's, but under a header.
    starts_with_word = bool(_FIRST_WORD.match(head))
    return starts_with_tree(head) or (starts_with_word and holds_dependencies(head))


def is_plain_text(file: File, encoding: str | None) -> bool:
    return _is_prose(file.text(encoding)[:_HEAD])


def _is_prose(head: str) -> bool:
    lines = [line for line in head.split("\n") if line.strip()]
    n_bracketed = sum(line.lstrip()[0] in "()#%;/*" for line in lines)
    # Prose may have a bracket inside another, but a tree has one for every few words.
    nests = len(re.findall(r"\([^\s()]*\s*\(", head)) > len(head.split()) / 100
    return n_bracketed < len(lines) / 2 and not (nests or holds_dependencies(head))


def read_treebank(
    source: Files, options: TreebankOptions | None = None, encoding: str | None = None
) -> Treebank:
    options, files = options or TreebankOptions(), read_files(source)
    builder, dependencies = TreebankBuilder(), Dependencies(options)
    notes: list[str] = []
    with_lemmas, has_brackets = [], False
    for file in without_copies_as_text(files, notes):
        text = file.text(encoding)
        if holds_dependencies(text[:_HEAD]):
            for tree in dependencies.trees(file, text):
                builder.add(tree)
        else:
            has_brackets = True
            with_lemmas += [file] * _add_bracketed(file, text, options, builder, notes).has_lemmas
    if not len(builder):
        raise InputError(f"{files[0]} holds no trees: {_FORMS}")
    unused = set() if dependencies.n_arcs else {"phrase_labels"}
    if not has_brackets:
        unused |= {"tags", "cut_lemmas", *["label_parts"] * (options.phrase_labels == "tag")}
    for name in options.given() & unused:
        raise InputError(f"data.{name} has no effect on trees of this form: leave it out.")
    if with_lemmas:
        notes.append(f"Left out the lemmas of {len(with_lemmas)} files, such as {with_lemmas[0]}.")
    treebank = builder.treebank(notes + dependencies.notes())
    if dependencies.contracted:
        treebank.contractions = dependencies.contractions(treebank.word_counts())
    return treebank


def without_copies_as_text(files: list[File], notes: list[str]) -> list[File]:
    """Universal Dependencies ships each NAME.conllu with its raw text, NAME.txt."""
    texts = {file.path.with_suffix(".txt") for file in files if file.path.suffix == ".conllu"}
    notes += [
        f"Left out {file}, the text of a CoNLL-U file." for file in files if file.path in texts
    ]
    return [file for file in files if file.path not in texts]


def _add_bracketed(
    file: File, text: str, options: TreebankOptions, builder: TreebankBuilder, notes: list[str]
) -> Conventions:
    if _is_prose(text[:_HEAD]):
        raise InputError(
            f"{file} is plain text, and holds no trees: {_FORMS} task=parse makes them from "
            "sentences, and model=ngram and model.strategy=flat need none."
        )
    scanned = scan(text)
    conventions = Conventions.of(file, scanned, options)
    cleaner = Cleaner(scanned, conventions, options.label_parts, builder.leaves, builder.labels)
    cleaned = cleaner.clean()
    if scanned.faults or cleaner.faults:
        n_kept = sum(int((symbols >= 0).sum()) for symbols, _ in cleaned)
        notes.append(_skip_faults(file, scanned, cleaner, n_kept, options.skip_bad))
    if cleaner.n_wordless:
        notes.append(f"{file}: skipped {cleaner.n_wordless} trees that hold only markup.")
    for symbols, lengths in cleaned:
        builder.add_numbered(symbols, lengths)
    return conventions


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
