"""A run's folder: who may write in it, and whether there is something to go on from."""

import json
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock

from rnng.errors import InputError
from rnng.files import sha256, write_bytes
from rnng.models import storage
from rnng.models.network.model import RNNG
from rnng.models.spelled import VocabularyModel
from rnng.text.vocabulary import Vocabulary
from rnng.training import checkpoint_file
from rnng.training.options import Plan


class RunFolder:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.path = Path(plan.output or _new_name(plan)).expanduser()
        self.private = self.path / "training"
        self.checkpoint = self.private / "last.safetensors"
        self._unfinished = self.private / "unfinished"  # marks a model with no checkpoint yet
        self._job = self.private / "job"  # names the SLURM job that trains here

    @property
    def _is_requeued(self) -> bool:
        """A requeued job repeats its command, and must neither be refused nor start afresh."""
        restarted = int(os.environ.get("SLURM_RESTART_COUNT", 0)) > 0
        return restarted and self._job.exists() and self._job.read_text() == slurm_job()

    @property
    def resumes(self) -> bool:
        return (self.plan.resume or self._is_requeued) and self.checkpoint.exists()

    def require_free(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"output={self.path} is a file: name a folder.")
        is_ours = self._is_requeued or (self.plan.resume and self._unfinished.exists())
        occupied = (self.path / storage.INDEX).exists() or self.checkpoint.exists()
        if occupied and not (self.resumes or self.plan.overwrite or is_ours):
            remedy = "resume=true to go on, " if self.checkpoint.exists() else ""
            raise InputError(
                f"{self.path} already holds a model: give {remedy}another output, or "
                "overwrite=true."
            )

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the folder against other runs. The lock ends with the process, however it ends."""
        self.private.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.private / "lock")
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(
                f"Another run is training in {self.path}: wait for it, or give another output."
            ) from None
        try:
            self.require_free()
            yield
        finally:
            lock.release()

    def begin(self) -> None:
        """Called at the first step, so that a run which cannot start changes nothing."""
        if not self.resumes:  # it belongs to the model that is being replaced
            self.checkpoint.unlink(missing_ok=True)
        if job := slurm_job():
            write_bytes(self._job, job.encode())

    def load_checkpoint(self) -> dict[str, Any]:
        checkpoint = checkpoint_file.load(self.checkpoint)
        state = checkpoint["callbacks"]["Keeper"]
        # The first release kept these two in the model beside the checkpoint.
        if "history" not in state and (self.path / storage.INDEX).exists():
            origin = json.loads((self.path / storage.INDEX).read_bytes())["origin"]
            state["history"] = [{"from_step": 0} | {k: origin[k] for k in ("optimizer", "trainer")}]
            model = storage.load(self.path)
            state["run"]["symbols"] = symbols_hash(model) if isinstance(model, RNNG) else None
        return checkpoint

    def vocabulary_of(self, state: dict[str, Any]) -> Vocabulary | None:
        """That of the checkpoint whose keeper has this state, if its model was saved yet."""
        with suppress(InputError):
            model = storage.load(self.path)
            if isinstance(model, RNNG) and symbols_hash(model) == state["run"].get("symbols"):
                return model.vocabulary
        return None

    def save(self, model: VocabularyModel, origin: dict[str, Any]) -> None:
        if not self.checkpoint.exists():
            write_bytes(self._unfinished, b"")
        storage.save(model, self.path, origin | {"finished": False})

    def note_checkpoint(self) -> None:
        self._unfinished.unlink(missing_ok=True)

    def finish(self) -> None:
        storage.amend_origin(self.path, {"finished": True})
        self._unfinished.unlink(missing_ok=True)


def symbols_hash(model: RNNG) -> str:
    """Another version of this package or of SentencePiece may number them differently."""
    return sha256(json.dumps([model.vocabulary.entries, model.labels]).encode())


def slurm_job() -> str | None:
    """The name by which SLURM knows this job, which a requeued job keeps."""
    if "SLURM_ARRAY_JOB_ID" in os.environ:
        return f"{os.environ['SLURM_ARRAY_JOB_ID']}_{os.environ['SLURM_ARRAY_TASK_ID']}"
    return os.environ.get("SLURM_JOB_ID")


def _new_name(plan: Plan) -> Path:
    if job := slurm_job():  # a requeued job must find its folder again
        step = Path("runs") / f"job-{job}-{sha256(repr(plan).encode())[:4]}"
        if int(os.environ.get("SLURM_RESTART_COUNT", 0)) or not (step / storage.INDEX).exists():
            return step
    return Path("runs") / f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:4]}"
