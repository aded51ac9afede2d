"""The weights that a run starts from: fresh ones, or those of another model."""

import numpy as np
import torch

from decoding.protocol import OPEN
from rnng.errors import InputError
from rnng.files import PathLike
from rnng.models.network.model import RNNG
from rnng.text.vocabulary import UNKNOWN, WORD_END, Vocabulary
from rnng.training.material import lender

_UNSEEN = 0.1  # the count of a piece that the training data lacks


def earlier_network(name: PathLike) -> RNNG:
    if not isinstance(model := lender(name, "model.init"), RNNG):
        raise InputError(f"model.init={name} is a counted model: give an RNNG or a flat network.")
    return model


@torch.no_grad()
def initialise(model: RNNG, piece_counts: np.ndarray, earlier: RNNG | None) -> None:
    """A fresh network predicts each piece by its frequency, which steps would be slow to learn."""
    counts = torch.from_numpy(piece_counts + _UNSEEN).float()
    model.network.piece_bias.copy_((counts / counts.sum()).log())
    if earlier:
        _carry_structure(earlier, model)
        _carry_pieces(earlier, model, counts)


def _carry_structure(earlier: RNNG, model: RNNG) -> None:
    """The cells, and what belongs to the actions and labels that both models have."""
    old, new = earlier.network, model.network
    for name in ("cells", "context"):
        new.get_submodule(name).load_state_dict(old.get_submodule(name).state_dict())
    places = {label: i for i, label in enumerate(earlier.labels)}
    shared = [(i, places[label]) for i, label in enumerate(model.labels) if label in places]
    for ours, theirs in shared:
        new.embeddings[new.n_pieces + ours] = old.embeddings[old.n_pieces + theirs]
    new.embeddings[-1] = old.embeddings[-1]
    if shared:  # a new label starts less likely than an old one in any context
        new.action.weight[OPEN:] = old.action.weight[OPEN:].mean(0)
        new.action.bias[OPEN:] = old.action.bias[OPEN:].mean() - 2
    for ours, theirs in [*enumerate(range(OPEN)), *((OPEN + i, OPEN + j) for i, j in shared)]:
        new.action.weight[ours] = old.action.weight[theirs]
        new.action.bias[ours] = old.action.bias[theirs]


def _carry_pieces(earlier: RNNG, model: RNNG, counts: torch.Tensor) -> None:
    """A piece starts as the mean of the old ones that spell it.

    Those that begin with the same old piece share its probability by their counts. So under a
    vocabulary that has only grown, the network predicts what it did before.
    """
    old, new = earlier.network, model.network
    spellings = _in_old_pieces(model.vocabulary, earlier.vocabulary)
    new.embeddings[: new.n_pieces] = torch.stack([old.embeddings[s].mean(0) for s in spellings])
    firsts = torch.tensor([pieces[0] for pieces in spellings])
    shares = counts / firsts.bincount(counts)[firsts]
    new.piece_bias.copy_(old.piece_bias[firsts] + shares.log())


def _in_old_pieces(new: Vocabulary, old: Vocabulary) -> list[list[int]]:
    places = {entry: i for i, entry in enumerate(old.entries)}
    spellings = []
    for piece, entry in enumerate(new.entries):
        text = new.decode([piece])
        if entry in places and new.ends_token[piece] == old.ends_token[places[entry]]:
            spellings.append([places[entry]])
        elif entry.removesuffix(WORD_END) == text and old.knows(text):  # so not a byte
            spellings.append(list(old.encode(text)))
        else:
            spellings.append([places[UNKNOWN]])
    return spellings
