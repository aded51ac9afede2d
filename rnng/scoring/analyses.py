"""The analyses in memory after each token, as records."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from decoding.protocol import Analysis
from rnng.models.trees import TreeModel
from rnng.scoring.frames import beside
from rnng.scoring.scores import Scores
from rnng.treebanks.trees import Leaf, Tree, escape

_COLUMNS = "sentence_id word_id token_id token run rank weight parent tree words"


def records(scores: Scores) -> Iterator[dict[str, Any]]:
    """One for each token and run, with its analyses heaviest first."""
    tokens, kept = scores.tokens, scores.decoded.analyses
    model = TreeModel.required(scores.reader.model, "Showing analyses", allow_flat=True)
    columns = (tokens.row, tokens.sentence, tokens.word, tokens.n_read, tokens.ids)
    for index, (row, sentence, word, n_read, token_id) in enumerate(
        zip(*(c.tolist() for c in columns), strict=True)
    ):
        for run in range(scores.reader.runs):
            analyses = []
            parents = _parents(kept[index, run], kept[index - 1, run] if n_read > 1 else [])
            for analysis, parent in zip(kept[index, run], parents, strict=True):
                is_noisy = scores.reader.options.noise
                words = model.words(analysis) if is_noisy else tokens.sentences[sentence][:n_read]
                forest, unfinished = model.forest(analysis, words)
                tree = _partial(forest, unfinished if word >= 0 else [])
                analyses.append(
                    {"weight": analysis.weight, "parent": parent, "tree": tree, "words": words}
                )
            yield {
                "sentence_id": row + tokens.stimuli.first_id,
                "word_id": word + 1 if word >= 0 else None,
                "token_id": token_id,
                "token": tokens.texts[index],
                "run": run + 1,
                "analyses": analyses,
            }


def _parents(analyses: list[Analysis], earlier: list[Analysis]) -> Iterator[int | None]:
    """The rank of the longest earlier analysis that each one starts with."""
    ranks = {(a.actions, a.pieces): rank for rank, a in enumerate(earlier, 1)}
    sizes = sorted({(len(a.actions), len(a.pieces)) for a in earlier}, reverse=True)
    for analysis in analyses:
        starts = ((analysis.actions[:i], analysis.pieces[:j]) for i, j in sizes)
        yield next((ranks[start] for start in starts if start in ranks), None)


def table(scores: Scores) -> pd.DataFrame:
    """A row for each analysis. `parent` is the rank, one token earlier, of the one it extends."""
    rows = []
    for record in records(scores):
        for rank, analysis in enumerate(record.pop("analyses"), 1):
            rows.append(record | {"rank": rank} | analysis | {"words": " ".join(analysis["words"])})
    ours = pd.DataFrame(rows, columns=_COLUMNS.split()).astype(
        {"word_id": "Int64", "parent": "Int64"}
    )
    stimuli = scores.tokens.stimuli
    return beside(stimuli.own_columns().iloc[ours["sentence_id"] - stimuli.first_id], ours)


def _partial(forest: list[Tree | Leaf], unfinished: list[Tree]) -> str:
    """Brackets without tags, where open constituents are left unclosed."""
    parts = []
    for node in Tree("", forest).walk():
        if isinstance(node, Leaf):
            parts.append(f" {escape(node.word)}")
        else:
            parts.append(f" ({escape(node.label)}" if node else ")")
    # The open constituents are exactly the last ones that the walk closes.
    return "".join(parts[1 : -1 - len(unfinished)]).strip()
