"""Whether a word's full stop belongs to the word, to its sentence, or to both.

Cutting a sentence in two changes every later value, and is worse than missing a cut. So a word
that may be an abbreviation is taken for one, unless the next word is typical of a fresh start.
"""

import re
from bisect import bisect
from collections.abc import Mapping
from functools import cached_property
from itertools import islice


def _stopped(words: str) -> set[str]:
    return {f"{word}." for word in words.split()}


# English ones that lead on to a name or an example, and so end a sentence only with its line.
_LEADING = _stopped(
    "mr mrs ms dr prof st mt sr jr rev gen col lt sgt capt gov sen rep messrs mme mlle vs cf "
    "e.g i.e v"
)
_ENGLISH = _LEADING | _stopped(
    "etc inc ltd co corp bros al approx dept ave blvd jan feb aug sept oct nov dec"
)
# These are also words or names, or could be, so the next word decides.
_IF_CAPITAL = _stopped(
    "adm amb apr asst atty br bro brig cdr cllr cpl det esq fr fri hon insp jul jun maj mar mon "
    "msgr pres pvt sat sec sep supt thu thur thurs tue tues wed"
)
_BEFORE_NUMBER = _stopped("no nos fig figs vol vols p pp ca c art ch chap eq sec ex tel est op")
_OPENERS = (
    "The A An He She It We They I You This That These Those There Here But And So Then Yet His Her "
    "Its Our Their My Your In On At If When While After Before As What Who Why How Where However"
)
_INITIALS = re.compile(r"(?:[^\W\d_]{1,2}\.){2,}")
_CONSONANTS = re.compile(r"[B-DF-HJ-NP-TV-Z][b-df-hj-np-tv-xz]+\.")
_LONGEST_GUESS, _N_FUNCTION_WORDS, _N_COMMON = 5, 60, 5000


class Abbreviations:
    def __init__(self, lexicon: Mapping[str, float], english: bool) -> None:
        self._lexicon, self._english = lexicon, english
        commonest = (word.capitalize() for word in islice(lexicon, _N_FUNCTION_WORDS))
        self._openers = set(_OPENERS.split() if english else filter(str.isalpha, commonest))

    def opens_sentence(self, word: str) -> bool:
        return word.rstrip(",") in self._openers

    def is_certain(self, text: str) -> bool:
        if _INITIALS.fullmatch(text) or (len(text) == 2 and text.isupper() and text != "I."):
            return True
        if self._english and text.lower() in _ENGLISH:
            return True
        return self._lexicon.get(text, 0) > self._lexicon.get(text[:-1], 0)

    def is_likely(self, text: str, following: str) -> bool:
        """For a word with a full stop that `is_certain` does not cover."""
        stem, lower = text[:-1], text.lower()
        if not following[:1].isalnum() or self.opens_sentence(following):
            return False
        if stem.isdigit():  # an ordinal, as in German
            return not self._english and len(stem) <= 2
        if len(stem) == 1:  # an initial in lower case
            return stem.islower() and (stem != "i" or following[0].islower())
        if self._english and lower in _BEFORE_NUMBER and following[0].isdigit():
            return True
        if not (stem.isalpha() and stem.istitle()):
            return False
        if (self._english and lower in _IF_CAPITAL) or _CONSONANTS.fullmatch(text):
            return True
        is_word = stem in self._lexicon or lower[:-1] in self._lexicon
        return len(stem) <= _LONGEST_GUESS and not is_word and self._starts_a_word(lower[:-1])

    def _starts_a_word(self, stem: str) -> bool:
        """As `Assoc` does `association`."""
        first = bisect(self._common, stem)
        after = self._common[first : first + 20]
        return any(word.startswith(stem) and len(word) > len(stem) + 2 for word in after)

    @cached_property
    def _common(self) -> list[str]:
        return sorted(filter(str.islower, islice(self._lexicon, _N_COMMON)))

    def at_sentence_end(self, abbreviation: str, following: str) -> list[str]:
        """One typed full stop may serve both an abbreviation and its sentence."""
        if following and abbreviation.lower() in _LEADING:
            return [abbreviation]
        return [abbreviation[:-1] if len(abbreviation) == 2 else abbreviation, "."]
