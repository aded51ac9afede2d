"""Running text as a treebank without structure, for the models that need none."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, pairwise

from rnng.errors import MAX_SENTENCE_TOKENS, MAX_TOKEN_CHARACTERS, InputError
from rnng.files import File
from rnng.text.spelling import Spelling
from rnng.text.tokenizer import Tokenizer
from rnng.treebanks.treebank import Treebank, TreebankBuilder

_SAMPLE = 2_000_000  # characters of each file that show its conventions
_TABLES = (".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".docx", ".rtf", ".html", ".xml")


def tokenizer_for(files: list[File], encoding: str | None) -> Tokenizer:
    """One that cuts off punctuation, and otherwise leaves words as these files have them."""
    counts = Counter(word for file in files for word in file.text(encoding)[:_SAMPLE].split())
    # A word with its punctuation attached must not pass for an entry, or for an abbreviation.
    lexicon = {word: count for word, count in counts.most_common() if word.isalnum()}
    spelling = replace(Spelling.of(counts), split_hyphens=False, unspaced=False)
    return Tokenizer(spelling, lexicon, lambda token: True)


def read_sentences(files: list[File], encoding: str | None, tokenizer: Tokenizer) -> Treebank:
    builder, n_lines = TreebankBuilder(), 0
    for file in files:
        if file.ending in _TABLES:
            raise InputError(f"{file} is not plain text: save its sentences alone, in a .txt file.")
        for number, line in _lines(file.text(encoding)):
            n_lines += 1
            for sentence in filter(None, tokenizer(line)):
                words = [token.text for token in sentence]
                if len(words) > MAX_SENTENCE_TOKENS or max(map(len, words)) > MAX_TOKEN_CHARACTERS:
                    raise InputError(
                        f"{file}, line {number}: a sentence has over {MAX_SENTENCE_TOKENS} tokens, "
                        f"or a word over {MAX_TOKEN_CHARACTERS} characters. Split it."
                    )
                builder.add_flat(words)
    treebank = builder.treebank([])
    if not len(treebank):
        raise InputError(f"{files[0]} holds no text.")
    treebank.notes.append(f"Cut {n_lines:,} lines or paragraphs into {len(treebank):,} sentences.")
    return treebank


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """With their numbers. In text that was wrapped at a margin, a paragraph is one line."""
    lines = text.split("\n")
    is_wrapped = _is_wrapped(lines[:2000])
    for has_text, run in groupby(enumerate(lines, 1), lambda pair: bool(pair[1].strip())):
        numbered = list(run) if has_text else []
        if numbered and is_wrapped:
            yield numbered[0][0], " ".join(line for _, line in numbered)
        else:
            yield from numbered


def _is_wrapped(lines: list[str]) -> bool:
    """Whether most lines that another follows end without a stop, and fill the same width."""
    inner = [line.rstrip() for line, after in pairwise(lines) if line.strip() and after.strip()]
    width = sorted(map(len, inner))[len(inner) * 9 // 10] if len(inner) > 2 else 0
    broken = [line for line in inner if 0.8 * width < len(line) and line[-1] not in ".?!"]
    has_stops = sum(line.count(". ") for line in inner) > len(inner) / 10
    return width >= 40 and has_stops and len(broken) > 0.6 * len(inner)
