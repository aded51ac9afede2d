"""One training run, from settings shaped like `configs/train.yaml` to a model folder."""

import inspect
import logging
import os
import sys
import time
import uuid
import warnings
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import TQDMProgressBar
from pytorch_lightning.loggers import CSVLogger, Logger, WandbLogger
from pytorch_lightning.utilities.exceptions import MisconfigurationException
from pytorch_lightning.utilities.warnings import PossibleUserWarning

from rnng.backend.buffers import no_garbage_collection
from rnng.errors import InputError, require_choice, require_whole
from rnng.files import DATA, find_files, write_bytes
from rnng.models import storage
from rnng.models.model import RNNG
from rnng.models.network.parameters import Architecture, Network
from rnng.training.checkpoints import Keeper, SafeCheckpoints
from rnng.training.data import Treebanks
from rnng.training.module import Learner, Optimization
from rnng.training.prepare import Preparation, Prepared, VocabularyOptions
from rnng.treebanks.transitions import STRATEGIES
from rnng.treebanks.treebank import Reading

log = logging.getLogger(__name__)

CHECKPOINT = Path("training") / "last.safetensors"
_OURS = {
    "self",
    "logger",
    "callbacks",
    "plugins",
    "use_distributed_sampler",
    "enable_checkpointing",
}


def train(settings: dict[str, Any]) -> Path:
    data, seed = settings["data"], settings["seed"]
    architecture = Architecture(**settings["model"])
    optimization = Optimization(**settings["optimizer"])
    require_whole("seed", seed, least=0)
    require_whole("data.batch_size", data["batch_size"])
    require_whole("data.workers", data["workers"] or 0, least=0)
    preparation = _preparation(settings)
    folder = Path(settings["output"] or _new_folder()).expanduser()
    run = {name: settings[name] for name in ("model", "vocabulary", "seed")}
    run |= {"data": [preparation.fingerprint, data["batch_size"]]}

    def save_model(result: dict[str, Any]) -> None:
        origin = {"treebanks_sha256": preparation.fingerprint, "batch_size": data["batch_size"]}
        origin |= {name: settings[name] for name in ("vocabulary", "optimizer", "trainer", "seed")}
        if not keeper.path.exists():
            write_bytes(keeper.unfinished, b"")
        storage.save(model, folder, origin | result)

    keeper = Keeper(save_model, folder / CHECKPOINT, optimization.patience, run)
    trainer = _trainer(settings, folder, keeper)
    checkpoint = _starting_point(settings, folder, keeper, trainer.is_global_zero)
    if keeper.out_of_patience:
        log.info("The run in %s has already stopped early.", folder)
        return folder

    with no_garbage_collection():  # reading makes many small objects and no cycles
        prepared = preparation.cached() if data["cache"] else preparation.run()
        torch.manual_seed(seed)
        network = Network(architecture, len(prepared.vocabulary.entries), len(prepared.labels))
        model = RNNG(
            network,
            prepared.vocabulary,
            prepared.labels,
            prepared.spelling,
            prepared.lexicon,
            prepared.limit,
        )
        treebanks = Treebanks(prepared, network, data["batch_size"], data["workers"], seed)
    if checkpoint and (folder / storage.INDEX).exists():
        _require_same_symbols(storage.load(folder), model)
    learner = Learner(network, optimization, seed)
    if trainer.is_global_zero:
        _describe(prepared, trainer)
        if not checkpoint:  # it belongs to the model that is being replaced
            keeper.path.unlink(missing_ok=True)
    for logger in trainer.loggers:
        logger.log_hyperparams(settings)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PossibleUserWarning)
        warnings.filterwarnings("ignore", ".*(LeafSpec|logger=True|log directory)")
        try:
            trainer.fit(learner, treebanks, ckpt_path=checkpoint)
        except (MisconfigurationException, ValueError) as error:
            if isinstance(error, ValueError) and "val_check_interval" not in str(error):
                raise
            raise InputError(f"A trainer option is wrong: {error}") from None
        if keeper.judged_step < trainer.global_step:  # it ended between two validations
            trainer.validate(learner, treebanks, verbose=False)
    if trainer.is_global_zero:
        if keeper.judged_step < trainer.global_step:  # validation is switched off
            save_model({"steps": trainer.global_step})
        keeper.unfinished.unlink(missing_ok=True)
        for logger in trainer.loggers:
            if isinstance(logger, WandbLogger):  # or a sweep's next cell would join this run
                logger.experiment.finish()
        log.info("Best dev loss %.3f nats a word. Decode with model=%s", keeper.best, folder)
    return folder


