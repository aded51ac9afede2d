"""From text as people type it to sentences of tokens as a model's treebank writes them.

Every token remembers the whitespace-separated word it came from. A word's tokens depend
on later words only through whether its full stop ends a sentence.
"""

import math
import re
import unicodedata
from collections.abc import Callable, Mapping
from functools import cache
from itertools import groupby
from typing import NamedTuple

from anyascii import anyascii

from rnng.text import spelling as marks
from rnng.text.abbreviations import Abbreviations
from rnng.text.spelling import UNSPACED, Spelling

_CLITIC = re.compile(r"(?i)(?<=\w)(n't|'(?:s|m|d|re|ve|ll))$|(?<=\.)'s$")
_APOSTROPHE_FIRST = re.compile(r"(?i)'(s|m|d|re|ve|ll|em|til|tis|twas|cause|n'?|\d0s)")
_FUSED = {"cannot": 3, "gonna": 3, "wanna": 3, "gotta": 3, "lemme": 3, "gimme": 3}
_PREFIXES = {"non", "anti", "co", "cross", "e", "mid", "multi", "post", "pre", "re", "semi", "sub"}
_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u2060\ufeff"))
_PLAIN = _INVISIBLE | str.maketrans("’ʼ´‐‑", "'''--")
_MARK = re.compile(
    r"""(-[LR][RSC]B-|``|''|\.{2,}|-{2,}|[…—―–"“”„«»‘`()\[\]{};?!¿¡%$£€¥、。，！？：；（）「」『』・]"""
    r"|(?<!\d)[,:]|[,:](?!\d))"
)
_ALIASES = {
    **dict.fromkeys(["``", "„", "«"], marks.OPEN_DOUBLE),
    **dict.fromkeys(["''", "»"], marks.CLOSE_DOUBLE),
    **dict.fromkeys(["--", "---", "―", "–"], marks.DASH),
    **dict(zip(["-LRB-", "-RRB-", "-LSB-", "-RSB-", "-LCB-", "-RCB-"], "()[]{}", strict=True)),
    "`": marks.OPEN_SINGLE,
    "...": marks.ELLIPSIS,
}
_STOPS = {".", "?", "!", "。", "？", "！"}
_QUOTE_ENDS = {marks.CLOSE_DOUBLE, marks.CLOSE_SINGLE, "」", "』"}
_CLOSERS = _QUOTE_ENDS | {")", "]", "}", "）"}
# After a quoted question these start a sentence. Others, such as `I`, may say who asked.
_AFTER_SPEECH = {"The", "A", "An", "He", "She", "It", "We", "They", "This", "That", "But", "Then"}
_LONGEST_WORD = 16


class TypedToken(NamedTuple):
    """A token, and the index in its line of the word it is part of."""

    text: str
    word: int


def words_of(line: str) -> list[str]:
    """Whitespace-separated words, less any that consist of invisible characters."""
    words = line.split()
    return words if line.isascii() else [word for word in words if word.translate(_INVISIBLE)]


