"""Batches of wave schedules. Their order is a function of the seed and the epoch."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningDataModule, Trainer
from torch.utils.data import DataLoader, Dataset

from rnng.models.network.parameters import Network
from rnng.models.network.waves.corpus import Corpus
from rnng.models.network.waves.schedule import Schedule, Scheduler
from rnng.training.prepare import Prepared
from rnng.treebanks.transitions import Strategy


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
    trees: np.ndarray
    size: int
    trainer: Trainer
    seed: int | None  # None: in the treebank's order

    def __len__(self) -> int:
        return -(-len(self.trees) // self.size)

    def __iter__(self) -> Iterator[np.ndarray]:
        trees = self.trees
        if self.seed is not None:
            # On resuming, workers start while `current_epoch` is still one behind this count.
            progress: Any = self.trainer.fit_loop.epoch_progress.current
            trees = np.random.default_rng([self.seed, progress.processed]).permutation(trees)
        yield from np.array_split(trees, len(self))


class Treebanks(LightningDataModule):
    def __init__(
        self, prepared: Prepared, network: Network, batch_size: int, workers: int | None, seed: int
    ) -> None:
        super().__init__()
        self.train, self.dev = prepared.train, prepared.dev
        self.strategy, self.scheduler = network.strategy, Scheduler.of(network)
        self.batch_size, self.workers, self.seed = batch_size, workers, seed

    def train_dataloader(self) -> DataLoader[Batch]:
        return self._loader(self.train, self.batch_size, self.seed)

    def val_dataloader(self) -> DataLoader[Batch]:
        return self._loader(self.dev, max(self.batch_size, 256), None)

    def _loader(self, corpus: Corpus, size: int, seed: int | None) -> DataLoader[Batch]:
        trainer = self.trainer
        assert trainer
        workers, on_gpu = self.workers, trainer.strategy.root_device.type == "cuda"
        if workers is None:
            workers = min(4, (os.cpu_count() or 1) - 1) if on_gpu else 0
        return DataLoader(
            _Shares(corpus, self.strategy, self.scheduler, trainer.global_rank, trainer.world_size),
            batch_size=None,
            sampler=_Order(corpus.usable, size, trainer, seed),
            collate_fn=_unchanged,
            num_workers=workers,
            pin_memory=on_gpu,
            persistent_workers=workers > 0,
            generator=torch.Generator(),  # leaves the dropout stream alone
        )


def _unchanged(batch: Any) -> Any:
    return batch
