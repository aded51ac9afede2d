"""python -m benchmarks DATA [--peer CHECKOUT] [--release CHECKOUT] [--only PART ...]"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch

from benchmarks import (
    against_minicons,
    against_peer,
    against_release,
    features,
    overheads,
    rounds,
    scale,
    splitting,
)
from benchmarks.harness import Bench, say

PARTS: dict[str, Callable[[Bench], None]] = {
    "decoding": against_peer.decoding,
    "training": lambda bench: say("Training", against_peer.training(bench)),
    "running_text": against_peer.running_text,
    "preparation": against_peer.preparation,
    "start_up": against_peer.start_up,
    "minicons": against_minicons.language_models,
    "resampling": against_release.resampling,
    "study": against_release.study,
    "cores": overheads.cores,
    "measures": overheads.measures,
    "word_table": overheads.word_table,
    "rounds": rounds.rounds,
    "features": features.features,
    "datasets": features.datasets,
    "shapes": features.shapes,
    "splitting": splitting.splitting,
    "scale": scale.scale,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("data", type=Path, help="the folder of treebanks, stimuli and checkpoints")
    parser.add_argument("--peer", type=Path, help="a checkout of rnng-pytorch")
    parser.add_argument("--release", type=Path, help="a checkout of an earlier release")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--repeats", type=int, default=3)
    default_device = "cuda" if torch.cuda.is_available() else "cpu"
    parser.add_argument("--device", choices=["cpu", "cuda"], default=default_device)
    options = parser.parse_args()
    print(f"torch {torch.__version__} on {options.device}, {torch.get_num_threads()} threads\n")
    print("| Work | Result |\n| --- | --- |")
    data, peer, release = (x and x.resolve() for x in (options.data, options.peer, options.release))
    for name in options.only:
        with tempfile.TemporaryDirectory() as scratch:
            PARTS[name](
                Bench(data, peer, options.device, options.repeats, Path(scratch), release=release)
            )


if __name__ == "__main__":
    main()
