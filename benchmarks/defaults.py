"""python -m benchmarks.defaults DATA [--only SIZE ...]: the derived settings against a search.

Each rival run changes a few of the defaults by a factor. Runs are kept in the output folder, so the
command can be stopped and repeated.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np

import rnng
from benchmarks.harness import say
from rnng.treebanks.conventions import TreebankOptions
from rnng.treebanks.files import read_treebank

_LANGUAGES = {
    "english": ("silver/train-00.trees.xz", TreebankOptions()),
    "spanish": ("spanish/cess_esp.tbf.xz", TreebankOptions(skip_bad=True, label_parts=1)),
    "icelandic": ("icepahc/*.psd", TreebankOptions()),
}
_DEV_WORDS = 5000
# CESS-ESP has only 184 thousand words besides its dev set.
_SIZES = [f"{name}-{n}" for name in ("english", "spanish") for n in (5, 50, 200)]
_SIZES += ["english-1000", "icelandic-1000"]
_RIVALS: dict[str, dict[str, float]] = {
    "slower": {"optimizer.lr": 0.5, "vocabulary.size": 2},
    "faster": {"optimizer.lr": 2},
    "freer": {"model.dropout": 0.5, "optimizer.weight_decay": 0.5, "data.batch_size": 2},
    "longer": {"trainer.max_epochs": 2},
    "deeper": {"model.layers": 2, "optimizer.lr": 0.5},
}


def _trees(data: Path, size: str, folder: Path) -> list[str]:
    """The options that name a random sample of this size, and the language's one dev set."""
    language, thousands = size.split("-")
    name, options = _LANGUAGES[language]
    treebank = read_treebank(data / "treebanks" / name, options)
    treebank = treebank.part(np.random.default_rng(0).permutation(len(treebank)))
    cuts = (
        treebank.lengths().cumsum().searchsorted([_DEV_WORDS, _DEV_WORDS + 1000 * int(thousands)])
    )
    folder.mkdir(parents=True, exist_ok=True)
    dev, train, _ = np.split(np.arange(len(treebank)), cuts)
    for part, trees in {"dev": dev, "train": train}.items():
        (folder / part).write_text("\n".join(map(str, treebank.part(trees))), "utf-8")
    return [f"data.train={folder / 'train'}", f"data.dev={folder / 'dev'}"]


def _run(folder: Path, options: list[str]) -> dict[str, Any]:
    """Its settings by their names on the command line, and its dev loss."""
    quick = ["trainer.precision=bf16-mixed", "trainer.enable_progress_bar=false"]
    index = json.loads(
        (rnng.train(*options, *quick, output=folder, resume=True) / "model.json").read_bytes()
    )
    origin = index["origin"]
    groups = origin | {"model": index["architecture"], "data": origin}
    names = {name for factors in _RIVALS.values() for name in factors}
    found = {name: groups[name.split(".")[0]][name.split(".")[1]] for name in names}
    return found | {"loss": origin["dev_loss"]}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.defaults")
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=_SIZES, default=_SIZES)
    parser.add_argument("--rivals", nargs="*", choices=_RIVALS, default=list(_RIVALS))
    parser.add_argument("--output", type=Path, default=Path("runs/defaults"))
    options = parser.parse_args()
    for size in options.only:
        trees = _trees(options.data, size, options.output / size)
        ours = _run(options.output / size / "defaults", trees)
        say(f"{size}, defaults", f"{ours['loss']:.3f}")
        for rival in options.rivals:
            changed = [f"{k}={type(ours[k])(ours[k] * by)}" for k, by in _RIVALS[rival].items()]
            loss = _run(options.output / size / rival, trees + changed)["loss"]
            say(f"{size}, {' '.join(changed)}", f"{loss:.3f} ({loss / ours['loss'] - 1:+.1%})")


if __name__ == "__main__":
    main()
