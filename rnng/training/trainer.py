"""From a user's options to Lightning's Trainer."""

import inspect
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import Callback, TQDMProgressBar
from pytorch_lightning.loggers import CSVLogger, Logger, WandbLogger
from pytorch_lightning.utilities.exceptions import MisconfigurationException, SIGTERMException
from pytorch_lightning.utilities.warnings import PossibleUserWarning

from decoding.options import converted
from rnng.backend.devices import choose_device
from rnng.errors import InputError, Stopped, require_whole
from rnng.logs import Unbreakable
from rnng.options import WandB
from rnng.training.checkpoints import SafeCheckpoints
from rnng.training.folder import RunFolder
from rnng.training.options import TRAINER_DEFAULTS
from rnng.training.processes import Place

# Options of the Trainer that would have no effect here, each with what serves instead.
_REPLACED = {
    "gradient_clip_val": "give optimizer.clip",
    "gradient_clip_algorithm": "optimizer.clip limits the norm",
    "default_root_dir": "give output",
    "logger": "give logger=csv or logger=wandb",
    "enable_checkpointing": "give checkpoint_minutes",
    "use_distributed_sampler": "each batch is shared among the devices",
    "overfit_batches": "give the same few trees as data.train and data.dev",
    **dict.fromkeys(["callbacks", "plugins", "model_registry", "self"], "leave it out"),
}
_STRATEGIES = ("auto", "ddp", "ddp_find_unused_parameters_true", "ddp_find_unused_parameters_false")


def checked_options(given: dict[str, Any]) -> dict[str, Any]:
    """Needs no GPU, so a login node can check the jobs that it submits."""
    options = TRAINER_DEFAULTS | given
    known = inspect.signature(Trainer.__init__).parameters
    for name in options.keys() - known.keys():
        raise InputError(f"Unknown option trainer.{name}: see the options of Lightning's Trainer.")
    for name in options.keys() & _REPLACED.keys():
        raise InputError(f"trainer.{name} is not used: {_REPLACED[name]}.")
    if options.get("strategy", "auto") not in _STRATEGIES:
        raise InputError(f"trainer.strategy={options['strategy']} is not supported: leave it out.")
    if options["max_epochs"] == 0 or 0 in (
        options.get("max_steps"),
        options.get("limit_train_batches"),
    ):
        raise InputError("No training is asked for: give trainer.max_epochs of at least 1.")
    require_whole("trainer.accumulate_grad_batches", options.get("accumulate_grad_batches", 1))
    # Elsewhere Lightning tells 1.0, a share, from 1, a count.
    counts = options.keys() & {"max_epochs", "max_steps", "devices", "log_every_n_steps"}
    return options | {name: converted(name, options[name], int) for name in counts}


def with_device(options: dict[str, Any], place: Place) -> dict[str, Any]:
    """The options with `auto` replaced by what will really be used."""
    accelerator, devices = options["accelerator"], options["devices"]
    if accelerator in ("auto", "cuda", "gpu"):
        index = devices[0] if isinstance(devices, list) else 0
        name = "auto" if accelerator == "auto" else "cuda"
        # A task that shares its node tests its own GPU, and stays off the others'.
        index = max(index, min(place.rank_on_node, torch.cuda.device_count() - 1))
        accelerator = choose_device(name, "trainer.accelerator", index).type
    precision = options["precision"]
    if precision == "auto":
        has_bf16 = accelerator == "cuda" and torch.cuda.get_device_capability(index) >= (8, 0)
        precision = "bf16-mixed" if has_bf16 else "32-true"
    return options | {"accelerator": accelerator, "precision": precision}


def build(
    options: dict[str, Any], folder: RunFolder, place: Place, callbacks: list[Callback]
) -> Trainer:
    # A file or a pipe gets a line of progress now and then, and not one for each step.
    bar = TQDMProgressBar(refresh_rate=1 if sys.stdout.isatty() else 50)
    options = {"num_sanity_val_steps": 0, "enable_model_summary": False, **options}
    try:
        return Trainer(
            **options,
            logger=_loggers(folder.plan.logger, folder.path),
            callbacks=[*[bar] * options.get("enable_progress_bar", True), *callbacks],
            plugins=[SafeCheckpoints(), place],
            use_distributed_sampler=False,
            default_root_dir=folder.private,  # under SLURM it would load any hpc_ckpt_* there
        )
    except (MisconfigurationException, ValueError, TypeError) as error:
        raise InputError(f"A trainer option is wrong: {error}") from None


def _loggers(wandb: WandB | None, folder: Path) -> list[Logger]:
    loggers: list[Logger] = [CSVLogger(folder, name="logs", flush_logs_every_n_steps=1)]
    if wandb:
        offline = wandb.offline or os.environ.get("WANDB_MODE") == "offline"
        where = {"project": wandb.project, "entity": wandb.entity}
        loggers.append(WandbLogger(**where, offline=offline, save_dir=folder.absolute()))  # type: ignore[arg-type]
    return loggers


@contextmanager
def contained() -> Iterator[None]:
    """Keep Lightning's chatter, errors and global switches from reaching the caller."""
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
        logging.getLogger(f"{name}.utilities.rank_zero").setLevel(logging.WARNING)
    was_deterministic = torch.are_deterministic_algorithms_enabled()
    try:
        with warnings.catch_warnings(), redirect_stdout(Unbreakable(sys.stdout)):  # type: ignore[type-var]
            warnings.simplefilter("ignore", PossibleUserWarning)
            warnings.filterwarnings("ignore", ".*(LeafSpec|logger=True|log directory)")
            yield
    except SIGTERMException:
        raise Stopped(15, "SIGTERM stopped training before the model was finished.") from None
    except (MisconfigurationException, ValueError) as error:
        if isinstance(error, ValueError) and "val_check_interval" not in str(error):
            raise
        raise InputError(f"A trainer option is wrong: {error}") from None
    finally:
        if torch.are_deterministic_algorithms_enabled() != was_deterministic:
            torch.use_deterministic_algorithms(was_deterministic)
