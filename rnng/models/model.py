"""What every model offers: a grammar's words and labels, and an arena to decode in."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import torch

from decoding.protocol import SHIFT, Arena
from decoding.recording import Analysis
from rnng.models.network.arena.stacks import NetworkArena
from rnng.models.network.parameters import Network
from rnng.text.spelling import Spelling
from rnng.text.tokenizer import Tokenizer
from rnng.text.vocabulary import Vocabulary
from rnng.treebanks.transitions import Strategy
from rnng.treebanks.trees import Leaf, Tree

LEXICON_SIZE = 20_000


class Model(ABC):
    vocabulary: Vocabulary
    labels: list[str]
    strategy: Strategy
    spelling: Spelling
    lexicon: Mapping[str, float]  # frequent training words and their counts, commonest first
    sha256: str = ""  # of the files it was read from
    can_fail = False  # whether a sentence can have probability zero

    @abstractmethod
    def arena(self, n_bytes: int, device: torch.device, dtype: torch.dtype) -> Arena: ...

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.spelling, self.lexicon, self.vocabulary.knows, closed=self.can_fail)

    def words(self, analysis: Analysis) -> list[str]:
        """The tokens that an analysis has read, as the model spells them."""
        words, start = [], 0
        for stop, piece in enumerate(analysis.pieces, 1):
            if self.vocabulary.ends_token[piece]:
                words.append(self.vocabulary.decode(analysis.pieces[start:stop]))
                start = stop
        return words

    def forest(self, analysis: Analysis, words: list[str]) -> tuple[list[Tree | Leaf], list[Tree]]:
        """An analysis as trees over these words, and the phrases in them that are still open."""
        ends = iter(self.vocabulary.ends_token[analysis.pieces])
        actions = [action for action in analysis.actions if action != SHIFT or next(ends)]
        return self.strategy.build(actions, words, self.labels)

    def tree(self, analysis: Analysis, words: list[str]) -> Tree:
        """The tree of an analysis that has reached the sentence's end."""
        forest, _ = self.forest(analysis, words)
        return forest[0] if isinstance(forest[0], Tree) else Tree("X", forest)


@dataclass(eq=False, repr=False)
class RNNG(Model):
    network: Network
    vocabulary: Vocabulary
    labels: list[str]
    spelling: Spelling
    lexicon: Mapping[str, float]
    limit: int  # on the strategy's streak
    sha256: str = ""

    def __post_init__(self) -> None:
        self.strategy = self.network.strategy

    def arena(self, n_bytes: int, device: torch.device, dtype: torch.dtype) -> Arena:
        ends_token = torch.from_numpy(self.vocabulary.ends_token)
        # How often each piece starts a token. Without counts, early pieces are the common ones.
        frequencies = 1 / torch.arange(1, len(ends_token) + 1)
        for word, count in islice(self.lexicon.items(), 1000):
            frequencies[self.vocabulary.encode(word)[0]] += count
        return NetworkArena(
            self.network, ends_token, frequencies, self.limit, n_bytes, device, dtype
        )
