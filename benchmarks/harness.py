"""Running measurements one at a time, each in its own process."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

ROOT = Path(__file__).resolve().parents[1]


@dataclass
class Timing:
    start_up: float
    seconds: list[float]  # the first call warms up
    gib: float  # of the GPU if one was used, else of the host, over all processes
    log: str

    @property
    def warm(self) -> float:
        return median(self.seconds[1:] or self.seconds)

    @property
    def backend(self) -> str:
        """What really ran, since a fast path that fails its trial is left out."""
        return [*re.findall(r"Computed on .* with (.*)\.", self.log), "unknown"][-2:][0]

    def __str__(self) -> str:
        first = f"first call {self.seconds[0]:.2f} s, " if len(self.seconds) > 1 else ""
        return f"{self.warm:.2f} s ({first}start-up {self.start_up:.1f} s, {self.gib:.2f} GiB)"


@dataclass
class Bench:
    data: Path
    peer: Path | None
    device: str
    repeats: int
    scratch: Path
    toy: bool = False  # rehearse the GPU's work on a few sentences
    release: Path | None = None  # a checkout of an earlier one
    root: Path = ROOT  # the checkout that is measured

    @property
    def gpu_sized(self) -> bool:
        return self.device == "cuda" or self.toy

    def measure(self, kind: str, calls: Sequence[Sequence[object]]) -> Timing:
        report = self.scratch / "report.json"
        texts = json.dumps([[str(argument) for argument in call] for call in calls])
        paths = os.pathsep.join(filter(None, [str(self.root), os.getenv("PYTHONPATH")]))
        environment = os.environ | {"PYTHONPATH": paths}
        if kind in ("train", "first_step"):  # treebanks are cached, but so are downloaded models
            environment["XDG_CACHE_HOME"] = str(self.scratch)
        if kind == "peer":
            environment["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"
        done = subprocess.run(
            [sys.executable, self.root / "benchmarks" / "worker.py", report, kind, texts],
            cwd=self.scratch,
            env=environment,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            sys.exit(f"{kind} {texts} failed:\n{done.stderr[-2000:]}")
        return Timing(**json.loads(report.read_text()), log=done.stderr)

    def evaluate(self, *arguments: object, repeats: int | None = None) -> Timing:
        call = [f"device={self.device}", "output=ours.tsv", *arguments]
        return self.measure(
            "evaluate", [call] * (1 + (self.repeats if repeats is None else repeats))
        )

    def training(self, *arguments: object) -> list[object]:
        return [f"trainer.accelerator={self.device}", "output=model", "overwrite=true", *arguments]

    def write(self, name: str, lines: Sequence[object]) -> Path:
        (self.scratch / name).write_text("".join(f"{line}\n" for line in lines), "utf-8")
        return self.scratch / name


def say(what: str, result: object) -> None:
    print(f"| {what} | {result} |", flush=True)
