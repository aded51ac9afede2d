"""Keeps the best model, stops early, and remembers what a run was begun with."""

import math
from collections.abc import Callable
from typing import Any

from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import Callback

from rnng.errors import InputError
from rnng.training.module import Learner


class Keeper(Callback):
    """The model is saved before the checkpoint: a run killed between the two saves it again."""

    def __init__(
        self,
        save_model: Callable[[dict[str, Any]], None],
        patience: int,
        identity: dict[str, Any],
        settings: dict[str, Any],
    ) -> None:
        """A resumed run must have the same `identity`, and may have other `settings`."""
        self.save_model, self.patience, self.identity = save_model, patience, identity
        self.best, self.stale, self.judged_step = math.inf, 0, 0
        self.settings = settings
        self.history = [{"from_step": 0} | settings]

    def state_dict(self) -> dict[str, Any]:
        state = {"best": self.best, "stale": self.stale, "step": self.judged_step}
        return state | {"run": self.identity, "history": self.history}

    def resume(self, state: dict[str, Any], step: int) -> None:
        changed = [name for name, value in state["run"].items() if self.identity[name] != value]
        if changed == ["symbols"]:
            raise InputError(
                "Cannot resume: these trees now give another vocabulary than the checkpoint's. "
                "Use the versions that began the run, or give another output."
            )
        if changed:
            raise InputError(
                f"Cannot resume: the settings for {', '.join(n for n in changed if n != 'symbols')}"
                " differ from the checkpoint's. Repeat the first command, or give another output."
            )
        self.best, self.stale, self.judged_step = state["best"], state["stale"], state["step"]
        self.history = state.get("history", self.history)
        if self.history[-1] | self.settings != self.history[-1]:
            self.history = [*self.history, {"from_step": step} | self.settings]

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
