"""Keeping the best model, stopping early, and checkpoints that hold no pickles."""

import json
import logging
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins.io import CheckpointIO

from rnng.errors import InputError
from rnng.files import PathLike, replacing
from rnng.training.module import Learner

log = logging.getLogger(__name__)


class SafeCheckpoints(CheckpointIO):
    """Lightning's state as one safetensors file, with its structure as JSON in the header."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: PathLike, storage_options: Any = None
    ) -> None:
        tensors: dict[str, torch.Tensor] = {}

        def pack(value: Any) -> Any:
            if isinstance(value, torch.Tensor):
                tensors[str(len(tensors))] = value.detach().cpu().contiguous()
                return {"tensor": str(len(tensors) - 1)}
            if isinstance(value, dict):  # as pairs, since JSON would turn number keys into text
                return {"pairs": [[key, pack(item)] for key, item in value.items()]}
            return [pack(item) for item in value] if isinstance(value, list | tuple) else value

        structure = json.dumps(pack(checkpoint))
        with replacing(path) as temporary:
            safetensors.torch.save_file(tensors, temporary, {"structure": structure})

    def load_checkpoint(
        self, path: PathLike, map_location: Any = None, weights_only: bool | None = None
    ) -> dict[str, Any]:
        def unpack(value: Any) -> Any:
            if isinstance(value, dict) and "tensor" in value:
                return file.get_tensor(value["tensor"]).clone()
            if isinstance(value, dict):
                return {key: unpack(item) for key, item in value["pairs"]}
            return [unpack(item) for item in value] if isinstance(value, list) else value

        try:
            with safetensors.safe_open(path, "pt") as file:
                return unpack(json.loads(file.metadata()["structure"]))
        except (safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{path} is damaged ({error}): start again with overwrite=true."
            ) from None

    def remove_checkpoint(self, path: PathLike) -> None:
        Path(path).unlink(missing_ok=True)


class Keeper(Checkpoint):
    """Saves the model when the dev loss improves, and a checkpoint after each whole epoch.

    The model goes first: a run killed between the two repeats the epoch and saves it again.
    """

    def __init__(
        self, save_model: Callable[[dict[str, Any]], None], path: Path, patience: int, run: Any
    ) -> None:
        self.save_model, self.path, self.patience, self.run = save_model, path, patience, run
        self.best, self.stale, self.judged_step = math.inf, 0, 0
        self._epoch_is_whole = False
        # Marks a model that has no checkpoint yet, and that resuming may therefore replace.
        self.unfinished = path.with_name("unfinished")

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best, "stale": self.stale, "step": self.judged_step, "run": self.run}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        changed = [name for name, value in self.run.items() if state_dict["run"].get(name) != value]
        if changed:
            raise InputError(
                f"Cannot resume: the settings for {', '.join(changed)} differ from the "
                "checkpoint's. "
                "Repeat the first command, or give another output."
            )
        self.best, self.stale = state_dict["best"], state_dict["stale"]
        self.judged_step = state_dict["step"]

    @property
    def out_of_patience(self) -> bool:
        return self.stale >= self.patience

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        assert isinstance(pl_module, Learner)
        if trainer.sanity_checking:
            return
        self.judged_step, self.stale = trainer.global_step, self.stale + 1
        if pl_module.dev_loss < self.best:
            self.best, self.stale = pl_module.dev_loss, 0
            if trainer.is_global_zero:
                self.save_model({"dev_loss": self.best, "steps": trainer.global_step})
        trainer.should_stop |= self.out_of_patience

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        self._epoch_is_whole = batch_idx + 1 == trainer.num_training_batches

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._epoch_is_whole:
            trainer.save_checkpoint(self.path, weights_only=False)
            self.unfinished.unlink(missing_ok=True)