def _require_same_symbols(saved: RNNG, model: RNNG) -> None:
    """Another version of this package or of SentencePiece may number them differently."""
    if (saved.vocabulary.entries, saved.labels) != (model.vocabulary.entries, model.labels):
        raise InputError(
            "Cannot resume: these trees now give another vocabulary than the checkpoint's. "
            "Use the versions that began the run, or give another output."
        )


def _preparation(settings: dict[str, Any]) -> Preparation:
    data = settings["data"]
    if data["dev"] and not data["train"]:
        raise InputError("data.dev is given without data.train: name the training trees too.")
    return Preparation(
        find_files(data["train"] or DATA / "sample" / "sample.trees"),
        find_files(data["dev"]) if data["dev"] else [],
        Reading(data["tags"], data["cut_lemmas"], data["skip_bad"], data["encoding"]),
        VocabularyOptions(**settings["vocabulary"]),
        STRATEGIES[settings["model"]["strategy"]],
    )


def _new_folder() -> Path:
    return Path("runs") / f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:4]}"


def _starting_point(
    settings: dict[str, Any], folder: Path, keeper: Keeper, leads: bool
) -> Path | None:
    if settings["resume"] and (settings["overwrite"] or not settings["output"]):
        raise InputError("resume=true needs output= and cannot go with overwrite=true.")
    if settings["resume"] and keeper.path.exists():
        state = SafeCheckpoints().load_checkpoint(keeper.path)
        keeper.load_state_dict(state["callbacks"][keeper.state_key])
        return keeper.path
    if not leads:
        return None
    unfinished = settings["resume"] and keeper.unfinished.exists()
    occupied = (folder / storage.INDEX).exists() or keeper.path.exists()
    if occupied and not (settings["overwrite"] or unfinished):
        remedy = "resume=true to go on, " if keeper.path.exists() else ""
        raise InputError(
            f"{folder} already holds a model: give {remedy}another output, or overwrite=true."
        )
    if folder.exists() and not folder.is_dir():
        raise InputError(f"output={folder} is a file: name a folder.")
    return None


def _trainer(settings: dict[str, Any], folder: Path, keeper: Keeper) -> Trainer:
    options = {"num_sanity_val_steps": 0, "enable_model_summary": False} | settings["trainer"]
    for name in options.keys() - (inspect.signature(Trainer.__init__).parameters.keys() - _OURS):
        raise InputError(f"Unknown option trainer.{name}: see the options of Lightning's Trainer.")
    if options.get("gradient_clip_val"):
        raise InputError("trainer.gradient_clip_val is not used: give optimizer.clip.")
    if options["max_epochs"] == 0 or options.get("max_steps") == 0:
        raise InputError("No training is asked for: give trainer.max_epochs of at least 1.")
    if options["accelerator"] == "auto":
        options["accelerator"] = "cuda" if torch.cuda.is_available() else "cpu"
    if options["precision"] == "auto":
        on_cuda = options["accelerator"] in ("cuda", "gpu") and torch.cuda.is_available()
        has_bf16 = on_cuda and torch.cuda.is_bf16_supported(including_emulation=False)
        options["precision"] = "bf16-mixed" if has_bf16 else "32-true"
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
        logging.getLogger(f"{name}.utilities.rank_zero").setLevel(logging.WARNING)
    bar = [_ProgressBar()] if options.get("enable_progress_bar", True) else []
    try:
        return Trainer(
            **options,
            logger=_loggers(settings["logger"], folder),
            callbacks=[*bar, keeper],
            plugins=[SafeCheckpoints()],
            use_distributed_sampler=False,
        )
    except (MisconfigurationException, ValueError, TypeError) as error:
        raise InputError(f"A trainer option is wrong: {error}") from None


class _ProgressBar(TQDMProgressBar):
    def __init__(self) -> None:
        super().__init__(refresh_rate=1 if sys.stdout.isatty() else 50)


def _loggers(options: dict[str, Any], folder: Path) -> list[Logger]:
    require_choice("logger", options["name"], ("csv", "wandb"))
    loggers: list[Logger] = [CSVLogger(folder, name="logs", flush_logs_every_n_steps=1)]
    if options["name"] == "wandb":
        offline = options["offline"] or os.environ.get("WANDB_MODE") == "offline"
        project, entity = options["project"], options["entity"]
        loggers.append(
            WandbLogger(project=project, entity=entity, offline=offline, save_dir=folder.absolute())
        )
    return loggers


def _describe(prepared: Prepared, trainer: Trainer) -> None:
    for note in prepared.notes:
        log.warning("%s", note)
    log.info(
        "Training on %s trees (%s words, %s vocabulary entries, %d labels) on %s.",
        *(
            f"{n:,}"
            for n in (
                len(prepared.train.usable),
                (prepared.train.symbols >= 0).sum(),
                len(prepared.vocabulary.entries),
            )
        ),
        len(prepared.labels),
        trainer.strategy.root_device.type,
    )
