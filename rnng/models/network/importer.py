"""Read an rnng-pytorch checkpoint (Noji & Oseki 2021) without running its pickled code."""

import io
import pickle
import re
from collections import Counter
from pathlib import Path
from typing import Any, NoReturn

import torch
from torch import Tensor

from rnng.errors import InputError
from rnng.files import File
from rnng.models.network.model import RNNG, restore
from rnng.models.network.parameters import Architecture
from rnng.models.spelled import LEXICON_SIZE
from rnng.text.spelling import Spelling
from rnng.text.vocabulary import UNKNOWN, WORD_END, Subwords, Vocabulary, Words
from rnng.treebanks.transitions import STRATEGIES

_CLASSES = (
    "data.Vocabulary",
    "data.SentencePieceVocabulary",
    "sentencepiece.SentencePieceProcessor",
    "action_dict.TopDownActionDict",
    "action_dict.InOrderActionDict",
)
_STRATEGIES = {"top_down": "top_down", "in_order": "left_corner"}


class _Inert:
    """Stands in for a pickled class, and only holds its state."""

    def __setstate__(self, state: Any) -> None:
        self.state = state


def load(file: File) -> RNNG:
    path = file.path
    try:
        foreign = set(torch.serialization.get_unsafe_globals_in_checkpoint(io.BytesIO(file.data)))
        foreign -= {*_CLASSES, "builtins.int"}
        if foreign:
            _refuse(path, f"pickled {', '.join(sorted(foreign))}")
        stand_ins = [(type("Inert", (_Inert,), {}), name) for name in _CLASSES]
        with torch.serialization.safe_globals([int, *stand_ins]):
            checkpoint = torch.load(io.BytesIO(file.data), map_location="cpu", weights_only=True)
        model = _convert(path, checkpoint)
    except InputError:
        raise
    except (
        pickle.PickleError,
        RuntimeError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
    ) as error:
        raise InputError(
            f"{path} is damaged or is not an rnng-pytorch checkpoint ({type(error).__name__}): "
            "give a model folder, a .pcfg file, or a .pt file that its trainer saved."
        ) from None
    model.sha256, model.paths = file.sha256, [path]
    return model


def _refuse(path: Path, feature: str) -> NoReturn:
    raise InputError(f"{path} uses {feature}, which cannot be imported: train a model without it.")


def _convert(path: Path, checkpoint: dict[str, Any]) -> RNNG:
    args, weights = checkpoint["args"], checkpoint["model_state_dict"]
    if args.get("composition", "lstm") != "lstm":
        _refuse(path, f"{args['composition']} composition")
    if args["strategy"] not in _STRATEGIES:
        _refuse(path, f"the strategy {args['strategy']}")
    if not args.get("fixed_stack"):
        _refuse(path, "the older layout of models trained without --fixed_stack")
    strategy = _STRATEGIES[args["strategy"]]
    architecture = Architecture(strategy, args["w_dim"], args["h_dim"], args["num_layers"], 0.0)
    vocabulary, counts = _vocabulary(path, checkpoint["vocab"].state, checkpoint["prepro_args"])
    names = checkpoint["action_dict"].state["i2a"]
    labels = [name[3:-1] for name in names if name.startswith("NT(")]
    converted = _weights(
        {name: x.float() for name, x in weights.items()}, architecture, names, labels
    )
    network = restore(architecture, len(vocabulary.entries), len(labels), converted)
    known = {word: count for word, count in counts.most_common() if vocabulary.knows(word)}
    # A subword vocabulary shows how words are written, but not how often.
    lexicon = dict(list(known.items())[:LEXICON_SIZE]) if isinstance(vocabulary, Words) else {}
    limit = STRATEGIES[strategy].default_limit
    return RNNG(network, vocabulary, labels, Spelling.of(known), lexicon, limit)


def _vocabulary(
    path: Path, state: dict[str, Any], options: dict[str, Any]
) -> tuple[Vocabulary, Counter[str]]:
    if "sp" in state:
        pickled = state["sp"].state  # bare bytes, or a dict in newer SentencePiece releases
        subwords = Subwords(pickled if isinstance(pickled, bytes) else pickled["model_proto"])
        if subwords.ends_token.sum() < 2:
            _refuse(path, "subwords that mark the start of a word")
        return subwords, _words_behind(subwords.entries)
    if options.get("replace_num"):
        _refuse(path, "replace_num")
    if state["unkmethod"] not in ("unk", "berkeleyrule"):
        _refuse(path, state["unkmethod"])
    entries = state["i2w"]
    n_reserved = 1 + len(state["specials"])
    if UNKNOWN not in entries[:n_reserved]:
        _refuse(path, f"a vocabulary without {UNKNOWN}")
    return Words(entries, n_reserved, bool(options.get("lowercase"))), Counter(state["w2c"])


def _words_behind(entries: list[str]) -> Counter[str]:
    """Words that the pieces give evidence of, with counts guessed from their rank."""
    counts: Counter[str] = Counter()
    for rank, entry in enumerate(entries):
        guess = len(entries) // (rank + 1) + 1
        if bracket := re.search("[LR][RSC]B", entry):
            counts[f"-{bracket[0]}-"] += guess
        elif re.search(r"\w-|-\w", entry):  # a hyphen inside a word
            counts["a-a"] += len(entries)
        elif entry in ("didn", "doesn", "wasn"):
            counts[f"{entry}'t"] += guess
        elif entry.endswith(WORD_END) and len(entry) > 1:
            counts[entry[:-1]] += guess
    return counts


def _weights(
    theirs: dict[str, Tensor], architecture: Architecture, names: list[str], labels: list[str]
) -> dict[str, Tensor]:
    def lstm(pattern: str) -> tuple[Tensor, Tensor]:
        w_ih, w_hh, b_ih, b_hh = (
            theirs[pattern.format(part)]
            for part in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        )
        return torch.cat([w_ih, w_hh], 1), b_ih + b_hh

    def linear(name: str) -> tuple[Tensor, Tensor]:
        return theirs[f"{name}.weight"], theirs[f"{name}.bias"]

    # Top-down has no FINISH. It is never legal there, so the padding row can fill its place.
    wanted = ["SHIFT", "REDUCE", "FINISH", *(f"NT({label})" for label in labels)]
    rows = [names.index(name) if name in names else 0 for name in wanted]
    cells = [
        lstm("rnng.composition.rnn.{}_l0"),
        lstm("rnng.composition.rnn.{}_l0_reverse"),
        linear("rnng.composition.output.1"),
        *(lstm(f"rnng.stack_rnn.lstm.{i}.{{}}") for i in range(architecture.layers)),
    ]
    layers = {f"cells.{op}": cell for op, cell in enumerate(cells)}
    layers["context"] = linear("rnng.output.1")
    layers["action"] = theirs["action_mlp.weight"][rows], theirs["action_mlp.bias"][rows]
    embeddings = [
        theirs["emb.0.weight"],
        theirs["rnng.nt_emb.0.weight"][: len(labels)],
        theirs["rnng.initial_emb.0.weight"],
    ]
    ours = {"embeddings": torch.cat(embeddings), "piece_bias": theirs["vocab_mlp.bias"]}
    for name, (weight, bias) in layers.items():
        ours[f"{name}.weight"], ours[f"{name}.bias"] = weight, bias
    return ours
