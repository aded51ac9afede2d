"""What a user asks of a training run. configs/train.yaml explains each option."""

from dataclasses import dataclass, field
from typing import Any

from decoding.options import Options
from rnng.errors import InputError, require_choice, require_positive, require_whole
from rnng.models.network.parameters import Architecture
from rnng.options import Output, Paths, SharedOptions, WandB
from rnng.treebanks.conventions import TreebankOptions

TRAINER_DEFAULTS = {
    "max_epochs": 12,
    "accelerator": "auto",
    "devices": 1,
    "precision": "auto",
    "log_every_n_steps": 20,
}


@dataclass(frozen=True)
class DataOptions(TreebankOptions):
    train: Paths = None
    dev: Paths = None
    batch_size: int = 64
    encoding: str | None = None
    cache: bool = True
    workers: int | None = None

    def check(self) -> None:
        super().check()
        require_whole("data.batch_size", self.batch_size)
        require_whole("data.workers", self.workers or 0, least=0)
        if self.dev and not self.train:
            raise InputError("data.dev is given without data.train: name the training trees too.")


@dataclass(frozen=True)
class VocabularyOptions(Options):
    kind: str = "subword"
    size: int = 4096
    min_count: int = 2

    def check(self) -> None:
        require_choice("vocabulary.kind", self.kind, ("subword", "word"))
        require_whole("vocabulary.size", self.size)
        require_whole("vocabulary.min_count", self.min_count)

    def refuse_unused(self) -> None:
        unused, used = ("size", "min_count") if self.kind == "word" else ("min_count", "size")
        if getattr(self, unused) != (default := getattr(VocabularyOptions, unused)):
            raise InputError(
                f"vocabulary.{unused} has no effect on vocabulary.kind={self.kind}: leave it at "
                f"{default}, and give vocabulary.{used}."
            )


@dataclass(frozen=True)
class Optimization(Options):
    lr: float = 4e-3
    warmup_steps: int = 30
    weight_decay: float = 0.2
    clip: float = 5.0
    patience: int = 4

    def check(self) -> None:
        require_positive("optimizer.lr", self.lr)
        if self.clip != float("inf"):
            require_positive("optimizer.clip", self.clip)
        require_whole("optimizer.warmup_steps", self.warmup_steps, least=0)
        require_whole("optimizer.patience", self.patience)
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
    model: Architecture = Architecture()
    optimizer: Optimization = Optimization()
    trainer: dict[str, Any] = field(default_factory=lambda: dict(TRAINER_DEFAULTS))
    logger: WandB | None = None

    def check(self) -> None:
        require_whole("seed", self.seed, least=0)
        require_positive("checkpoint_minutes", self.checkpoint_minutes)
        if self.resume and (self.overwrite or not self.output):
            raise InputError("resume=true needs output= and cannot go with overwrite=true.")
