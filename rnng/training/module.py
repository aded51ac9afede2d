"""The LightningModule. Losses are joint, over actions and words, in nats a word."""

import math
import time
from dataclasses import dataclass
from typing import Any

import torch
from pytorch_lightning import LightningModule
from torch import Tensor

from decoding.randomness import digest
from rnng.errors import InputError, require_positive, require_whole
from rnng.models.network.parameters import Network
from rnng.models.network.waves.loss import TreeLoss
from rnng.training.data import Batch


@dataclass(frozen=True)
class Optimization:
    lr: float
    warmup_steps: int
    weight_decay: float
    clip: float
    patience: int

    def __post_init__(self) -> None:
        require_positive("optimizer.lr", self.lr)
        require_positive("optimizer.clip", self.clip)
        require_whole("optimizer.warmup_steps", self.warmup_steps, least=0)
        require_whole("optimizer.patience", self.patience)
        if self.weight_decay:
            require_positive("optimizer.weight_decay", self.weight_decay)


class Learner(LightningModule):
    def __init__(self, network: Network, optimization: Optimization, seed: int) -> None:
        super().__init__()
        self.loss, self.optimization, self.seed = TreeLoss(network), optimization, seed
        self.dev_loss = math.nan

    def configure_optimizers(self) -> Any:
        options = self.optimization
        # A fused step unscales float16 gradients itself, which would be too late for clipping.
        fused = getattr(self.trainer.precision_plugin, "scaler", None) is None
        return torch.optim.AdamW(
            self.parameters(), options.lr, weight_decay=options.weight_decay, fused=fused
        )

    def teardown(self, stage: str) -> None:
        self.loss.space = None  # Lightning's cycles would keep it into a sweep's next run

    def on_train_start(self) -> None:
        # Asked any earlier, Lightning would start the workers before it has restored the epoch.
        total = self.trainer.estimated_stepping_batches
        self._total_steps = total if total > 0 else math.inf  # bounded by time alone: no decay

    def on_train_epoch_start(self) -> None:
        # With a stream for each epoch, a resumed run draws what an unbroken one would.
        torch.manual_seed(digest(self.seed, self.current_epoch, self.global_rank))
        self._nats, self._words = torch.zeros((), device=self.device), 0
        self._sentences, self._started = 0, time.perf_counter()

    def training_step(self, batch: Batch, index: int) -> Tensor:
        nats = self.loss(batch.schedule).total * batch.counts
        self._nats += nats.detach()
        self._words += batch.schedule.n_words * batch.counts
        self._sentences += batch.n_sentences
        # Reading the loss makes the host wait for the GPU, so it is read seldom.
        interval = self.trainer.log_every_n_steps  # type: ignore[attr-defined]
        if (index + 1) % max(interval, 1) == 0 or index + 1 == self.trainer.num_training_batches:
            self._report()
        # DDP averages over devices; this makes the result the mean over the whole batch.
        return nats * (self.trainer.world_size / batch.n_sentences)

    def _report(self) -> None:
        loss = _finite("training", float(self._nats) / max(self._words, 1))
        speed = self._sentences / (time.perf_counter() - self._started)
        self._nats, self._words = torch.zeros_like(self._nats), 0
        self.log("train_loss", loss, prog_bar=True, logger=False)
        metrics = {"epoch": self.current_epoch, "train_loss": loss, "sentences_per_second": speed}
        for logger in self.loggers:
            logger.log_metrics(metrics, step=self.global_step)

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        options, step = self.optimization, self.global_step
        warm = min(1, (step + 1) / (options.warmup_steps + 1))
        optimizer.param_groups[0]["lr"] = options.lr * warm * max(0, 1 - step / self._total_steps)
        torch.nn.utils.clip_grad_norm_(self.parameters(), options.clip, foreach=True)

    def on_validation_epoch_start(self) -> None:
        self._dev = torch.zeros(4, dtype=torch.float64, device=self.device)

    def validation_step(self, batch: Batch, index: int) -> None:
        nats, words = self.loss(batch.schedule), batch.schedule.n_words
        sums = torch.stack([nats.actions.sum(), nats.pieces.sum()])
        self._dev += torch.cat([sums, sums.new_tensor([words, len(nats.pieces)])]) * batch.counts

    def on_validation_epoch_end(self) -> None:
        totals = self.trainer.strategy.reduce(self._dev, reduce_op="sum")
        structure, lexical, words, pieces = totals.tolist()
        self.dev_loss = _finite("dev", (structure + lexical) / words)
        self.log("dev_loss", self.dev_loss, prog_bar=True)
        self.log("dev_structure_loss", structure / words)
        self.log("dev_loss_per_piece", (structure + lexical) / pieces)


def _finite(which: str, loss: float) -> float:
    if not math.isfinite(loss):
        raise InputError(
            f"The {which} loss is not finite, so training stopped. The last good model, if there "
            "was one, is kept. Lower optimizer.lr."
        )
    return loss
