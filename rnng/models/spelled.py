"""Models that spell tokens in one of our vocabularies, and that training can store."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from torch import Tensor

from decoding.decoder import Decoded
from decoding.protocol import END, Sentence
from rnng.models.protocol import Model, Request
from rnng.text.spelling import Spelling
from rnng.text.tokenizer import Tokenizer, TypedToken
from rnng.text.vocabulary import Vocabulary

LEXICON_SIZE = 20_000


class Stored(NamedTuple):
    """What a model's folder holds besides its vocabulary, its spelling and its lexicon."""

    description: dict[str, Any]  # goes into model.json
    tensors: dict[str, Tensor]


class VocabularyModel(Model):
    kind: ClassVar[str]  # as model.json names it
    vocabulary: Vocabulary
    spelling: Spelling
    lexicon: Mapping[str, float]  # frequent training words and their counts, commonest first

    @abstractmethod
    def score_pieces(self, sentences: list[Sentence], request: Request) -> Decoded: ...

    def stored(self) -> Stored:
        raise NotImplementedError(f"{self.name} has a file format of its own.")

    @classmethod
    def restored(
        cls, stored: Stored, vocabulary: Vocabulary, spelling: Spelling, lexicon: dict[str, float]
    ) -> "VocabularyModel":
        raise NotImplementedError(f"{cls.__name__} has a file format of its own.")

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.spelling, self.lexicon, self.vocabulary.knows)

    def __getstate__(self) -> dict[str, Any]:
        """For another process, which cannot take the tokeniser's caches."""
        return {name: value for name, value in vars(self).items() if name != "tokenizer"}

    def sentences(self, line: str, tokenize: bool, split: bool) -> list[list[TypedToken]]:
        return self.tokenizer(line, tokenize, split)

    def knows(self, token: str) -> bool:
        return self.vocabulary.knows(token)

    def shown(self, token: str) -> str:
        return self.vocabulary.shown(token)

    def score(self, sentences: Sequence[Sequence[str]], request: Request) -> Decoded:
        encode, spelling = cache(self.vocabulary.encode), cache(self.vocabulary.spelling_nats)
        decoded = self.score_pieces(
            [[*map(encode, sentence), *[END] * request.end] for sentence in sentences], request
        )
        # Spelling an unknown character costs the same under every analysis, so it is added here.
        nats = [[*map(spelling, sentence), *[0.0] * request.end] for sentence in sentences]
        decoded.charge(np.array([cost for costs in nats for cost in costs]))
        return decoded
