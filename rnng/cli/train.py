"""`train.py`: one run, or a sweep in which each cell trains into a folder of its own."""

import json
from argparse import Namespace
from dataclasses import replace
from functools import partial
from pathlib import Path

from rnng.cli import cells, launching
from rnng.configuration.composing import Composer
from rnng.configuration.overrides import Overrides
from rnng.errors import InputError
from rnng.models.storage import INDEX
from rnng.tasks.train import SIGNATURE, carry_out, plan_of


def run(flags: Namespace, overrides: Overrides) -> None:
    composer = Composer("train", lambda _: SIGNATURE.flat, flags.config_name, flags.config_dir)
    settings, swept = cells.compose_cells(composer, flags, overrides)
    if flags.cfg:
        cells.show(settings[0], flags.cfg)
        return
    plans = [plan_of(each.options()) for each in settings]
    if swept is None and not launching.has_launcher(settings[0]):
        carry_out(plans[0])
        return
    if not plans[0].output:
        raise InputError("A sweep needs output=FOLDER, under which each model gets its own.")
    labels = [cells.label(each, swept or []) for each in settings]
    folders = [Path(plan.output or "").expanduser() for plan in plans]
    jobs_folder = folders[0] / "jobs"
    if len(set(folders)) < len(folders):  # unless the name itself varies, as with ${seed}
        folders = [f / _folder_name(label) for f, label in zip(folders, labels, strict=True)]
    elif len(folders) == 1 and any(folders[0].glob(f"*/{INDEX}")):
        raise InputError(
            f"{folders[0]} holds the models of a sweep: to train one of them alone, leave out -m "
            "and give its own folder as output."
        )
    plans = [replace(plan, output=str(f)) for plan, f in zip(plans, folders, strict=True)]
    from rnng.training.trainer import checked_options  # Lightning is slow to import

    for plan in plans:  # so that a login node refuses what the jobs would
        checked_options(plan.trainer)
    try:
        jobs: list[launching.Job] = [partial(carry_out, plan) for plan in plans]
        launching.launch(jobs, composer, settings[0], jobs_folder)
    except launching.UnfinishedError as error:
        progress = launching.progress_of(list(map(str, folders)), list(map(_is_finished, folders)))
        raise InputError(f"{error} {progress} Repeat the command with resume=true.") from None


def _folder_name(label: dict[str, object]) -> str:
    return "_".join(f"{key}-{value}" for key, value in label.items()).replace("/", "-")


def _is_finished(folder: Path) -> bool:
    index = folder / INDEX
    return index.exists() and json.loads(index.read_bytes())["origin"].get("finished", False)
