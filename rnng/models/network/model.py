"""A network with its vocabulary and labels: the model that training makes."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import islice

import torch

from decoding.beam import Beam
from decoding.decoder import Decoded
from decoding.protocol import Arena, Room, Sentence
from rnng.backend import choice
from rnng.models.network.arena.stacks import NetworkArena
from rnng.models.network.parallel import shared_out
from rnng.models.network.parameters import Architecture, Network
from rnng.models.protocol import Request
from rnng.models.spelled import Stored
from rnng.models.trees import TreeModel
from rnng.text.spelling import Spelling
from rnng.text.vocabulary import Vocabulary


@dataclass(eq=False, repr=False)
class RNNG(TreeModel):
    network: Network
    vocabulary: Vocabulary
    labels: list[str]
    spelling: Spelling
    lexicon: Mapping[str, float]
    limit: int  # on the strategy's streak

    kind = "rnng"

    def __post_init__(self) -> None:
        self.strategy = self.network.strategy

    def stored(self) -> Stored:
        description = {
            "architecture": asdict(self.network.architecture),
            "labels": self.labels,
            "search_limit": self.limit,
        }
        return Stored(description, {k: _compact(x) for k, x in self.network.state_dict().items()})

    @classmethod
    def restored(
        cls, stored: Stored, vocabulary: Vocabulary, spelling: Spelling, lexicon: dict[str, float]
    ) -> "RNNG":
        description, labels = stored.description, stored.description["labels"]
        architecture = Architecture(**description["architecture"])
        network = restore(architecture, len(vocabulary.entries), len(labels), stored.tensors)
        return cls(network, vocabulary, labels, spelling, lexicon, int(description["search_limit"]))

    def score_pieces(self, sentences: list[Sentence], request: Request) -> Decoded:
        if isinstance(request.decoder, Beam) and not self.builds_trees:
            # There is only one analysis, and a wide beam would have the work planned for many.
            request = replace(request, decoder=Beam(1, 1))
        return shared_out(partial(TreeModel.score_pieces, self), sentences, request)

    def arena(self, room: Room, device: torch.device, dtype: torch.dtype) -> Arena:
        choice.expect(room.in_all)
        ends_token = torch.from_numpy(self.vocabulary.ends_token)
        # How often each piece starts a token. Without counts, early pieces are the common ones.
        frequencies = 1 / torch.arange(1, len(ends_token) + 1)
        for word, count in islice(self.lexicon.items(), 1000):
            frequencies[self.vocabulary.encode(word)[0]] += count
        return NetworkArena(self.network, ends_token, frequencies, self.limit, room, device, dtype)


def _compact(x: torch.Tensor) -> torch.Tensor:
    """Half precision where that loses nothing."""
    x = x.cpu().contiguous()
    return x.half() if torch.equal(x.half().to(x.dtype), x) else x


def restore(
    architecture: Architecture, n_pieces: int, n_labels: int, weights: dict[str, torch.Tensor]
) -> Network:
    if not all(x.isfinite().all() for x in weights.values()):
        raise ValueError("some weights are not finite")
    with torch.random.fork_rng(devices=[]):  # loading must not move the caller's random stream
        network = Network(architecture, n_pieces, n_labels)
    network.load_state_dict(weights)
    return network.eval()
