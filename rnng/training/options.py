"""What a user asks of a training run. configs/train.yaml explains each option.

An option that is None is derived from the data, or taken over from the run that is resumed.
"""

import os
from dataclasses import dataclass, field, replace
from typing import Any

from decoding.options import Options
from rnng.errors import InputError, require_choice, require_positive, require_whole
from rnng.files import PathLike
from rnng.models.network.parameters import Architecture
from rnng.options import Output, Paths, SharedOptions, WandB
from rnng.treebanks.conventions import TreebankOptions

Groups = dict[str, dict[str, Any]]  # values by group and name

_HIGHEST_ORDER = 12
TRAINER_DEFAULTS: dict[str, Any] = {
    "max_epochs": None,
    "accelerator": "auto",
    "devices": 1,
    "precision": "auto",
    "log_every_n_steps": 20,
}


def _require_whole_if_given(options: Options, group: str, *names: str) -> None:
    for name in names:
        if (value := getattr(options, name)) is not None:
            require_whole(f"{group}.{name}", value)


@dataclass(frozen=True)
class DataOptions(TreebankOptions):
    train: Paths = None
    dev: Paths = None
    batch_size: int | None = None
    encoding: str | None = None
    cache: bool = True
    workers: int | None = None

    def check(self) -> None:
        super().check()
        _require_whole_if_given(self, "data", "batch_size")
        require_whole("data.workers", self.workers or 0, least=0)
        if self.dev and not self.train:
            raise InputError("data.dev is given without data.train: name the training trees too.")


@dataclass(frozen=True)
class VocabularyOptions(Options):
    kind: str | None = None
    size: int | None = None
    min_count: int = 2
    like: PathLike | None = None

    def check(self) -> None:
        require_choice("vocabulary.kind", self.kind or "subword", ("subword", "word"))
        _require_whole_if_given(self, "vocabulary", "size", "min_count")

    def refuse_unused(self, kind: str) -> None:
        """`kind` is what the model has unless it is told otherwise."""
        kind = self.kind or kind
        used = {"like"} if self.like else {"kind", "min_count" if kind == "word" else "size"}
        for name in self.given() - used:
            cause = "with vocabulary.like" if self.like else f"on vocabulary.kind={kind}"
            raise InputError(f"vocabulary.{name} has no effect {cause}: leave it out.")

    def recorded(self) -> dict[str, Any]:
        own = {"kind": self.kind, "size": self.size, "min_count": self.min_count}
        return own | ({"like": os.fspath(self.like)} if self.like else {})


@dataclass(frozen=True)
class NetworkOptions(Options):
    strategy: str | None = None
    embedding: int | None = None
    hidden: int | None = None
    layers: int | None = None
    dropout: float | None = None
    init: PathLike | None = None

    def check(self) -> None:
        self.architecture()

    def architecture(self) -> Architecture:
        return Architecture(**{name: getattr(self, name) for name in self.given() - {"init"}})


@dataclass(frozen=True)
class NGramOptions(Options):
    order: int = 5

    def check(self) -> None:
        require_whole("model.order", self.order)
        if self.order > _HIGHEST_ORDER:
            raise InputError(f"model.order={self.order}: give at most {_HIGHEST_ORDER}.")


@dataclass(frozen=True)
class PCFGOptions(Options):
    parents: bool = False


MODELS = {"rnng": NetworkOptions, "ngram": NGramOptions, "pcfg": PCFGOptions}


@dataclass(frozen=True)
class Optimization(Options):
    lr: float | None = None
    warmup_steps: int = 30
    weight_decay: float | None = None
    clip: float = 5.0
    patience: int | None = None

    def check(self) -> None:
        if self.lr is not None:
            require_positive("optimizer.lr", self.lr)
        if self.clip != float("inf"):
            require_positive("optimizer.clip", self.clip)
        require_whole("optimizer.warmup_steps", self.warmup_steps, least=0)
        _require_whole_if_given(self, "optimizer", "patience")
        if self.weight_decay:
            require_positive("optimizer.weight_decay", self.weight_decay)


@dataclass(frozen=True)
class Plan(SharedOptions):
    output: Output = None
    resume: bool = False
    overwrite: bool = False
    seed: int = 0
    checkpoint_minutes: float = 5.0
    fast_paths: bool = True
    data: DataOptions = DataOptions()
    vocabulary: VocabularyOptions = VocabularyOptions()
    model: NetworkOptions | NGramOptions | PCFGOptions = NetworkOptions()
    optimizer: Optimization = Optimization()
    trainer: dict[str, Any] = field(default_factory=lambda: dict(TRAINER_DEFAULTS))
    logger: WandB | None = None

    def check(self) -> None:
        require_whole("seed", self.seed, least=0)
        require_positive("checkpoint_minutes", self.checkpoint_minutes)
        if self.resume and (self.overwrite or not self.output):
            raise InputError("resume=true needs output= and cannot go with overwrite=true.")
        if not self.resume:  # a run that has begun with them must be able to end
            self.vocabulary.refuse_unused(
                "word" if isinstance(self.model, PCFGOptions) else "subword"
            )
        if not isinstance(self.model, NetworkOptions):
            self._refuse_steps()

    def _refuse_steps(self) -> None:
        unused = [f"optimizer.{name}" for name in self.optimizer.given()]
        unused += [f"data.{name}" for name in self.data.given() & {"batch_size", "workers"}]
        unused += [f"trainer.{k}" for k, v in self.trainer.items() if v != TRAINER_DEFAULTS.get(k)]
        unused += self.given() & {"resume", "seed", "checkpoint_minutes", "fast_paths", "logger"}
        for name in unused:
            raise InputError(f"{name} has no effect on a model that is only counted: leave it out.")
        if isinstance(self.model, PCFGOptions) and self.vocabulary.kind == "subword":
            raise InputError("model=pcfg reads whole words: leave out vocabulary.kind.")

    @property
    def network(self) -> NetworkOptions:
        assert isinstance(self.model, NetworkOptions)
        return self.model

    def left_open(self, values: Groups) -> Groups:
        """Those of these values for which this plan has none."""
        own = {"trainer": self.trainer} | {
            g: vars(getattr(self, g)) for g in values if g != "trainer"
        }
        if (self.trainer.get("max_steps") or -1) > 0:  # no number of epochs may cut those short
            values = values | {"trainer": {"max_epochs": -1}}
        return {
            group: {name: value for name, value in some.items() if own[group].get(name) is None}
            for group, some in values.items()
        }

    def filled(self, values: Groups) -> "Plan":
        """With these values wherever this plan has none."""
        changes: dict[str, Any] = {
            group: self.trainer | some
            if group == "trainer"
            else replace(getattr(self, group), **some)
            for group, some in self.left_open(values).items()
        }
        return replace(self, **changes)
