"""What a task may ask of any model: its tokens, and a score for each of them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType

from decoding.beam import Beam
from decoding.decoder import Decoded, Decoder, Job
from decoding.noise.noise import Noise
from decoding.protocol import Measure
from rnng.errors import MAX_SENTENCE_TOKENS, InputError
from rnng.text.tokenizer import TypedToken


@dataclass(frozen=True)
class Request:
    decoder: Decoder
    noise: Noise | None
    end: bool  # also score each sentence's end, as one more token
    job: Job
    word_end: bool = True  # false: the plain sum over pieces that mark only a word's start


class Model(ABC):
    name = ""  # as the user gave it
    sha256 = ""  # of the bytes that it was read from
    paths: Sequence[Path] = ()  # of those bytes
    facts: Mapping[str, str] = MappingProxyType({})  # whatever else identifies it in a result
    most_tokens = MAX_SENTENCE_TOKENS  # in one stretch
    allows_zero = False  # whether a sentence can have probability zero
    state_measures: Sequence[Measure] = ()  # those that `state=True` adds

    @abstractmethod
    def sentences(self, line: str, tokenize: bool, split: bool) -> list[list[TypedToken]]:
        """The stretches of a line that are each read from a fresh start."""

    @abstractmethod
    def score(self, sentences: Sequence[Sequence[str]], request: Request) -> Decoded: ...

    def check(self, decoder: Decoder, noise: Noise | None) -> None:
        """Refuse, before any work, a way of reading that cannot be used."""
        if noise or decoder != Beam():
            raise InputError(f"{self.name} builds no trees, so it takes no decoder and no noise.")

    @property
    def builds_trees(self) -> bool:
        """If not, it has one analysis of any text, and every decoder would give the same."""
        return False

    def knows(self, token: str) -> bool:
        return True

    def shown(self, token: str) -> str:
        """The token as the model sees it."""
        return token

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"
