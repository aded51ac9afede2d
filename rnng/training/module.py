"""The LightningModule. Losses are joint, over actions and words, in nats a word."""

import math
import time
from typing import Any

import torch
from pytorch_lightning import LightningModule
from torch import Tensor

from decoding.randomness import digest
from rnng.errors import InputError
from rnng.models.network.parameters import Network
from rnng.models.network.waves.loss import TreeLoss
from rnng.training.data import Batch
from rnng.training.options import Optimization


class Learner(LightningModule):
    def __init__(self, network: Network, optimization: Optimization, seed: int) -> None:
        super().__init__()
        self.loss, self.optimization, self.seed = TreeLoss(network), optimization, seed
        self.dev_loss = math.nan
        self._first_step = 0
        self._streams: list[Tensor] = []  # each process's random state at the checkpoint

    def configure_optimizers(self) -> Any:
        options = self.optimization
        assert options.lr and options.weight_decay is not None
        # A fused step unscales float16 gradients itself, which would be too late for clipping.
        fused = getattr(self.trainer.precision_plugin, "scaler", None) is None
        optimizer = torch.optim.AdamW(
            self.parameters(), options.lr, weight_decay=options.weight_decay, fused=fused
        )
        # A checkpoint gives the optimiser its moments, and this run gives it its settings.
        optimizer.register_load_state_dict_pre_hook(
            lambda own, stored: stored | {"param_groups": own.state_dict()["param_groups"]}
        )
        total = self.trainer.estimated_stepping_batches
        total = total if total > 0 else math.inf  # a run that only time limits has no decay

        def rate(steps_here: int) -> float:
            step = self._first_step + steps_here
            return min(1, (step + 1) / (options.warmup_steps + 1)) * max(0, 1 - step / total)

        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, rate)
        return [optimizer], [{"scheduler": scheduler, "interval": "step"}]

    def configure_gradient_clipping(self, *arguments: Any, **options: Any) -> None:
        # Lightning's own clipping refuses a fused optimiser under mixed precision.
        torch.nn.utils.clip_grad_norm_(self.parameters(), self.optimization.clip, foreach=True)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["lr_schedulers"] = []  # the rate follows from the step
        state = self._generator().get_state()
        streams = self.trainer.strategy.all_gather(state.to(self.device)).view(-1, len(state))
        checkpoint["random_states"] = {self.device.type: [row.clone() for row in streams.cpu()]}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self._first_step = checkpoint["global_step"]
        device_type = self.trainer.strategy.root_device.type
        self._streams = checkpoint.get("random_states", {}).get(device_type, [])

    def _generator(self) -> torch.Generator:
        on_gpu = self.device.type == "cuda"
        return (
            torch.cuda.default_generators[self.device.index] if on_gpu else torch.default_generator
        )

    def teardown(self, stage: str) -> None:
        self.loss.space = None  # Lightning's cycles would keep it into a sweep's next run

    def on_train_start(self) -> None:
        # A run that resumes within an epoch is not told of that epoch's start.
        self.on_train_epoch_start()
        if self.global_rank < len(self._streams):
            self._generator().set_state(self._streams[self.global_rank])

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
