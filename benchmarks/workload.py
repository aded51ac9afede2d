"""What the rows against rnng-pytorch work on: public data, or stand-ins of the same size."""

from functools import cached_property
from pathlib import Path

import rnng
from benchmarks.harness import Bench
from rnng.models.loading import load
from rnng.tasks.syntaxgym import NOT_IN_HU_2020
from rnng.treebanks.files import read_treebank

_GUM_TREES, SILVER_TREES, _SUITE_SENTENCES, _GARDEN_PATHS = 10_224, 665_641, 3132, 208
AS_GIVEN = ("tokenize=false", "split=false")


def held_out(bench: Bench) -> list[str]:
    """Running text: sentences that no model here has seen, and that share next to no prefixes."""
    trees = read_treebank(bench.data / "treebanks/silver/test.trees.xz")
    return [" ".join(leaf.word for leaf in tree.leaves()) for tree in trees]


class Workload:
    """Without the folder of data, `english` generates its own sentences and trees."""

    def __init__(self, bench: Bench) -> None:
        self.bench, self.is_public = bench, bench.data.is_dir()
        self.model = bench.data / "checkpoints/english_top_down.pt" if self.is_public else "english"
        self.runs = 3 if bench.toy else 1000 if bench.gpu_sized else 100
        self.batch_size = 8 if bench.toy else 512 if bench.gpu_sized else 128

    def _cut(self, items: list[str]) -> list[str]:
        return items[:24] if self.bench.toy else items

    @cached_property
    def _generated(self) -> rnng.Result:
        n = 24 if self.bench.toy else _GUM_TREES
        return rnng.generate("english", n, device=self.bench.device, progress=False)

    def _sentences(self, source: object) -> list[str]:
        model, rows = load(self.model), rnng.read_stimuli(source).rows
        return [" ".join(t.text for t in model.sentences(row.text, True, False)[0]) for row in rows]

    def _suites(self, *names: str) -> list[str]:
        return self._sentences([self.bench.data / f"stimuli/syntaxgym/{n}.json" for n in names])

    def beam_sentences(self) -> list[str]:
        if not self.is_public:
            short = [text for text in self._generated["sentence"] if len(text.split()) <= 20]
            return self._cut(short[:_SUITE_SENTENCES])[:: 6 if self.bench.toy else 1]
        every = sorted(path.stem for path in self.bench.data.glob("stimuli/syntaxgym/*.json"))
        names = (
            [n for n in every if n not in NOT_IN_HU_2020] if self.bench.gpu_sized else ["npz_ambig"]
        )
        return self._cut(self._suites(*names))[:: 6 if self.bench.toy else 1]

    def filter_sentences(self) -> list[str]:
        if not self.is_public:
            return self._cut(self._sentences("garden_paths")[:_GARDEN_PATHS])
        return self._cut(self._suites(*["mvrr"] * self.bench.gpu_sized, "npz_ambig"))

    def treebank(self) -> tuple[Path, Path]:
        """Training and dev trees, one on each line, as both sides read them."""
        if self.is_public:
            gum = self.bench.data / "treebanks/gum"
            train, dev = (
                list(map(str, read_treebank(gum / f"{p}.mrg.xz"))) for p in ("train", "dev")
            )
            dev = train if self.bench.toy else dev  # a few trees lack most labels
        else:
            train = list(self._generated["tree"])
            dev = train[:1000]
        return self.bench.write("train.mrg", self._cut(train)), self.bench.write(
            "dev.mrg", self._cut(dev)
        )

    def large_treebank(self) -> tuple[Path, int]:
        """About 11 million tokens, and their number of trees."""
        if self.is_public and not self.bench.toy:
            return self.bench.data / "treebanks/silver/train-*", SILVER_TREES
        trees = self.treebank()[0].read_text("utf-8").splitlines()
        copies = 1 if self.bench.toy else SILVER_TREES // len(trees)
        return self.bench.write("large.mrg", trees * copies), len(trees) * copies
