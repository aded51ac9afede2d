"""A network with its vocabulary and labels: the model that training makes."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice

import torch

from decoding.protocol import Arena, Room
from rnng.models.network.arena.stacks import NetworkArena
from rnng.models.network.parameters import Network
from rnng.models.trees import TreeModel
from rnng.text.spelling import Spelling
from rnng.text.vocabulary import Vocabulary

LEXICON_SIZE = 20_000


@dataclass(eq=False, repr=False)
class RNNG(TreeModel):
    network: Network
    vocabulary: Vocabulary
    labels: list[str]
    spelling: Spelling
    lexicon: Mapping[str, float]
    limit: int  # on the strategy's streak

    def __post_init__(self) -> None:
        self.strategy = self.network.strategy

    def arena(self, room: Room, device: torch.device, dtype: torch.dtype) -> Arena:
        ends_token = torch.from_numpy(self.vocabulary.ends_token)
        # How often each piece starts a token. Without counts, early pieces are the common ones.
        frequencies = 1 / torch.arange(1, len(ends_token) + 1)
        for word, count in islice(self.lexicon.items(), 1000):
            frequencies[self.vocabulary.encode(word)[0]] += count
        return NetworkArena(self.network, ends_token, frequencies, self.limit, room, device, dtype)
