"""Batches of wave schedules. Their order is a function of the seed and the epoch."""

import os
import signal
import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from pytorch_lightning import LightningDataModule
from torch.utils.data import DataLoader, Dataset

from rnng.models.network.parameters import Network
from rnng.models.network.waves.corpus import Corpus
from rnng.models.network.waves.schedule import Schedule, Scheduler
from rnng.training.options import Plan
from rnng.training.prepare import Prepared
from rnng.training.processes import STOP_SIGNALS
from rnng.treebanks.transitions import Strategy

_GRACE_SECONDS = 30


class Position(NamedTuple):
    """The next batch to train on."""

    epoch: int = 0
    batch: int = 0


@dataclass
class Batch:
    schedule: Schedule
    n_sentences: int  # over all devices
    counts: bool  # false for the stand-in on a device that the batch did not reach

    def to(self, device: torch.device, non_blocking: bool = True) -> "Batch":
        return replace(self, schedule=self.schedule.to(device))

    def pin_memory(self) -> "Batch":
        return replace(self, schedule=self.schedule.pin_memory())


@dataclass
class _Shares(Dataset[Batch]):
    """Turns the trees of a whole batch into this device's share of it."""

    corpus: Corpus
    strategy: Strategy
    scheduler: Scheduler
    rank: int
    world_size: int

    def __getitem__(self, trees: np.ndarray) -> Batch:
        mine = trees[self.rank :: self.world_size]
        derivation, n_words = self.corpus.derive(mine if len(mine) else trees[:1], self.strategy)
        return Batch(self.scheduler(derivation, n_words), len(trees), bool(len(mine)))


@dataclass
class _Order:
    """The trees of each batch. A resumed run leaves out the batches that it has had."""

    trees: np.ndarray
    size: int
    seed: int | None  # None: in the treebank's order
    start: Position

    def __post_init__(self) -> None:
        self.epoch = self.start.epoch

    def set_epoch(self, epoch: int) -> None:
        """Lightning calls this before each epoch."""
        self.epoch = epoch

    def __len__(self) -> int:
        return -(-len(self.trees) // self.size)

    def __iter__(self) -> Iterator[np.ndarray]:
        trees = self.trees
        if self.seed is not None:
            trees = np.random.default_rng([self.seed, self.epoch]).permutation(trees)
        done = self.start.batch if self.epoch == self.start.epoch else 0
        return iter(np.array_split(trees, len(self))[done:])


class Treebanks(LightningDataModule):
    def __init__(self, prepared: Prepared, network: Network, plan: Plan, start: Position) -> None:
        super().__init__()
        assert plan.data.batch_size
        self.train, self.dev = prepared.train, prepared.dev
        self.strategy, self.scheduler = network.strategy, Scheduler.of(network)
        self.batch_size, self.workers, self.seed = (
            plan.data.batch_size,
            plan.data.workers,
            plan.seed,
        )
        self.start = start

    def train_dataloader(self) -> DataLoader[Batch]:
        return self._loader(
            self.train, _Order(self.train.usable, self.batch_size, self.seed, self.start)
        )

    def val_dataloader(self) -> DataLoader[Batch]:
        return self._loader(
            self.dev, _Order(self.dev.usable, max(self.batch_size, 256), None, Position())
        )

    def _loader(self, corpus: Corpus, order: _Order) -> DataLoader[Batch]:
        trainer = self.trainer
        assert trainer
        workers, on_gpu = self.workers, trainer.strategy.root_device.type == "cuda"
        if workers is None:
            workers = min(4, (os.cpu_count() or 1) - 1) if on_gpu else 0
        return DataLoader(
            _Shares(corpus, self.strategy, self.scheduler, trainer.global_rank, trainer.world_size),
            batch_size=None,
            sampler=order,
            worker_init_fn=_outlast_signals,
            collate_fn=_unchanged,
            num_workers=workers,
            pin_memory=on_gpu,
            persistent_workers=workers > 0,
            generator=torch.Generator(),  # leaves the dropout stream alone
        )


def _outlast_signals(worker: int) -> None:
    """A scheduler signals every process, and a worker that died would stop the checkpoint."""

    def leave_later(*arguments: object) -> None:
        timer = threading.Timer(_GRACE_SECONDS, os._exit, [0])
        timer.daemon = True
        timer.start()

    for number in STOP_SIGNALS:
        signal.signal(number, leave_later if number == signal.SIGTERM else signal.SIG_IGN)


def _unchanged(batch: Any) -> Any:
    return batch
