"""What a task may ask of any model: its tokens, and a score for each of them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from decoding.beam import Beam
from decoding.decoder import Decoded, Decoder, Job
from decoding.noise.noise import Noise
from decoding.protocol import Measure
from rnng.errors import InputError
from rnng.text.tokenizer import TypedToken


@dataclass(frozen=True)
class Request:
    decoder: Decoder
    noise: Noise | None
    end: bool  # also score each sentence's end, as one more token
    job: Job


class Model(ABC):
    name = ""  # as the user gave it
    sha256 = ""  # of the bytes that it was read from
    paths: Sequence[Path] = ()  # of those bytes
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

    def knows(self, token: str) -> bool:
        return True

    def shown(self, token: str) -> str:
        """The token as the model sees it."""
        return token

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"
