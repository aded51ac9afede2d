"""What every decoder is asked, and what it answers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import torch

from decoding.channel import Channel
from decoding.errors import InputError
from decoding.measures import LEXICAL
from decoding.options import Options
from decoding.protocol import Analysis, Measure, Searchable, Sentence


@dataclass(frozen=True)
class Job:
    device: torch.device
    dtype: torch.dtype
    n_bytes: int  # the memory budget
    spare_bytes: int = 0  # what a job too large for one chunk may take instead
    runs: int = 1
    seed: int = 0
    state: bool = False  # report the measures of the parser's state
    record: np.ndarray | None = None  # [tokens]: whether to report the analyses after each
    progress: Callable[[float], object] = lambda done: None  # told of finished sentences × runs


@dataclass
class Decoded:
    """Results for the tokens of all sentences, end to end, in the order given."""

    logp: np.ndarray  # [tokens, runs]
    measures: dict[Measure, np.ndarray] = field(default_factory=dict)  # likewise
    analyses: dict[tuple[int, int], list[Analysis]] = field(default_factory=dict)  # (token, run)

    def fill(self, tokens: np.ndarray, part: "Decoded") -> None:
        """Take the results for some of the tokens from a job that had only those."""
        self.logp[tokens] = part.logp
        for measure, values in part.measures.items():
            self.measures.setdefault(measure, np.empty_like(self.logp))[tokens] = values
        self.analyses |= {(int(tokens[i]), run): kept for (i, run), kept in part.analyses.items()}

    def charge(self, nats: np.ndarray) -> None:
        """Add to each token a cost that does not depend on the analysis."""
        self.logp -= nats[:, None]
        if LEXICAL in self.measures:
            self.measures[LEXICAL] += nats[:, None] / math.log(2)


@dataclass(frozen=True)
class Decoder(Options, ABC):
    stochastic: ClassVar[bool] = False  # whether two runs can differ

    @abstractmethod
    def decode(self, model: Searchable, sentences: Sequence[Sentence], job: Job) -> Decoded: ...

    def through(self, channel: Channel) -> "Decoder":
        """This decoder, reading through a noisy channel."""
        raise InputError("Noise needs particles: give decoder=particle or decoder=resampling.")
