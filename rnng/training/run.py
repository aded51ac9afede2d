"""One network's training run, from its plan to a model folder."""

import json
import logging
import os
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import LambdaCallback
from pytorch_lightning.loggers import WandbLogger

from rnng.backend import choice
from rnng.backend.devices import describe
from rnng.models.network.model import RNNG
from rnng.models.network.parameters import Network
from rnng.training import trainer as lightning
from rnng.training.checkpoints import Checkpointer, position_of
from rnng.training.data import Position, Treebanks
from rnng.training.folder import RunFolder, symbols_hash
from rnng.training.keeper import Keeper
from rnng.training.module import Learner
from rnng.training.options import Plan
from rnng.training.prepare import Prepared
from rnng.training.processes import Place, launch
from rnng.training.settling import settle
from rnng.training.start import initialise

log = logging.getLogger(__name__)

_CELLS_PER_SYMBOL = 50  # about four in each of a dozen epochs


def train(plan: Plan) -> Path:
    folder, place = RunFolder(plan), Place.given()
    options = lightning.with_device(lightning.checked_options(plan.trainer), place)
    with lightning.contained():
        trainer = lightning.build(options, folder, place, [])
    place.require_matching(trainer.num_devices, trainer.num_nodes)
    folder.require_free()
    plan, prepared, earlier = settle(plan, folder, announce=place.rank == 0)
    options["max_epochs"] = options["max_epochs"] or plan.trainer["max_epochs"]
    run = _Run(plan, options, folder, prepared, earlier)
    if trainer.num_devices > place.n_processes:
        launch(run, trainer.num_devices)
    else:
        run(place)
    return folder.path


@dataclass
class _Run:
    """What each of a run's processes does. The first one alone writes."""

    plan: Plan
    options: dict[str, Any]  # of the Trainer
    folder: RunFolder
    prepared: Prepared
    earlier: RNNG | None  # whose weights it starts from

    def __call__(self, place: Place) -> None:
        plan, folder = self.plan, self.folder
        with folder.claimed() if place.rank == 0 else nullcontext(), lightning.contained():
            self.model = self._new_model()
            assert plan.optimizer.patience
            self.keeper = Keeper(self._save, plan.optimizer.patience, *self._settings())
            saver = Checkpointer(folder.checkpoint, plan.checkpoint_minutes, folder.note_checkpoint)
            starter = LambdaCallback(
                on_train_start=lambda *_: None if place.rank else folder.begin()
            )
            trainer = lightning.build(self.options, folder, place, [starter, self.keeper, saver])
            start = self._resume() if folder.resumes else None
            if self.keeper.out_of_patience:
                log.info("The run in %s has already stopped early.", folder.path)
            else:
                with choice.computing(trainer.strategy.root_device, plan.fast_paths) as self.usage:
                    self._fit(trainer, start)
            if place.rank == 0:
                folder.finish()
                best = self.keeper.best
                log.info("Best dev loss %.3f nats a word. Decode with model=%s", best, folder.path)

    def _new_model(self) -> RNNG:
        data = self.prepared
        torch.manual_seed(self.plan.seed)
        vocabulary, spelling, lexicon = data.language
        architecture = self.plan.network.architecture()
        network = Network(architecture, len(vocabulary.entries), len(data.labels))
        model = RNNG(network, vocabulary, data.labels, spelling, lexicon, data.limit)
        initialise(model, data.train.piece_counts(), self.earlier)
        return model

    def _settings(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Those that a resumed run must keep, and those that it may change."""
        plan = self.plan
        fixed = {
            "model": asdict(plan.network.architecture()),
            "model.init": plan.network.init and os.fspath(plan.network.init),
            "vocabulary": plan.vocabulary.recorded(),
            "seed": plan.seed,
            "data": [self.prepared.fingerprint, plan.data.batch_size],
            "symbols": symbols_hash(self.model),
        }
        return fixed, {"optimizer": asdict(plan.optimizer), "trainer": self.options}

    def _resume(self) -> Position:
        checkpoint = self.folder.load_checkpoint()
        self.keeper.resume(checkpoint["callbacks"]["Keeper"], checkpoint["global_step"])
        return position_of(checkpoint)

    def _fit(self, trainer: Trainer, start: Position | None) -> None:
        plan, network = self.plan, self.model.network
        # By one epoch, so that a resumed run computes as the one that it continues did.
        choice.expect(_CELLS_PER_SYMBOL * len(self.prepared.train.symbols))
        learner = Learner(network, plan.optimizer, plan.seed)
        treebanks = Treebanks(self.prepared, network, plan, start or Position())
        if trainer.is_global_zero:
            self._announce(trainer, start)
        for logger in trainer.loggers:
            logger.log_hyperparams(asdict(plan, dict_factory=_plain))
        trainer.fit(learner, treebanks, ckpt_path=self.folder.checkpoint if start else None)
        if self.keeper.judged_step < trainer.global_step:  # it ended between two validations
            trainer.validate(learner, treebanks, verbose=False)
        if trainer.is_global_zero:
            if self.keeper.judged_step < trainer.global_step:  # validation is switched off
                self._save({"steps": trainer.global_step})
            log.info("Computed on %(device)s with %(backend)s.", self.usage.record())
            for logger in trainer.loggers:
                if isinstance(logger, WandbLogger):  # or a sweep's next cell would join this run
                    logger.experiment.finish()

    def _announce(self, trainer: Trainer, start: Position | None) -> None:
        log.info(
            "Training on %s sentences with %s vocabulary entries, on %d × %s in %s.",
            f"{len(self.prepared.train.usable):,}",
            f"{len(self.model.vocabulary.entries):,}",
            trainer.world_size,
            describe(trainer.strategy.root_device),
            self.options["precision"],
        )
        if start:
            log.info("Resuming at batch %d of epoch %d.", start.batch + 1, start.epoch + 1)
        elif self.plan.resume:
            log.info("%s has no checkpoint, so training starts afresh.", self.folder.path)

    def _save(self, result: dict[str, Any]) -> None:
        plan, earlier, history = self.plan, self.earlier, self.keeper.history
        origin = {
            "treebanks_sha256": self.prepared.fingerprint,
            "batch_size": plan.data.batch_size,
            "vocabulary": plan.vocabulary.recorded(),
            **({"init": {"model": earlier.name, "sha256": earlier.sha256}} if earlier else {}),
            "seed": plan.seed,
            **self.keeper.settings,
            **({"history": history} if len(history) > 1 else {}),
            **self.usage.record(),
        }
        self.folder.save(self.model, origin | result)


def _plain(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Loggers write YAML and JSON, in which a Path would be a pickled object."""
    return json.loads(json.dumps(dict(pairs), default=str))
