"""Sentences drawn from a model."""

import pandas as pd

from decoding.protocol import Room
from decoding.sampling import sample
from rnng.errors import MAX_SENTENCE_TOKENS, require_whole
from rnng.models.trees import TreeModel
from rnng.options import Text
from rnng.scoring.reader import ModelSource, Reader, RunOptions
from rnng.tasks.task import Result, task

_STATES_PER_SENTENCE = 100  # roughly


@task()
def generate(
    model: ModelSource, n: int = 10, prefix: Text = None, *, options: RunOptions
) -> Result:
    """`n` sampled sentences that start with `prefix`, each with its `tree`."""
    require_whole("n", n)
    reader = Reader(model, None, options)
    parser = TreeModel.required(reader.model, "task=generate", allow_flat=True)
    given = [t.text for s in reader.sentences(prefix, "prefix") for t in s] if prefix else []
    with reader.working() as job:
        room = Room(job.n_bytes // 2, in_all=n * _STATES_PER_SENTENCE)
        arena = parser.arena(room, job.device, job.dtype)
        encoded = list(map(parser.vocabulary.encode, given))
        analyses = sample(arena, n, encoded, job.seed, 20 * MAX_SENTENCE_TOKENS)
    rows = []
    for number, analysis in enumerate(analyses, 1):
        words = given + parser.words(analysis)[len(given) :]
        rows.append((number, " ".join(words), str(parser.tree(analysis, words))))
    table = pd.DataFrame(rows, columns=["sentence_id", "sentence", "tree"])
    return Result.of(table, reader, trees=list(table["tree"]))