class Tokenizer:
    def __init__(
        self,
        spelling: Spelling,
        lexicon: Mapping[str, float],
        knows: Callable[[str], bool],
        closed: bool = False,
    ) -> None:
        """A `closed` lexicon lists every word, as a grammar's does, and none of them is split."""
        self._whole = lexicon.keys() if closed else set()
        self.spelling, self.lexicon, self.knows = spelling, lexicon, knows
        self._abbreviations = Abbreviations(lexicon, spelling.english)
        self._split = cache(self._split_word)
        self._spell = cache(self._respell)
        self._total = sum(lexicon.values())

    def __call__(
        self, line: str, tokenize: bool = True, split: bool = True
    ) -> list[list[TypedToken]]:
        """The line's sentences. Without `tokenize`, each word is one token, as typed."""
        words = words_of(line)
        if not tokenize:
            tokens = [TypedToken(word, i) for i, word in enumerate(words)]
            return self._sentences(tokens) if split else [tokens]
        tokens = self._tokens(words)
        sentences = self._sentences(tokens) if split else [tokens]
        return [
            [TypedToken(self._spell(text), i) for text, i in sentence] for sentence in sentences
        ]

    def respell(self, tokens: list[str]) -> list[str]:
        """Another treebank's tokens, one for one, with those the model lacks written its way."""
        spelled, n_quotes = [], 0
        for token in tokens:
            plain = token.translate(_PLAIN) or token
            if token == '"':
                plain = marks.CLOSE_DOUBLE if n_quotes % 2 else marks.OPEN_DOUBLE
                n_quotes += 1
            spelled.append(token if self.knows(token) else self._spell(_ALIASES.get(plain, plain)))
        return spelled

    def _tokens(self, words: list[str]) -> list[TypedToken]:
        tokens: list[TypedToken] = []
        abbreviations = self._abbreviations
        quote = ""  # the double quote that is open
        for i, word in enumerate(words):
            following = words[i + 1] if i + 1 < len(words) else ""
            if word in self._whole:
                tokens.append(TypedToken(word, i))
                continue
            parts = self._split(word)
            if parts[-1:] == (".",) and len(parts) > 1 and not self._whole:
                joined = f"{parts[-2]}."
                if _is_wordy(joined) and abbreviations.is_likely(joined, following):
                    parts = (*parts[:-2], joined)
            last = not following or abbreviations.opens_sentence(following)
            for place, part in enumerate(parts):
                if part == '"':
                    before = any(map(_is_wordy, parts[:place]))
                    after = any(map(_is_wordy, parts[place + 1 :]))
                    opens = after if before != after else not quote
                    part = marks.OPEN_DOUBLE if opens else marks.CLOSE_DOUBLE
                elif part == marks.OPEN_DOUBLE and quote == "„":
                    part = marks.CLOSE_DOUBLE
                mark = part if part == "–" and self.knows(part) else _ALIASES.get(part, part)
                if mark in (marks.OPEN_DOUBLE, marks.CLOSE_DOUBLE):
                    quote = part if mark == marks.OPEN_DOUBLE else ""
                if last and _is_shortened(part) and _CLOSERS.issuperset(parts[place + 1 :]):
                    tokens += [
                        TypedToken(text, i)
                        for text in abbreviations.at_sentence_end(part, following)
                    ]
                else:
                    tokens.append(TypedToken(mark, i))
        return tokens

    def _split_word(self, word: str) -> tuple[str, ...]:
        if word[:-1] in self._whole and word[-1] in ".,?!":
            return word[:-1], word[-1]
        word = unicodedata.normalize("NFC", word).translate(_PLAIN)
        if self.spelling.english:
            word = re.sub(r"(?<=\w)[‘`](?=\w)", "'", word)
        parts = _MARK.split(word)  # text and marks alternate
        return tuple(
            token
            for place, part in enumerate(parts)
            for token in ([part] if place % 2 else self._split_text(part))
            if token
        )

    def _split_text(self, text: str) -> list[str]:
        if len(text) < 2:
            return [marks.CLOSE_SINGLE if text == "'" else text]
        if self.spelling.english and _APOSTROPHE_FIRST.fullmatch(text):
            return [text]
        if text[-1] == "." and not self._abbreviations.is_certain(text):
            return [*self._split_text(text[:-1]), "."]
        if text[0] == "'":
            return [marks.OPEN_SINGLE, *self._split_text(text[1:])]
        if text[-1] == "'" and not (self.spelling.split_elisions and text.lower() in self.lexicon):
            return [*self._split_text(text[:-1]), marks.CLOSE_SINGLE]
        if parts := self._uncontracted(text):
            return parts
        cut = None
        if self.spelling.split_clitics:
            clitic = _CLITIC.search(text)
            cut = clitic.start() if clitic else _FUSED.get(text.lower())
        elif self.spelling.split_elisions and "'" in text[:-1] and text not in self.lexicon:
            cut = text.index("'") + 1
            return [text[:cut], *self._split_text(text[cut:])]
        if cut:
            return [*self._split_text(text[:cut]), text[cut:]]
        if text in self.lexicon:
            return [text]
        if self.spelling.unspaced and UNSPACED.search(text):
            return self._segment(text)
        prefixed = self.spelling.english and text.lower().partition("-")[0] in _PREFIXES
        if self.spelling.split_hyphens and not prefixed:
            return re.split(r"(?<=\w)(-)(?=\w)", text)
        return [text]

    def _uncontracted(self, text: str) -> list[str]:
        """The words that the treebank has for a contraction, and none for any other text."""
        contractions = self.spelling.contractions
        if not contractions or text in contractions or text in self.lexicon:
            return contractions.get(text, [])
        if parts := contractions.get(text.lower()):
            first, *rest = map(str.upper, parts) if text.isupper() else parts
            return [first[0].upper() + first[1:], *rest]
        for cut in range(2, len(text)) if text.islower() else ():
            if parts := contractions.get(marks.ELLIPSIS + text[cut:]):
                return [text[:cut] + parts[0], *parts[1:]]
        return []

    def _segment(self, text: str) -> list[str]:
        """The likeliest cut into known words. Unknown characters of one script stay together."""
        unknown = 2 * math.log(self._total + 1)
        best: list[tuple[float, list[str]]] = [(0.0, [])]
        for end in range(1, len(text) + 1):
            options = []
            for start in range(max(0, end - _LONGEST_WORD), end):
                word = text[start:end]
                if word in self.lexicon or len(word) == 1:
                    count = self.lexicon.get(word)
                    cost = math.log(self._total / count) if count else unknown
                    options.append((best[start][0] + cost, [*best[start][1], word]))
            best.append(min(options))
        tokens: list[str] = []
        for script, run in groupby(best[-1][1], self._script_if_unknown):
            words = list(run)
            tokens += ["".join(words)] if script else words
        return tokens

    def _script_if_unknown(self, word: str) -> str:
        return "" if word in self.lexicon else unicodedata.name(word, "?")[:3]

    def _respell(self, token: str) -> str:
        if token in self._whole:
            return token
        if token in self.spelling.marks:
            return self.spelling.marks[token]
        token = token.replace("'", self.spelling.apostrophe)
        if self.knows(token):
            return token
        # Accents and typographic variants give way to plain letters. Other scripts do not.
        plain = "".join(anyascii(c) if _is_latin(c) else c for c in token)
        options = (unicodedata.normalize("NFKC", token), plain)
        return next((option for option in options if self.knows(option)), token)

    def _sentences(self, tokens: list[TypedToken]) -> list[list[TypedToken]]:
        sentences: list[list[TypedToken]] = [[]]
        lower_case = bool(tokens) and tokens[0].text.islower()
        stop, quoted, begun = "", False, False
        for place, token in enumerate(tokens):
            closes = _ALIASES.get(token.text, token.text) in _CLOSERS or token.text == '"'
            if stop and not closes and token.text not in _STOPS:
                following = next(
                    (t.text for t in tokens[place : place + 4] if _is_wordy(t.text)), ""
                )
                spaced = token.word != tokens[place - 1].word or stop in "。？！"
                fresh = following and token.text not in (",", ";", ":", "、")
                capital = not following[:1].islower() or (lower_case and stop == ".")
                # In `"Who?" Ana asked.` the sentence goes on.
                reported = quoted and stop != "." and _is_wordy(token.text)
                reported = reported and following not in _AFTER_SPEECH
                if spaced and fresh and capital and not reported:
                    sentences.append([])
                stop, quoted = "", False
            if token.text in _STOPS and begun:
                stop = token.text
            quoted |= bool(stop) and token.text in _QUOTE_ENDS
            begun |= any(map(str.isalpha, token.text))
            sentences[-1].append(token)
        return sentences


def _is_wordy(token: str) -> bool:
    return any(map(str.isalnum, token)) and token not in _ALIASES


def _is_shortened(token: str) -> bool:
    return token[-1] == "." and _is_wordy(token)


def _is_latin(character: str) -> bool:
    return unicodedata.name(character, "").startswith("LATIN")
