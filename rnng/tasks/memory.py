"""The analyses that a reader holds."""

import numpy as np

from decoding.decoder import Decoder
from rnng.errors import MOST_PICTURED_TOKENS, InputError
from rnng.models.trees import TreeModel
from rnng.options import Output, Text
from rnng.scoring import analyses
from rnng.scoring.reader import ModelSource, Reader, ReaderOptions
from rnng.scoring.scores import score
from rnng.scoring.tokens import Tokens
from rnng.stimuli.forms import read_stimuli
from rnng.stimuli.sentences import Layout
from rnng.stimuli.sources import Source
from rnng.tasks.task import Result, drawing, task


@task()
def memory(
    model: ModelSource,
    sentences: Source,
    decoder: Decoder | None = None,
    *,
    end: bool = False,
    shard: str | None = None,
    plot: Output = None,
    title: Text = None,
    layout: Layout,
    options: ReaderOptions,
) -> Result:
    """A row for each analysis after each token. The figure shows the first sentence's first run."""
    reader, stimuli = Reader(model, decoder, options), read_stimuli(sentences, layout).shard(shard)
    TreeModel.required(reader.model, "task=memory", allow_flat=True)
    tokens = Tokens(reader, stimuli, end)
    if plot and (len(stimuli.rows) > 1 or reader.runs > 1):
        n = len(stimuli.rows)
        raise InputError(f"The picture shows one run of one sentence: give runs=1 and shard=1/{n}.")
    if plot and len(tokens) > MOST_PICTURED_TOKENS:
        raise InputError(f"The picture holds up to {MOST_PICTURED_TOKENS} tokens: give fewer.")
    scores = score(reader, tokens, record=np.ones(len(tokens), bool))
    table, costs = analyses.table(scores), scores.table("token", per_run=True)
    shown = [t[(t["sentence_id"] == stimuli.first_id) & (t["run"] == 1)] for t in (table, costs)]
    return Result.of(table, reader, draw=drawing("memory", *shown, title))
