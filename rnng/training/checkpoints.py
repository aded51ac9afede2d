"""When to write checkpoints: by epoch, by time and on a signal."""

import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins.io import CheckpointIO

from rnng.errors import Stopped
from rnng.files import PathLike
from rnng.training import checkpoint_file
from rnng.training.data import Position
from rnng.training.folder import slurm_job
from rnng.training.processes import STOP_SIGNALS, handling


class SafeCheckpoints(CheckpointIO):
    """Has Lightning use our file, which holds no pickles."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: PathLike, storage_options: Any = None
    ) -> None:
        checkpoint_file.save(checkpoint, path)

    def load_checkpoint(
        self, path: PathLike, map_location: Any = None, weights_only: bool | None = None
    ) -> dict[str, Any]:
        return checkpoint_file.load(path)

    def remove_checkpoint(self, path: PathLike) -> None:
        Path(path).unlink(missing_ok=True)


def position_of(checkpoint: dict[str, Any]) -> Position:
    loop = checkpoint["loops"]["fit_loop"]
    epochs = loop["epoch_progress"]["current"]
    batches = loop["epoch_loop.batch_progress"]["current"]
    within_epoch = epochs["started"] > epochs["processed"]
    return Position(epochs["processed"], batches["processed"] if within_epoch else 0)


class Checkpointer(Checkpoint):
    """Writes only between steps, where a run can be taken up exactly. A signal waits till then."""

    def __init__(self, path: Path, minutes: float, after_saving: Callable[[], None]) -> None:
        self.path, self.seconds, self.after_saving = path, 60 * minutes, after_saving
        self._signal, self._epoch_is_whole = 0, False
        self._handlers = ExitStack()

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self._earlier = {number: signal.getsignal(number) for number in STOP_SIGNALS}

    def on_load_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        """Close an epoch that has ended, or under max_steps Lightning would skip the next."""
        if position_of(checkpoint).batch == 0:
            loop = checkpoint["loops"]["fit_loop"]
            batches = loop["epoch_loop.batch_progress"]
            batches |= {"current": dict.fromkeys(batches["current"], 0), "is_last_batch": False}
            for count in loop["epoch_progress"].values():
                count["completed"] = count["processed"]

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # Lightning has just set its own handlers, under which SIGTERM would exit with status 0.
        heeded = [number for number in STOP_SIGNALS if self._earlier[number] != signal.SIG_IGN]
        self._handlers.enter_context(handling(heeded, self._note))
        self._signal = signal.SIGTERM if trainer.received_sigterm else 0
        self._saved_at = time.monotonic()

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._handlers.close()

    def on_exception(
        self, trainer: Trainer, pl_module: LightningModule, exception: BaseException
    ) -> None:
        self._handlers.close()

    def _note(self, number: int, frame: object) -> None:
        self._signal = number

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        done, interval = batch_idx + 1, trainer.val_check_batch or 0
        self._epoch_is_whole = done == trainer.num_training_batches
        # A resumed run would lack half-summed gradients, and skip a validation that was due.
        validates = interval > 1 and done % interval == 0
        if self._epoch_is_whole or validates or done % trainer.accumulate_grad_batches:
            return
        is_due = trainer.should_stop or time.monotonic() - self._saved_at > self.seconds
        self._save_if_wanted(trainer, is_due)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._epoch_is_whole:
            self._save_if_wanted(trainer, is_due=True)

    def _save_if_wanted(self, trainer: Trainer, is_due: bool) -> None:
        wishes = [int(self._signal), int(is_due)]
        if trainer.world_size > 1:  # all processes must do the same
            together = torch.tensor(wishes, device=trainer.strategy.root_device)
            wishes = trainer.strategy.reduce(together, reduce_op="max").tolist()
        if any(wishes):
            trainer.save_checkpoint(self.path, weights_only=False)
            self.after_saving()
            self._saved_at = time.monotonic()
        if wishes[0]:
            self._signal = 0
            self._obey(signal.Signals(wishes[0]), trainer)

    def _obey(self, number: signal.Signals, trainer: Trainer) -> None:
        if callable(handler := self._earlier[number]) and number != signal.SIGINT:
            handler(number, None)  # such as submitit's, which requeues the job itself
            return
        remedy = "Repeat the command with resume=true to go on"
        if number.name == "SIGUSR1" and (job := slurm_job()) and trainer.is_global_zero:
            requeued = subprocess.call(["scontrol", "requeue", job]) == 0
            remedy = "The job is requeued, and will go on" if requeued else remedy
        raise Stopped(
            number,
            f"{number.name} stopped training after step {trainer.global_step}, before the model "
            f"was finished. {remedy} from {self.path}.",
        )
