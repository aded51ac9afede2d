"""Runs a sweep's jobs: here, one after another, or through the launcher that Hydra was given."""

import logging
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from hydra._internal.callbacks import Callbacks
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.types import HydraContext
from omegaconf import DictConfig

from rnng.configuration.composing import Composer, Settings
from rnng.configuration.overrides import quoted
from rnng.errors import InputError
from rnng.files import DATA
from rnng.logs import show_logs

log = logging.getLogger(__name__)

Job = Callable[[], object]


class UnfinishedError(InputError):
    """A launcher's job failed, timed out or was killed."""


def has_launcher(settings: Settings) -> bool:
    return settings.composed.hydra.runtime.choices["hydra/launcher"] != "basic"


def launch(jobs: list[Job], composer: Composer, settings: Settings, folder: Path) -> None:
    """`folder` gets the launcher's logs."""
    if not jobs or not has_launcher(settings):
        for number in range(len(jobs)):
            _run(jobs, number)
        return
    config, folder = settings.composed.copy(), folder.absolute()
    # Each job composes its config again, from the overrides that are listed in this one.
    place = str(folder).replace("${", "\\${")
    config.hydra.sweep.dir = place
    config.hydra.overrides.hydra += [
        f"hydra.sweep.dir={quoted(place)}",
        "hydra/job_logging=none",
        "hydra.output_subdir=null",
    ]
    # Jobs must find this copy of the package, installed or not.
    os.environ["PYTHONPATH"] = os.pathsep.join(
        filter(None, [os.getenv("PYTHONPATH"), str(DATA.parents[1])])
    )
    own = list(config.hydra.overrides.task)
    try:
        with composer.initialized():
            context = HydraContext(GlobalHydra.instance().config_loader(), Callbacks(config))
            launcher = Plugins.instance().instantiate_launcher(
                context, partial(_run_job, jobs), config
            )
            returns = launcher.launch([[*own, f"+job={n}"] for n in range(len(jobs))], 0)
        for job_return in returns:
            job_return.return_value  # noqa: B018 (reading it raises what the job raised)
    except HydraException as error:
        raise InputError(f"Hydra: {error}") from None
    except RuntimeError as error:
        if not type(error).__module__.startswith("submitit") and "srun" not in str(error):
            raise
        cause = " ".join(str(error).strip().splitlines()[:2])[:300]
        raise UnfinishedError(
            f"A job did not finish ({cause}). Its log is under {folder}."
        ) from None


def _run_job(jobs: list[Job], config: DictConfig) -> None:
    show_logs()
    _run(jobs, config.job)


def _run(jobs: list[Job], number: int) -> None:
    log.info("Cell %d of %d", number + 1, len(jobs))
    jobs[number]()


def progress_of(names: list[str], finished: list[bool]) -> str:
    def some(wanted: bool) -> str:
        found = [name for name, is_done in zip(names, finished, strict=True) if is_done == wanted]
        return "; ".join(found[:12] + ["…"] * (len(found) > 12)) or "none"

    return f"{sum(finished)} of {len(names)} cells are finished: {some(True)}. Left: {some(False)}."


def name_of(label: dict[str, object]) -> str:
    return " ".join(f"{key}={value}" for key, value in label.items() if value is not None)
