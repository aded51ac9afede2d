"""Stimuli cut into a model's tokens, each of which knows its word and its sentence."""

import logging
from functools import cached_property
from itertools import accumulate

import numpy as np

from rnng.garbage import no_garbage_collection
from rnng.scoring.reader import Reader
from rnng.stimuli.sentences import Stimuli
from rnng.text.tokenizer import words_of

log = logging.getLogger(__name__)

END_WORD = "</s>"
_CUTS_SHOWN = 3


class Tokens:
    """The arrays have an entry for each token of all the stimuli, in order."""

    @no_garbage_collection()  # a long text is millions of small tuples, and has no cycles
    def __init__(self, reader: Reader, stimuli: Stimuli, end: bool = False) -> None:
        self.stimuli, self.end = stimuli, end
        self.sentences: list[list[str]] = []
        self.texts: list[str] = []
        places: list[tuple[int, int, int, int]] = []
        for row, stimulus in enumerate(stimuli.rows):
            cells = stimulus.cells or []
            cell_of = [i for i, cell in enumerate(cells) for _ in words_of(cell)]
            for part, sentence in enumerate(reader.sentences(stimulus.text, stimulus.origin), 1):
                words = [cell_of[token.word] if cells else token.word for token in sentence]
                places += [(row, part, len(self.sentences), word) for word in words + [-1] * end]
                self.sentences.append([token.text for token in sentence])
                self.texts += self.sentences[-1] + [END_WORD] * end
        # `row` is of the stimuli, `part` counts its sentences from 1, and `word` is -1 at an end.
        self.row, self.part, self.sentence, self.word = np.array(places).T

    def __len__(self) -> int:
        return len(self.texts)

    @cached_property
    def typed(self) -> list[list[str]]:
        """Each row's words."""
        return [row.cells or words_of(row.text) for row in self.stimuli.rows]

    @cached_property
    def n_read(self) -> np.ndarray:
        """The tokens of its sentence up to each one, itself included."""
        firsts = [0, *accumulate(len(sentence) + self.end for sentence in self.sentences)]
        return np.arange(1, len(self) + 1) - np.array(firsts)[self.sentence]

    @cached_property
    def ids(self) -> np.ndarray:
        """Counted from 1 in each row."""
        return np.arange(1, len(self) + 1) - self.row.searchsorted(self.row)

    def starts(self, level: str) -> np.ndarray:
        """The first token of each token, word or sentence."""
        is_first = (np.diff(self.row, prepend=-1) != 0) | (level == "token")
        if level == "word":
            is_first |= np.diff(self.word, prepend=-2) != 0
        return np.flatnonzero(is_first)

    def is_last(self, level: str) -> np.ndarray:
        return np.isin(np.arange(len(self)), (self.starts(level) - 1) % len(self))

    def is_critical(self) -> np.ndarray:
        marks = [row.critical or () for row in self.stimuli.rows]
        return np.array(
            [w in marks[r] for r, w in zip(self.row.tolist(), self.word.tolist(), strict=True)]
        )

    def report_cuts(self) -> None:
        (cuts,) = np.nonzero((self.part > 1) & (self.n_read == 1))
        if len(cuts):
            places = zip(self.row[cuts[:_CUTS_SHOWN]], self.word[cuts[:_CUTS_SHOWN]], strict=True)
            rows = self.stimuli.rows
            shown = [f"{rows[row].origin}, before {self.typed[row][i]!r}" for row, i in places]
            log.warning(
                "%d lines were read as several sentences (%s). split=false keeps each line whole.",
                len(np.unique(self.row[cuts])),
                "; ".join(shown + ["…"] * (len(cuts) > _CUTS_SHOWN)),
            )
