"""A model with a decoder: the simulated reader that every study runs."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import torch
from tqdm import tqdm

from decoding.beam import Beam
from decoding.noise import DeletionNoise, EditNoise, Entry
from decoding.particles import ParticleFilter
from decoding.protocol import END, Arena, Token
from decoding.search import Decoded, Record, Search
from rnng.errors import (
    MAX_SENTENCE_TOKENS,
    MAX_TOKEN_CHARACTERS,
    InputError,
    require_choice,
    require_positive,
    require_whole,
)
from rnng.models.model import Model
from rnng.text import tokenizer

if TYPE_CHECKING:
    from rnng.models.pcfg.grammar import PCFG

log = logging.getLogger(__name__)

_PRECISIONS = {"float32": torch.float32, "float64": torch.float64, "bf16": torch.bfloat16}
_MOST_RESULTS = 10**9  # tokens × runs


@dataclass(frozen=True)
class Exact:
    """True prefix probabilities, for PCFGs."""

    stochastic = False


@dataclass
class Parser:
    model: Model
    decoder: Beam | ParticleFilter | Exact = Beam()  # noqa: RUF009 (it is frozen)
    noise: EditNoise | DeletionNoise | None = None
    runs: int = 1
    seed: int = 0
    device: str = "auto"
    precision: str = "float32"
    memory_gib: float | None = None
    tokenize: bool = True
    split: bool = True
    progress: bool = True

    def __post_init__(self) -> None:
        require_whole("runs", self.runs)
        require_whole("seed", self.seed, least=0)
        require_choice("precision", self.precision, _PRECISIONS)
        if self.noise and not isinstance(self.decoder, ParticleFilter):
            raise InputError("Noise needs particles: give decoder=particle or decoder=resampling.")
        if isinstance(self.decoder, Exact) and not self.model.can_fail:
            raise InputError("decoder=exact needs a PCFG: for an RNNG, use many particles.")
        self._device = _device(self.device)
        gib = self._default_gib() if self.memory_gib is None else self.memory_gib
        require_positive("memory_gib", gib)
        self._bytes = int(gib * 2**30)
        self.encode = self.model.vocabulary.encode

    def _default_gib(self) -> float:
        if self._device.type != "cuda":
            return 2.0
        return min(6, 0.6 * torch.cuda.get_device_properties(self._device).total_memory / 2**30)

    def _spare_bytes(self) -> float:
        """What a large job may take where the user has set no budget."""
        on_gpu = self._device.type == "cuda"
        return 0.3 * torch.cuda.mem_get_info(self._device)[0] if on_gpu else 0

    def _make_room(self, beam: Beam, n_sentences: int) -> None:
        """A round costs the host the same at any size, so a GPU should get few, large chunks."""
        chunks = n_sentences * beam.demand(1, self.arena.n_actions)[0] / self.arena.capacity
        wanted = int(min(self._bytes * chunks * 1.01, self._spare_bytes()))
        if wanted > self._bytes:
            self._bytes = wanted
            del self.arena

    @cached_property
    def arena(self) -> Arena:
        return self.model.arena(self._bytes // 2, self._device, _PRECISIONS[self.precision])

    @property
    def grammar(self) -> "PCFG":
        from rnng.models.pcfg.grammar import PCFG

        assert isinstance(self.model, PCFG)
        return self.model

    def sentences(self, line: str, origin: str) -> list[list[tokenizer.Token]]:
        """A line's sentences, refused at once if they are past the limits."""
        if max(map(len, line.split()), default=0) > MAX_TOKEN_CHARACTERS:
            raise InputError(
                f"{origin}: a word has over {MAX_TOKEN_CHARACTERS} characters. Split it."
            )
        sentences = self.model.tokenizer(line, self.tokenize, self.split)
        if not sentences[0]:
            raise InputError(f"{origin}: the sentence is empty. Fill it in or remove it.")
        if max(map(len, sentences)) > MAX_SENTENCE_TOKENS:
            raise InputError(
                f"{origin}: a sentence has over {MAX_SENTENCE_TOKENS} tokens. Split it."
            )
        return sentences

    def decode(
        self,
        sentences: Sequence[Sequence[str]],
        end: bool = False,
        state: bool = False,
        record: Record = "none",
    ) -> Decoded:
        """Decode sentences of tokens. A decoder without chance is run once, whatever `runs` is."""
        encoded = [[*map(self.encode, sentence), *[END] * end] for sentence in sentences]
        runs = self.runs if self.decoder.stochastic else 1
        if sum(map(len, encoded)) * runs > _MOST_RESULTS:
            raise InputError(f"Over {_MOST_RESULTS:,} tokens × runs: lower runs, or use shard=i/n.")
        if isinstance(self.decoder, Exact):
            if state or record != "none":
                raise InputError("decoder=exact keeps no analyses to report: use a wide beam.")
            return self._exact(encoded)
        decoder = self.decoder
        if isinstance(decoder, Beam) and self.memory_gib is None:
            self._make_room(decoder, len(encoded))
        if self.noise and isinstance(decoder, ParticleFilter):
            decoder = replace(decoder, channel=self.noise.channel(self.lexicon()))
        # A CPU is fastest while the working arrays stay in its caches.
        working = min(self._bytes // 2, 2**27) if self._device.type == "cpu" else self._bytes // 2
        search = Search(self.arena, decoder, self.seed, working, state, record)
        hidden = None if self.progress else True  # None: shown on a terminal
        with tqdm(
            total=len(encoded) * runs, unit=" readings", delay=2, leave=False, disable=hidden
        ) as bar:
            decoded = search(encoded, runs, bar.update)
        if np.isnan(decoded.logp).any() or not (
            self.model.can_fail or np.isfinite(decoded.logp).all()
        ):
            raise InputError(
                "The model gave a probability that is not a number: check its weights."
            )
        return decoded

    def lexicon(self) -> list[Entry]:
        return [Entry(word, self.encode(word), n) for word, n in self.model.lexicon.items()]

    def _exact(self, sentences: list[list[Token]]) -> Decoded:
        from rnng.models.pcfg.chart import Chart

        chart = Chart(self.grammar)
        return Decoded(np.concatenate([chart.logp(sentence) for sentence in sentences])[:, None])


def _device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = str(name).partition(":")
    require_choice("device", kind, ("auto", "cpu", "cuda"))
    if index and not index.isdigit():
        raise InputError(f"device={name}: write it as in cuda:0.")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise InputError(f"device={name}: PyTorch sees no such GPU. Give device=cpu.")
    return torch.device(name)
