"""Vocabularies map a token to its pieces: several subwords, or one word or unknown-word class."""

import io
import json
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

from rnng.errors import InputError

UNKNOWN = "<unk>"
WORD_END = "▁"
_UNICODE_CHARACTERS = 1_112_064
_BYTES = [f"<0x{byte:02X}>" for byte in range(256)]  # as SentencePiece names them


class Vocabulary(Protocol):
    entries: list[str]
    ends_token: np.ndarray  # for each entry

    def encode(self, token: str) -> tuple[int, ...]: ...

    def encode_all(self, tokens: Sequence[str]) -> list[tuple[int, ...]]:
        return [self.encode(token) for token in tokens]

    def knows(self, token: str) -> bool: ...

    def spelling_nats(self, token: str) -> float:
        """What it costs to tell this token from the others that have the same pieces."""
        return 0.0

    def completed(self, counts: Mapping[str, int]) -> "Vocabulary":
        """This vocabulary, with any entries that it needs to spell all text added at its end."""
        return self

    def decode(self, pieces: Sequence[int]) -> str: ...

    def shown(self, token: str) -> str:
        """The token as the model sees it."""

    def serialize(self) -> tuple[str, bytes]:
        """A file ending that tells the kind, and the file's content."""


class Subwords(Vocabulary):
    """SentencePiece, with pieces that mark the end of a token.

    A character that has no piece is spelled in bytes. Imported vocabularies may lack those.
    """

    def __init__(self, model: bytes) -> None:
        self._model = model
        self._processor = SentencePieceProcessor(model_proto=model)
        self.entries = self._processor.id_to_piece(list(range(len(self._processor))))
        self.ends_token = np.array([entry.endswith(WORD_END) for entry in self.entries])
        self._unknown, self._end = self._processor.unk_id(), self._processor.piece_to_id(WORD_END)
        self._ending = set(np.flatnonzero(self.ends_token).tolist())
        self._fallbacks = {self._unknown, *self._processor.piece_to_id(_BYTES)}
        self._encoded: dict[str, tuple[int, ...]] = {}

    @classmethod
    def train(cls, counts: Mapping[str, int], size: int) -> "Subwords":
        """The bytes come on top of `size`."""
        if size < (least := cls.least_size(counts)):
            raise InputError(
                f"vocabulary.size={size}: the treebank has {least - 2} distinct characters, "
                f"so give at least {least}."
            )
        model = io.BytesIO()
        SentencePieceTrainer.train(
            sentence_iterator=(f"{word}\t{count}" for word, count in sorted(counts.items())),
            input_format="tsv",
            model_writer=model,
            model_type="bpe",
            vocab_size=size + len(_BYTES),
            byte_fallback=True,
            hard_vocab_limit=False,
            treat_whitespace_as_suffix=True,
            character_coverage=1.0,
            normalization_rule_name="identity",
            max_sentence_length=2**15,
            bos_id=-1,
            eos_id=-1,
            minloglevel=2,
        )
        return cls(model.getvalue())

    @staticmethod
    def least_size(counts: Mapping[str, int]) -> int:
        return len(set("".join(counts))) + 2

    def completed(self, counts: Mapping[str, int]) -> "Subwords":
        """With a piece for each character of these words, and with the bytes."""
        from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

        model, present = ModelProto.FromString(self._model), set(self.entries)
        lowest = min(piece.score for piece in model.pieces)
        for character in sorted(set("".join(counts)) - present - {" "}):
            model.pieces.add(piece=character, score=lowest - 1)
        if not model.trainer_spec.byte_fallback:
            model.trainer_spec.byte_fallback = True
            for name in _BYTES:
                model.pieces.add(piece=name, type=ModelProto.SentencePiece.BYTE)
        # Normalising would give two spellings the same pieces, and so the same probability mass.
        model.normalizer_spec.name, model.normalizer_spec.precompiled_charsmap = "identity", b""
        return Subwords(model.SerializeToString())

    def encode(self, token: str) -> tuple[int, ...]:
        if token not in self._encoded:
            self._encoded[token] = self._closed(self._processor.encode(token))
        return self._encoded[token]

    def encode_all(self, tokens: Sequence[str]) -> list[tuple[int, ...]]:
        # One call is several times faster than one for each token.
        if new := [token for token in dict.fromkeys(tokens) if token not in self._encoded]:
            self._encoded.update(
                zip(new, map(self._closed, self._processor.encode(new)), strict=True)
            )
        return list(map(self._encoded.__getitem__, tokens))

    def _closed(self, pieces: list[int]) -> tuple[int, ...]:
        """Whatever a token holds, its last piece and no other must end it."""
        *inner, last = pieces or [self._unknown]
        if not self._ending.isdisjoint(inner):
            inner = [self._unknown if piece in self._ending else piece for piece in inner]
        return (*inner, last) if last in self._ending else (*inner, last, self._end)

    def knows(self, token: str) -> bool:
        return self._fallbacks.isdisjoint(self.encode(token))

    def spelling_nats(self, token: str) -> float:
        """One piece stands for any run of unknown characters, and is shared among those runs.

        After each character, the run ends with probability 1/2. Each character is equally likely
        to be any of Unicode's, so it costs 21 bits in all.
        """
        if self._unknown not in self.encode(token):
            return 0.0
        surfaces = self._processor.encode(token, out_type=str)
        # Where SentencePiece drops or splits what it cannot read, `_closed` put the piece in.
        runs = [
            surface
            for surface, piece in zip(surfaces, self.encode(token), strict=False)
            if piece == self._unknown
        ]
        return len("".join(runs) or token) * math.log(2 * _UNICODE_CHARACTERS)

    def decode(self, pieces: Sequence[int]) -> str:
        names, is_byte = (self.entries[piece] for piece in pieces), self._processor.is_byte
        spelled = b"".join(
            bytes([_BYTES.index(name)]) if is_byte(piece) else name.encode()
            for piece, name in zip(pieces, names, strict=True)
        )
        return spelled.decode(errors="replace").removesuffix(WORD_END) or UNKNOWN

    def shown(self, token: str) -> str:
        return token

    def serialize(self) -> tuple[str, bytes]:
        return ".model", self._model


