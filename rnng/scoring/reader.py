"""A model with a decoder: the simulated reader that every task runs."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
import torch
from tqdm import tqdm

from decoding.beam import Beam
from decoding.decoder import Decoded, Decoder, Job
from decoding.noise.noise import Noise
from rnng.backend import choice, devices
from rnng.errors import (
    MAX_TOKEN_CHARACTERS,
    InputError,
    require_positive,
    require_whole,
)
from rnng.files import PathLike
from rnng.models import loading
from rnng.models.protocol import Model, Request
from rnng.options import MODEL, SharedOptions
from rnng.scoring import company
from rnng.text.tokenizer import TypedToken

log = logging.getLogger(__name__)

ModelSource = Annotated[Model | PathLike, MODEL]
_PRECISIONS = {"float32": torch.float32, "float64": torch.float64, "bf16": torch.bfloat16}
_MOST_RESULTS = 10**9  # tokens × runs


@dataclass(frozen=True)
class RunOptions(SharedOptions):
    """How any model is run. configs/options/run.yaml explains each."""

    seed: int = 0
    device: str = "auto"
    precision: Literal["float32", "float64", "bf16"] = "float32"
    memory_gib: float | None = None
    fast_paths: bool = True
    tokenize: bool = True
    split: bool = True
    progress: bool = True

    def check(self) -> None:
        require_whole("seed", self.seed, least=0)
        devices.check_name(self.device)
        if self.memory_gib is not None:
            require_positive("memory_gib", self.memory_gib)


@dataclass(frozen=True)
class ReaderOptions(RunOptions):
    noise: Noise | None = None
    runs: int = 1
    word_end: bool = True

    def check(self) -> None:
        super().check()
        require_whole("runs", self.runs)


class Reader:
    def __init__(self, model: ModelSource, decoder: Decoder | None, options: RunOptions) -> None:
        self.model = model if isinstance(model, Model) else loading.load(model)
        self.decoder, self.options = decoder or Beam(), ReaderOptions(**vars(options))
        self.model.check(self.decoder, self.options.noise)
        self.provenance: dict[str, str] = {}  # what has really been used

    @property
    def runs(self) -> int:
        """A decoder without chance is one reader, however many are asked for."""
        return self.options.runs if self.decoder.stochastic else 1

    @property
    def chosen(self) -> list[str]:
        """The options that are not at their defaults."""
        names = sorted(self.options.given() - {"seed", "progress"})
        names += ["decoder"] * (self.decoder != Beam())
        return names + ["model"] * (self.model.name != loading.DEFAULT)

    def require_unchosen(self, reason: str) -> None:
        """Where no model will run, an option for one must not seem to have taken effect."""
        if self.chosen:
            raise InputError(f"{self.chosen[-1]} has no effect, because {reason}: leave it out.")

    def sentences(self, line: str, origin: str) -> list[list[TypedToken]]:
        """A line's sentences, refused at once if they are past the limits."""
        if max(map(len, line.split()), default=0) > MAX_TOKEN_CHARACTERS:
            raise InputError(
                f"{origin}: a word has over {MAX_TOKEN_CHARACTERS} characters. Split it."
            )
        sentences = self.model.sentences(line, self.options.tokenize, self.options.split)
        if not sentences[0]:
            raise InputError(f"{origin}: the sentence is empty. Fill it in or remove it.")
        if max(map(len, sentences)) > (most := self.model.most_tokens):
            raise InputError(f"{origin}: a sentence has over {most} tokens. Split it.")
        return sentences

    @contextmanager
    def working(self) -> Iterator[Job]:
        """Choose the device, and afterwards say what was really used."""
        options = self.options
        device = devices.choose_device(options.device)
        budget = devices.memory_budget(device, options.memory_gib)
        with choice.computing(device, options.fast_paths) as usage, choice.full_precision(device):
            yield Job(device, _PRECISIONS[options.precision], *budget, self.runs, options.seed)
        used = {"model_sha256": self.model.sha256, **self.model.facts} | usage.record()
        if used != self.provenance and options.progress:
            log.info("Computed on %(device)s with %(backend)s.", used)
        self.provenance = used

    def decode(
        self,
        sentences: Sequence[Sequence[str]],
        end: bool = False,
        state: bool = False,
        record: np.ndarray | None = None,
    ) -> Decoded:
        """`record` says for each token, ends included, whether to report its analyses."""
        if state and not self.model.state_measures:
            raise InputError(f"{self.model.name} builds no trees, so it has no state to measure.")
        if sum(len(sentence) + end for sentence in sentences) * self.runs > _MOST_RESULTS:
            raise InputError(f"Over {_MOST_RESULTS:,} tokens × runs: lower runs, or use shard=i/n.")
        hidden = None if self.options.progress else True  # None: shown on a terminal
        total = len(sentences) * self.runs
        with (
            self.working() as job,
            tqdm(total=total, unit=" readings", delay=2, leave=False, disable=hidden) as bar,
        ):
            job = replace(job, state=state, record=record, progress=bar.update)
            decoded = company.score(
                self.model,
                sentences,
                Request(self.decoder, self.options.noise, end, job, self.options.word_end),
            )
        is_sound = ~np.isnan(decoded.logp) if self.model.allows_zero else np.isfinite(decoded.logp)
        if not is_sound.all():
            raise InputError(
                "The model gave a probability that is not a number: check its weights."
            )
        return decoded
