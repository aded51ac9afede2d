"""Stimuli: sentences with the user's own columns, their regions and their critical words."""

import re
import string
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from rnng.errors import InputError
from rnng.files import File, composed
from rnng.options import Names
from rnng.stimuli.suites import Region, Suite
from rnng.stimuli.table_files import FileOptions
from rnng.text.tokenizer import words_of

_PUNCTUATION = string.punctuation + "“”‘’„«»¿¡…"


@dataclass(frozen=True)
class Layout(FileOptions):
    """Where a table keeps its sentences and marks."""

    column: Names = None  # `sentence`; several make a version of the row each
    regions: Names = None  # columns whose texts make up the sentence
    region: str | int | None = None  # the critical region, by number or name
    critical: Names = None  # for each sentence column, the critical word's position or text
    count_from: int | None = None  # the position of a sentence's first word
    cycle: Names = None  # the conditions of a text file's lines, which repeat for each item

    def check(self) -> None:
        if self.count_from not in (None, 0, 1):
            raise InputError(f"count_from={self.count_from}: give 0 or 1.")


@dataclass
class Stimulus:
    text: str
    origin: str
    columns: dict[str, Any] = field(default_factory=dict)  # the user's own
    regions: list[Region] | None = None
    critical: set[int] | None = None  # indices of words
    # What the output calls its words, if some of them are several of the text's.
    cells: list[str] | None = None
    readings: str | None = None  # that its suite defines

    @classmethod
    def of_regions(cls, regions: list[Region], origin: str, critical: object) -> "Stimulus":
        """`critical` is a region's number or name, or None."""
        row = cls(" ".join(r.text for r in regions if r.text), origin, regions=regions)
        if critical is not None:
            wanted = str(critical).casefold()
            chosen = [wanted in (str(r.number), r.name.casefold()) for r in regions]
            flags = [
                flag for flag, r in zip(chosen, regions, strict=True) for _ in words_of(r.text)
            ]
            row.critical = {i for i, flag in enumerate(flags) if flag}
        return row


@dataclass
class Stimuli:
    rows: list[Stimulus]
    suites: list[Suite] = field(default_factory=list)
    first_id: int = 1
    files: list[File] = field(default_factory=list)  # kept where stimuli outlive one call

    @classmethod
    def of(cls, sentences: Sequence[Any]) -> "Stimuli":
        for n, text in enumerate(sentences, 1):
            if not isinstance(text, str):
                raise InputError(f"Sentence {n} is {text!r}: give a string.")
        if not sentences:
            raise InputError("There are no sentences: give at least one.")
        return cls([Stimulus(composed(s), f"Sentence {n}") for n, s in enumerate(sentences, 1)])

    def shard(self, which: str | None) -> "Stimuli":
        """`2/4` is the second quarter. Sentences keep their ids."""
        match = re.fullmatch(r"(\d+)/(\d+)", which or "1/1")
        i, n = map(int, match.groups()) if match else (0, 0)
        if not 1 <= i <= n <= len(self.rows):
            raise InputError(
                f"shard={which}: give i/n with 1 <= i <= n <= {len(self.rows)} sentences."
            )
        start, stop = (len(self.rows) * j // n for j in (i - 1, i))
        return replace(self, rows=self.rows[start:stop], first_id=self.first_id + start)

    def own_columns(self) -> pd.DataFrame:
        """A row for each sentence. A column of text is empty for the files that lack it."""
        frame = pd.DataFrame([row.columns for row in self.rows])
        return frame.fillna(dict.fromkeys(frame.select_dtypes(["object", "string"]), ""))

    def __repr__(self) -> str:
        return f"<Stimuli: {len(self.rows)} sentences, such as {self.rows[0].text[:80]!r}>"


def bare(word: str) -> str:
    """Without the punctuation around it, unless that is all it has."""
    return word.strip(_PUNCTUATION) or word.rstrip(".,;:!?") or word


def occurrences(words: Sequence[str], text: str) -> list[range]:
    """Where these words hold that text, whatever their punctuation."""
    plain, wanted = list(map(bare, words)), list(map(bare, text.split()))
    starts = [i for i in range(len(words)) if plain[i : i + len(wanted)] == wanted]
    return [range(start, start + len(wanted)) for start in starts]


def marked_position(mark: str) -> int | None:
    """The number in a cell of the column `critical`, if it holds one."""
    return int(re.split("[.,]", mark)[0]) if re.fullmatch(r"\d+([.,]0+)?", mark) else None


def critical_words(words: list[str], name: str, mark: str, origin: str, layout: Layout) -> set[int]:
    """The words that a cell points at, by position or by spelling. A filler has none."""
    if mark.lower() in ("", "na", "nan", "-1"):
        return set()
    position = marked_position(mark)
    if position is None:
        found = occurrences(words, mark)
        if len(found) != 1:
            raise InputError(f"{origin}: {mark!r} occurs {len(found)} times. Give its position.")
        return set(found[0])
    if layout.count_from is None:
        from_0, from_1 = (words[i] if 0 <= i < len(words) else "" for i in (position, position - 1))
        raise InputError(
            f"{origin}: {name}={position} is {from_1!r} counting from 1 and {from_0!r} counting "
            "from 0. Give count_from=1 or count_from=0."
        )
    index = position - layout.count_from
    if not 0 <= index < len(words):
        raise InputError(f"{origin}: {name}={position} is outside the sentence. Check count_from.")
    return {index}
