"""Models that build a tree as they read, and that a decoder searches."""

from abc import abstractmethod
from collections.abc import Sequence

import torch

from decoding.channel import Channel
from decoding.decoder import Decoded, Decoder
from decoding.measures import STATE_MEASURES
from decoding.noise.noise import Entry, Noise
from decoding.protocol import SHIFT, Analysis, Arena, Chart, Room, Sentence
from rnng.errors import InputError
from rnng.models.protocol import Model, Request
from rnng.models.spelled import VocabularyModel
from rnng.treebanks.transitions import Strategy
from rnng.treebanks.trees import Leaf, Tree


class TreeModel(VocabularyModel):
    labels: list[str]
    strategy: Strategy
    state_measures = tuple(STATE_MEASURES)

    @classmethod
    def required(cls, model: Model, purpose: str, allow_flat: bool = False) -> "TreeModel":
        """A flat network has stacks to search and to sample from, but no phrases on them."""
        if not isinstance(model, TreeModel) or not (model.builds_trees or allow_flat):
            raise InputError(f"{purpose} needs trees, and {model.name} builds none: use an RNNG.")
        return model

    @property
    def builds_trees(self) -> bool:
        return bool(self.labels)

    @abstractmethod
    def arena(self, room: Room, device: torch.device, dtype: torch.dtype) -> Arena: ...

    def check(self, decoder: Decoder, noise: Noise | None) -> None:
        if noise:
            decoder.through(Channel())

    def chart(self, n_bytes: int) -> Chart:
        raise InputError("decoder=exact needs a PCFG: for an RNNG, use many particles.")

    def score_pieces(self, sentences: list[Sentence], request: Request) -> Decoded:
        decoder = request.decoder
        if request.noise:
            encode = self.vocabulary.encode
            lexicon = [Entry(word, encode(word), count) for word, count in self.lexicon.items()]
            decoder = decoder.through(request.noise.channel(lexicon))
        return decoder.decode(self, sentences, request.job)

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
