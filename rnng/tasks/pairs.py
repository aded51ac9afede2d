"""Accuracy on minimal pairs."""

import pandas as pd

from decoding.decoder import Decoder
from rnng.scoring.frames import beside
from rnng.scoring.reader import ModelSource, Reader, ReaderOptions
from rnng.scoring.scores import score
from rnng.scoring.tokens import Tokens
from rnng.stimuli.pairs import read_pairs
from rnng.stimuli.sources import Source
from rnng.stimuli.table_files import FileOptions
from rnng.tasks.task import Result, task

_TIE_BITS = 1e-4  # rounding differs by this much between batches, and must not decide a pair


@task()
def pairs(
    model: ModelSource,
    source: Source,
    decoder: Decoder | None = None,
    *,
    good: str | None = None,
    bad: str | None = None,
    per_pair: bool = False,
    end: bool = False,
    files: FileOptions,
    options: ReaderOptions,
) -> Result:
    """A row for each `suite`, with the share of its pairs whose good sentence is the cheaper one.

    `source` is BLiMP's JSON Lines, or a table with the columns `good` and `bad`. A tie is wrong.
    """
    reader = Reader(model, decoder, options)
    theirs, stimuli = read_pairs(source, good, bad, files)
    totals = score(reader, Tokens(reader, stimuli, end)).table("sentence")
    good_bits, bad_bits = totals["surprisal_bits"].to_numpy().reshape(-1, 2).T
    ours = pd.DataFrame({"good_bits": good_bits, "bad_bits": bad_bits})
    ours["unknown"] = totals["unknown"].to_numpy().reshape(-1, 2).any(1)
    ours["correct"] = good_bits + _TIE_BITS < bad_bits
    if per_pair:
        return Result.of(beside(theirs, ours), reader)
    suites = ours.groupby(theirs["suite"], sort=False)["correct"]
    table = suites.agg(items="size", accuracy="mean").reset_index()
    table.loc[len(table)] = ["mean", len(ours), table["accuracy"].mean()]
    return Result.of(table, reader)