@dataclass
class Words(Vocabulary):
    """Whole words. Others fall into a class by their shape, or else into UNKNOWN."""

    entries: list[str]
    n_reserved: int  # the first entries are classes, not words
    lowercase: bool = False

    def __post_init__(self) -> None:
        self.ends_token = np.ones(len(self.entries), bool)
        numbered = [(entry, i) for i, entry in enumerate(self.entries)]
        self._classes = dict(numbered[: self.n_reserved])
        self._words = dict(numbered[self.n_reserved :])

    @classmethod
    def train(cls, counts: Counter[str], min_count: int) -> "Words":
        words = [w for w, count in counts.most_common() if count >= min_count and w != UNKNOWN]
        classes = {unknown_class(word) for word, count in counts.items() if count < min_count}
        reserved = sorted(classes | {UNKNOWN})
        return cls(reserved + words, len(reserved))

    def _cased(self, token: str) -> str:
        return token.lower() if self.lowercase else token

    def encode(self, token: str) -> tuple[int, ...]:
        token = self._cased(token)
        if token in self._words:
            return (self._words[token],)
        return (self._classes.get(unknown_class(token), self._classes[UNKNOWN]),)

    def knows(self, token: str) -> bool:
        return self._cased(token) in self._words

    def decode(self, pieces: Sequence[int]) -> str:
        return self.entries[pieces[0]]

    def shown(self, token: str) -> str:
        return self.decode(self.encode(token))

    def serialize(self) -> tuple[str, bytes]:
        fields = {
            "entries": self.entries,
            "n_reserved": self.n_reserved,
            "lowercase": self.lowercase,
        }
        return ".json", json.dumps(fields, ensure_ascii=False).encode()


def deserialize(ending: str, data: bytes) -> Vocabulary:
    return Subwords(data) if ending == ".model" else Words(**json.loads(data))


def unknown_class(word: str) -> str:
    """The Berkeley parser's simple classes, under the names that rnng-pytorch gives them."""
    stem = "cunk" if word[0].isupper() else "unk"
    if word[0].isdigit() and word[-1].isdigit():
        return f"<{stem}n>"
    if len(word) <= 3:
        return f"<{stem}>"
    for ending in ("ing", "ed", "ly", "s", "est", "er", "ion", "ory"):
        if word.endswith(ending):
            return f"<{stem}{'ER' if ending == 'er' else ending}>"
    if word.startswith("un"):
        return f"<un{stem}>"
    if word.endswith("al"):
        return f"<{stem}al>"
    return f"<{stem}{next((c for c in word[:-1] if c in '-.'), '')}>"
