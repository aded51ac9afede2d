"""The settings that follow from the size of the data, where the user gives none.

`benchmarks/defaults.py` sets them against a search, and docs/training.md has its results.
"""

from collections import Counter
from dataclasses import replace

import numpy as np

from rnng.text.vocabulary import Subwords
from rnng.training.options import Groups, VocabularyOptions

# Between these numbers of training words a setting is interpolated, and beyond them it stays.
_WORDS = (5e3, 5e4, 2e5, 1e6, 1e7)
_SETTINGS = {
    "pieces": (96, 512, 1024, 3072, 8192),
    "batch_words": (140, 500, 820, 2000, 17000),
    "width": (128, 256, 256, 256, 256),
    "layers": (1, 1, 1, 1, 2),
    "dropout": (0.3, 0.3, 0.25, 0.15, 0.1),
    "lr": (3.2e-2, 1.6e-2, 1.2e-2, 8e-3, 4e-3),
    "weight_decay": (0.5, 0.5, 0.3, 0.12, 0.05),
    "epochs": (24, 14, 10, 8, 12),
}
# A model that keeps its vocabulary has little to learn, and much to forget.
_ADAPTING = {"lr": 5e-4, "weight_decay": 0.0, "epochs": 4}
# On the few distinct words of a toy grammar, a higher rate can leave a network stuck.
_FEW_TYPES, _TOY_RATE = 300, 8e-3


def _at(name: str, n_words: int) -> float:
    return float(np.exp(np.interp(np.log(n_words), np.log(_WORDS), np.log(_SETTINGS[name]))))


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")


def for_vocabulary(options: VocabularyOptions, counts: Counter[str]) -> VocabularyOptions:
    if options.like or options.kind == "word":
        return options
    # Every character needs a piece, and some scripts have thousands.
    size = max(32 * round(_at("pieces", counts.total()) / 32), Subwords.least_size(counts))
    return replace(options, kind="subword", size=options.size or size)


def for_network(n_words: int, n_sentences: int, n_types: int, adapts: bool) -> Groups:
    values = {name: _at(name, n_words) for name in _SETTINGS} | (_ADAPTING if adapts else {})
    if n_types < _FEW_TYPES:
        values["lr"] = min(values["lr"], _TOY_RATE)
    width, epochs = 32 * round(values["width"] / 32), round(values["epochs"])
    batch_size = max(1, round(_rounded(values["batch_words"] * n_sentences / n_words)))
    return {
        "data": {"batch_size": batch_size},
        "model": {
            "embedding": width,
            "hidden": width,
            "layers": round(values["layers"]),
            "dropout": _rounded(values["dropout"]),
        },
        "optimizer": {
            "lr": _rounded(values["lr"]),
            "weight_decay": _rounded(values["weight_decay"]),
            # The loss is noisy until the rate has fallen, so a long run must wait longer.
            "patience": max(4, epochs // 2),
        },
        "trainer": {"max_epochs": epochs},
    }
