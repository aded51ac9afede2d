"""Models that build a tree as they read, and that a decoder searches."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import torch

from decoding.channel import Channel
from decoding.decoder import Decoded, Decoder
from decoding.measures import STATE_MEASURES
from decoding.noise.noise import Entry, Noise
from decoding.protocol import END, SHIFT, Analysis, Arena, Chart, Room
from rnng.errors import InputError
from rnng.models.protocol import Model, Request
from rnng.text.spelling import Spelling
from rnng.text.tokenizer import Tokenizer, TypedToken
from rnng.text.vocabulary import Vocabulary
from rnng.treebanks.transitions import Strategy
from rnng.treebanks.trees import Leaf, Tree


class TreeModel(Model):
    vocabulary: Vocabulary
    labels: list[str]
    strategy: Strategy
    spelling: Spelling
    lexicon: Mapping[str, float]  # frequent training words and their counts, commonest first
    state_measures = tuple(STATE_MEASURES)

    @classmethod
    def required(cls, model: Model, purpose: str) -> "TreeModel":
        if not isinstance(model, TreeModel):
            raise InputError(f"{purpose} needs trees, and {model.name} builds none: use an RNNG.")
        return model

    @abstractmethod
    def arena(self, room: Room, device: torch.device, dtype: torch.dtype) -> Arena: ...

    def check(self, decoder: Decoder, noise: Noise | None) -> None:
        if noise:
            decoder.through(Channel())

    def chart(self, n_bytes: int) -> Chart:
        raise InputError("decoder=exact needs a PCFG: for an RNNG, use many particles.")

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.spelling, self.lexicon, self.vocabulary.knows)

    def sentences(self, line: str, tokenize: bool, split: bool) -> list[list[TypedToken]]:
        return self.tokenizer(line, tokenize, split)

    def knows(self, token: str) -> bool:
        return self.vocabulary.knows(token)

    def shown(self, token: str) -> str:
        return self.vocabulary.shown(token)

    def score(self, sentences: Sequence[Sequence[str]], request: Request) -> Decoded:
        encode, decoder = self.vocabulary.encode, request.decoder
        if request.noise:
            lexicon = [Entry(word, encode(word), count) for word, count in self.lexicon.items()]
            decoder = decoder.through(request.noise.channel(lexicon))
        encoded = [[*map(encode, sentence), *[END] * request.end] for sentence in sentences]
        decoded = decoder.decode(self, encoded, request.job)
        # Spelling an unknown character costs the same under every analysis, so it is added here.
        spelling = self.vocabulary.spelling_nats
        nats = [[*map(spelling, sentence), *[0.0] * request.end] for sentence in sentences]
        decoded.charge(np.array([cost for costs in nats for cost in costs]))
        return decoded

    def words(self, analysis: Analysis) -> list[str]:
        """The tokens that an analysis has read, as the model spells them."""
        words, start = [], 0
        for stop, piece in enumerate(analysis.pieces, 1):
            if self.vocabulary.ends_token[piece]:
                words.append(self.vocabulary.decode(analysis.pieces[start:stop]))
                start = stop
        return words

    def forest(
        self, analysis: Analysis, words: Sequence[str]
    ) -> tuple[list[Tree | Leaf], list[Tree]]:
        """An analysis as trees over these words, and the phrases in them that are still open."""
        ends = iter(self.vocabulary.ends_token[list(analysis.pieces)].tolist())
        actions = [action for action in analysis.actions if action != SHIFT or next(ends)]
        return self.strategy.build(actions, words, self.labels)

    def tree(self, analysis: Analysis, words: Sequence[str]) -> Tree:
        """The tree of an analysis that has reached the sentence's end."""
        forest, _ = self.forest(analysis, words)
        return forest[0] if isinstance(forest[0], Tree) else Tree("X", forest)
