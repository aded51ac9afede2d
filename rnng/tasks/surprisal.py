"""Surprisal and other predictors for each word."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from decoding.decoder import Decoder
from rnng.errors import InputError
from rnng.files import writing
from rnng.options import Output, Text, listed
from rnng.scoring import analyses as memory
from rnng.scoring.frames import beside
from rnng.scoring.reader import ModelSource, Reader, ReaderOptions
from rnng.scoring.readings import Readings
from rnng.scoring.scores import score, score_words
from rnng.scoring.tokens import Tokens
from rnng.stimuli.forms import read_stimuli
from rnng.stimuli.sentences import Layout
from rnng.stimuli.sources import Source
from rnng.stimuli.table_files import one_table
from rnng.stimuli.words import WordColumns, read_words
from rnng.tasks.task import Result, task


@task()
def surprisal(
    model: ModelSource,
    sentences: Source,
    decoder: Decoder | None = None,
    *,
    level: Literal["word", "token", "sentence"] = "word",
    per_run: bool = False,
    end: bool = False,
    state: bool = False,
    readings: Text = None,
    analyses: Output = None,
    shard: str | None = None,
    words: WordColumns,
    layout: Layout,
    options: ReaderOptions,
) -> Result:
    """A row for each word, with its `surprisal_bits`.

    `sentences` is strings, files or a DataFrame. With `word=`, it is a table with a row for each
    word, and the same rows come back with more columns. `state=True` adds measures of the
    parser's state, and `readings="name: pattern"` its belief in each tree pattern.
    """
    reader = Reader(model, decoder, options)
    if words.word:
        unfit = {"level": level != "word", "per_run": per_run, "end": end}
        unfit |= {"analyses": bool(analyses), "shard": bool(shard)}
        for name in (name for name, is_given in unfit.items() if is_given):
            raise InputError(f"{name} cannot go with word=, which gives back the table's own rows.")
        return Result.of(
            _with_predictors(reader, sentences, words, layout, state, readings), reader
        )
    if words != WordColumns():
        raise InputError("text and position describe a table of words: give word=COLUMN too.")

    stimuli = read_stimuli(sentences, layout)
    tokens = Tokens(reader, stimuli.shard(shard), end)
    # Shards are joined again, so each is checked and laid out as the whole input would be.
    whole = Tokens(reader, stimuli) if shard else tokens
    record = np.ones(len(tokens), bool) if analyses else tokens.is_last(level) if readings else None
    patterns = Readings(readings, reader, tokens, whole) if readings else None
    scores = score(reader, tokens, state, patterns, record)
    if analyses:
        with writing(Path(analyses).expanduser()) as file:
            file.writelines(
                json.dumps(r, ensure_ascii=False) + "\n" for r in memory.records(scores)
            )
    return Result.of(scores.table(level, per_run, whole.part.max() > 1), reader)


def _with_predictors(
    reader: Reader,
    source: Source,
    columns: WordColumns,
    layout: Layout,
    state: bool,
    readings: Text,
) -> pd.DataFrame:
    sentence = listed(layout.column)
    marks = replace(layout, column=None, sheet=None, encoding=None, skip_totals=False)
    if len(sentence) > 1 or marks != Layout():
        raise InputError("With word=, only one column of sentences and no marks can be named.")
    table = one_table(source, [*columns.names, *sentence], layout)
    words = read_words(table, columns, next(iter(sentence), None))
    ours = score_words(reader, words, state, readings).iloc[words.of_row]
    index = source.index[table.frame.index - 1] if isinstance(source, pd.DataFrame) else None
    result = beside(table.frame, ours)
    return result if index is None else result.set_axis(index)
