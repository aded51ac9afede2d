"""Each sentence's best tree, and the accuracy of those trees against a treebank."""

import logging
import math
from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd

from decoding.decoder import Decoded, Decoder
from decoding.protocol import Analysis
from rnng.errors import InputError
from rnng.files import File
from rnng.models.trees import TreeModel
from rnng.scoring.frames import beside
from rnng.scoring.reader import ModelSource, Reader, ReaderOptions
from rnng.scoring.tokens import Tokens
from rnng.statistics.brackets import FAILED, bracket_scores
from rnng.stimuli.forms import read_stimuli
from rnng.stimuli.sentences import Layout, Stimuli
from rnng.stimuli.sources import Source
from rnng.tasks.task import Result, task
from rnng.treebanks.conventions import TreebankOptions
from rnng.treebanks.files import is_treebank, read_treebank
from rnng.treebanks.treebank import Treebank
from rnng.treebanks.trees import Leaf, Tree

log = logging.getLogger(__name__)


class _Parse(NamedTuple):
    tree: Tree
    probability: float  # given the sentence, as the reader has it


@task()
def parse(
    model: ModelSource,
    sentences: Source,
    decoder: Decoder | None = None,
    *,
    per_run: bool = False,
    shard: str | None = None,
    data: TreebankOptions = TreebankOptions(),
    layout: Layout,
    options: ReaderOptions,
) -> Result:
    """A row for each sentence, with its best `tree` and that tree's `probability`.

    For a treebank, it is one row of precision, recall, F1 and perplexity, with the trees in the
    result's `trees`.
    """
    reader = Reader(model, decoder, options)
    TreeModel.required(reader.model, "task=parse")
    if options.noise:
        raise InputError("task=parse reads words as they are: for noise, use task=memory.")
    files = [f for f in sentences if isinstance(f, File)] if isinstance(sentences, list) else []
    if not (files and is_treebank(files[0], layout.encoding)):
        if data != TreebankOptions():
            raise InputError("The options under data. are for treebanks, and the input is not one.")
        return _of_stimuli(reader, read_stimuli(sentences, layout).shard(shard), per_run)
    if shard or per_run or layout != Layout(encoding=layout.encoding):
        raise InputError("Scores are over a whole treebank: leave out shard, per_run and columns.")
    return _of_treebank(reader, read_treebank(files, data, layout.encoding))


def _of_stimuli(reader: Reader, stimuli: Stimuli, per_run: bool) -> Result:
    tokens = Tokens(reader, stimuli)
    tokens.report_cuts()
    parses, _ = _best(reader, tokens.sentences, per_run)
    runs = reader.runs if per_run else 1
    rows = tokens.row[tokens.n_read == 1].repeat(runs)
    ours = pd.DataFrame({"sentence_id": rows + stimuli.first_id})
    if per_run:
        ours["run"] = np.arange(len(rows)) % runs + 1
    ours["tree"] = trees = [str(parse.tree) for parse in parses]
    ours["probability"] = [parse.probability for parse in parses]
    return Result.of(beside(stimuli.own_columns().iloc[rows], ours), reader, trees)


def _of_treebank(reader: Reader, treebank: Treebank) -> Result:
    """The model reads the treebank's own tokens, and its trees get those back, with their tags."""
    log.info("%s", treebank.summary())
    for note in treebank.notes:
        log.warning("%s", note)
    gold = list(treebank)
    words = [[leaf.word for leaf in tree.leaves()] for tree in gold]
    tokenizer = TreeModel.required(reader.model, "task=parse").tokenizer
    parses, decoded = _best(
        reader, list(map(tokenizer.respell, words)) if reader.options.tokenize else words
    )
    trees = [
        parse.tree.with_leaves(right.leaves()) for parse, right in zip(parses, gold, strict=True)
    ]
    n_words = sum(map(len, words))
    scores = {"sentences": len(gold), "words": n_words, **bracket_scores(gold, trees)}
    scores["perplexity"] = math.exp(-decoded.logp.sum(0).mean() / n_words)
    log.info(
        "%(sentences)d sentences: precision %(precision).2f  recall %(recall).2f  F1 %(f1).2f  "
        "perplexity %(perplexity).2f",
        scores,
    )
    result = Result.of(pd.DataFrame([scores]), reader, list(map(str, trees)))
    result.provenance |= scores
    return result


def _best(
    reader: Reader, sentences: list[list[str]], per_run: bool = False
) -> tuple[list[_Parse], Decoded]:
    """The heaviest analysis at each sentence's end: of each run, or of all the runs pooled."""
    model = TreeModel.required(reader.model, "task=parse")
    ends = np.cumsum([len(words) + 1 for words in sentences]) - 1
    decoded = reader.decode(sentences, end=True, record=np.isin(np.arange(ends[-1] + 1), ends))
    parses = []
    for words, end in zip(sentences, ends.tolist(), strict=True):
        runs = [decoded.analyses[end, run] for run in range(reader.runs)]
        for pooled in [[analyses] for analyses in runs] if per_run else [runs]:
            weights: Counter[tuple[tuple[int, ...], ...]] = Counter()
            for weight, *history in (analysis for analyses in pooled for analysis in analyses):
                weights[tuple(history)] += weight  # type: ignore[assignment]
            if weights:
                ((best, weight),) = weights.most_common(1)
                parses.append(
                    _Parse(
                        model.tree(Analysis(weight, *best), words), weight / sum(map(bool, pooled))
                    )
                )
            else:
                parses.append(_Parse(Tree(FAILED, [Leaf(word) for word in words]), math.nan))
    if failures := sum(parse.tree.label == FAILED for parse in parses):
        log.warning("%d sentences have no parse, and are printed flat under %s.", failures, FAILED)
    return parses, decoded
