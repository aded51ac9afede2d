"""The analyses in memory after each token, as records."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from rnng.studies.surprisal import Reading
from rnng.treebanks.trees import Leaf, Tree, escape


def records(reading: Reading) -> Iterator[dict[str, Any]]:
    """One for each token and run, with its analyses heaviest first."""
    model, tokens = reading.parser.model, reading.tokens
    n_read = tokens.groupby("sentence").cumcount() + 1
    token_ids = tokens.groupby("row").cumcount() + 1
    rows = zip(tokens.itertuples(index=False), n_read.tolist(), token_ids.tolist(), strict=True)
    for index, ((row, sentence, word, text), count, token_id) in enumerate(rows):
        for run in range(reading.decoded.logp.shape[1]):
            analyses = []
            earlier = reading.decoded.analyses[index - 1, run] if count > 1 else []
            ranks = {(*a.actions, None, *a.pieces): rank for rank, a in enumerate(earlier, 1)}
            sizes = sorted({(len(a.actions), len(a.pieces)) for a in earlier}, reverse=True)
            for analysis in reading.decoded.analyses[index, run]:
                starts = ((*analysis.actions[:i], None, *analysis.pieces[:j]) for i, j in sizes)
                parent = next((ranks[start] for start in starts if start in ranks), None)
                words = reading.sentences[sentence][:count]
                if reading.parser.noise:
                    words = model.words(analysis)
                forest, unfinished = model.forest(analysis, words)
                tree = _partial(forest, unfinished if word >= 0 else [])
                analyses.append(
                    {"weight": analysis.weight, "parent": parent, "tree": tree, "words": words}
                )
            yield {
                "sentence_id": row + reading.stimuli.first_id,
                "word_id": word + 1 if word >= 0 else None,
                "token_id": token_id,
                "token": text,
                "run": run + 1,
                "analyses": analyses,
            }


def table(reading: Reading) -> pd.DataFrame:
    """A row for each analysis. `parent` is the rank, one token earlier, of the one it extends."""
    rows = []
    for record in records(reading):
        for rank, analysis in enumerate(record.pop("analyses"), 1):
            rows.append(record | {"rank": rank} | analysis | {"words": " ".join(analysis["words"])})
    columns = [
        "sentence_id",
        "word_id",
        "token_id",
        "token",
        "run",
        "rank",
        "weight",
        "parent",
        "tree",
        "words",
    ]
    return pd.DataFrame(rows, columns=columns).astype({"word_id": "Int64", "parent": "Int64"})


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
