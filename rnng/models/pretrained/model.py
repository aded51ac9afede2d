"""Word probabilities from a causal language model.

Most such models mark where a word starts, so its pieces alone do not say that it has ended. A
word's probability is that of its pieces, times that of a boundary after it, over that of the
boundary before it (Pimentel & Meister 2024; Oh & Schuler 2024).
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch

from decoding.decoder import Decoded
from rnng.errors import InputError
from rnng.models.pretrained.predictor import Predicted, Predictor
from rnng.models.protocol import Model, Request
from rnng.text.tokenizer import TypedToken, words_of


class Pretrained(Model):
    """Its tokens are the words as typed, each with the space before it. A text is one stretch."""

    most_tokens = 1_000_000

    def __init__(self, name: str, network: Any, tokenizer: Any) -> None:
        self.name, self.network, self.tokenizer = name, network, tokenizer
        if not tokenizer.is_fast:
            raise InputError(f"The tokenizer of {name} cannot say which word each piece is from.")
        self.end = tokenizer.eos_token_id
        self.start = self.end if tokenizer.bos_token_id is None else tokenizer.bos_token_id
        if self.start is None or not _is_causal(network, self.start):
            raise InputError(
                f"{name} does not read from left to right after a start token, so it gives no "
                "surprisal: use a causal language model, such as openai-community/gpt2."
            )

    def sentences(self, line: str, tokenize: bool, split: bool) -> list[list[TypedToken]]:
        # A comma or a stop stands apart only because it is a region or a treebank's token.
        spaced = (
            word if not i or (tokenize and not word.strip(",.")) else f" {word}"
            for i, word in enumerate(words_of(line))
        )
        return [[TypedToken(word, i) for i, word in enumerate(spaced)]]

    def shown(self, token: str) -> str:
        return token.lstrip()

    def knows(self, token: str) -> bool:
        unknown = self.tokenizer.unk_token_id
        return unknown in (None, self.end) or unknown not in self._encode([token])["input_ids"][0]

    def score(self, sentences: Sequence[Sequence[str]], request: Request) -> Decoded:
        if request.end and self.end is None:
            raise InputError(f"{self.name} has no token that ends a text: leave out end=true.")
        encoded = self._encode(["".join(words) for words in sentences])
        texts = [(self.start, *pieces) for pieces in encoded["input_ids"]]
        # A model that was trained with a start token in every window needs it there.
        repeats_start = self.tokenizer("a")["input_ids"][0] == self.start
        predictor = Predictor(self.network, self._is_boundary, self.end, repeats_start, request.job)
        logp = []
        for words, text, offsets, predicted in zip(
            sentences, texts, encoded["offset_mapping"], predictor(texts), strict=True
        ):
            firsts = self._first_pieces(words, np.array(offsets).reshape(-1, 2))
            own = np.append(np.add.reduceat(predicted.piece, firsts), predicted.end[-1])
            if request.word_end:
                own += self._word_ends(words, firsts, predicted, bool(self._is_boundary[text[1]]))
            logp.append(own[: len(words) + request.end])
        return Decoded(np.concatenate(logp).clip(max=0)[:, None])

    @staticmethod
    def _word_ends(
        words: Sequence[str], firsts: np.ndarray, predicted: Predicted, starts_spaced: bool
    ) -> np.ndarray:
        """For each word and the end: the log of the boundary after it over the one before it."""
        is_apart = np.array([word[0] == " " for word in words[1:]] + [True])
        after = predicted.boundary[[*firsts[1:], -1]] * is_apart
        before = np.append(predicted.opening[firsts], predicted.boundary[-1])
        before[1:] *= is_apart
        if not starts_spaced:  # a first word is then known to begin with no boundary
            before[0] = np.log(-np.expm1(before[0]))
        return np.append(after, 0) - before

    def _encode(self, texts: list[str]) -> Any:
        """Whatever a user typed is text, even if it spells a special token."""
        return self.tokenizer(
            texts,
            add_special_tokens=False,
            split_special_tokens=True,
            return_offsets_mapping=True,
            verbose=False,
        )

    def _first_pieces(self, words: Sequence[str], offsets: np.ndarray) -> np.ndarray:
        stops = np.cumsum(list(map(len, words)))
        owners = stops.searchsorted(offsets[:, 1].clip(min=offsets[:, 0] + 1))
        firsts = owners.searchsorted(np.arange(len(words)))
        if len(lost := np.setdiff1d(np.arange(len(words)), owners)) or len(
            lost := owners[stops.searchsorted(offsets[:, 0], "right") < owners]
        ):
            raise InputError(
                f"{self.name} has no pieces for {words[lost[0]].strip()!r} alone, so that "
                "word has no surprisal of its own: use another model."
            )
        return firsts

    @cached_property
    def _is_boundary(self) -> torch.Tensor:
        """For each piece, whether it shows that the word before it has ended."""
        before = self._encode(["a"])["input_ids"][0]
        pairs = [[*before, piece] for piece in range(len(self.tokenizer))]
        texts = self.tokenizer.backend_tokenizer.decode_batch(pairs, skip_special_tokens=False)
        return torch.tensor(
            [text.lstrip()[1:2].isspace() or i == self.end for i, text in enumerate(texts)]
        )


@torch.inference_mode()
def _is_causal(network: Any, start: int) -> bool:
    """transformers also loads BERT as a language model, and it would see the word to predict."""
    logits = network(input_ids=torch.tensor([[start, 1, 2], [start, 1, 3]])).logits
    return torch.allclose(logits[0, :2], logits[1, :2], atol=1e-3)
