"""SyntaxGym, parsing scores, the dump of analyses and the study."""

import json
from pathlib import Path

import nltk
import numpy as np
import pandas as pd
import pytest
import wandb
from reference import treebank

import rnng
from rnng import InputError
from rnng.statistics.brackets import bracket_scores
from rnng.stimuli import formulas

VALUES = {"(1;%a%)": 1.0, "(2;%a-b%)": 2.0, "(*;%a%)": 3.0}


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("(1;%a%) + (2;%a-b%) = (*;%a%)", True),
        ("(*;%a%) - (2;%a-b%) - 1 = 0", True),
        ("(*;%a%) - [(2;%a-b%) - 1] = 2", True),
        ("((1;%a%) < 2) | (1;%a%) < 0 & 1 > 2", False),
        ("1 > 2 & (1;%a%) < 0 | (1;%a%) > -1", True),
        ("(1;%a%) = 1.0009", True),
        ("(1;%a%) = 1.002", False),
        ("(1;%a%) + 1000 = 1001.009", True),
    ],
)
def test_formulas(text, holds):
    assert formulas.prediction(text).evaluate(VALUES.get) == holds


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os')",
        "(1;%a%)",
        "(1;%a%) >",
        "[(1;%a%) > 1)",
        "(1;%a%) & 1 > 0",
        "1 < (1;%a%) < 3",
        "(" * 999,
    ],
)
def test_faulty_formulas(text):
    with pytest.raises(InputError):
        formulas.prediction(text)


def write_suite(name, predictions, metric="sum"):
    conditions = {"long": ["the dog", "", "scratched the vet"], "short": ["the dog", "", "arrived"]}
    items = [
        {
            "condition_name": c,
            "regions": [{"region_number": n, "content": t} for n, t in enumerate(texts, 1)],
        }
        for c, texts in conditions.items()
    ]
    suite = {
        "meta": {"name": name, "metric": metric},
        "predictions": [{"type": "formula", "formula": text} for text in predictions],
        "items": [{"item_number": 1, "conditions": items}],
    }
    Path(f"{name}.json").write_text(json.dumps(suite))


@pytest.mark.parametrize("metric", ["sum", "mean", "median", "range", "max", "min"])
def test_syntaxgym(evaluate, metric):
    bits = rnng.surprisal("npz", "the dog scratched the vet", rnng.Exact())[
        "surprisal_bits"
    ].to_numpy()
    combine = getattr(np, "ptp" if metric == "range" else metric)
    whole = combine(bits[:2]) + combine(bits[2:])
    write_suite(
        "a", [f"(3;%long%) = {combine(bits[2:])} & (2;%long%) = 0", f"(*;%long%) = {whole}"], metric
    )
    write_suite("nn-nv-rpl", ["(1;%long%) > (1;%short%)"], metric)
    table = evaluate.table("task=syntaxgym", "input=.", "model=npz", "decoder=exact").set_index(
        "suite"
    )
    assert table["accuracy"].to_dict() == {"a": 1, "nn-nv-rpl": 0, "mean": 0.5, "mean_hu2020": 1}
    assert float(table["accuracy_2"]["a"]) == 1
    write_suite("a", ["(9;%long%) > 0"])
    assert "no (9;%long%)" in evaluate.error("task=syntaxgym", "input=a.json")


@pytest.mark.parametrize(
    ("guess", "scores"),
    [
        ("(S (NP (XX cats)) (VP (XX purr) (PRT (XX on))) (XX .))", (100, 100)),
        ("(S (NP (XX cats)) (VP (XX purr) (ADVP (XX on) (X (XX .)))))", (100, 100)),
        ("(S (NP (NP (XX cats))) (VP (XX purr) (PP (XX on))) (XX .))", (60, 75)),
    ],
)
def test_bracket_scores(guess, scores):
    gold = treebank("(TOP (S (NP-SBJ (NNS cats)) (VP (VBP purr) (PRT (RP on))) (. .)))")
    found = bracket_scores(list(gold), list(treebank(guess)))
    precision, recall = scores
    assert list(found.values()) == pytest.approx(
        [*scores, 2 * precision * recall / (precision + recall)]
    )


@pytest.mark.parametrize(
    "decoder",
    [["decoder=exact"], ["decoder.k=50"], ["decoder=particle", "decoder.k=5000", "runs=2"]],
)
def test_parsing_a_generated_treebank(evaluate, decoder):
    Path("g.pcfg").write_text(
        "S -> NP 'ran' [1.0]\nNP -> N [0.75] | 'the' N [0.25]\nN -> 'dog' [1.0]"
    )
    evaluate("task=generate", "model=g.pcfg", "n=30", "output=gold.trees")
    gold = Path("gold.trees").read_text()
    assert set(gold.splitlines()) == {
        "(S (NP (N dog)) (XX ran))",
        "(S (NP (XX the) (N dog)) (XX ran))",
    }
    options = ["task=parse", "model=g.pcfg", "input=gold.trees", *decoder]
    assert evaluate(*options) == gold and "F1 100.00" in evaluate.log
    evaluate(*options, "output=scores.tsv")
    n = gold.count("the")
    perplexity = (0.25**n * 0.75 ** (30 - n)) ** (-1 / (60 + n))
    assert pd.read_csv("scores.tsv", sep="\t")["perplexity"][0] == pytest.approx(
        perplexity, rel=0.02
    )


@pytest.mark.parametrize(
    ("model", "first"), [("english", "(S (NP The"), ("english-left-corner", "The")]
)
def test_the_dump_of_analyses(evaluate, model, first):
    Path("in.txt").write_text("The zebrafish swam.\n")
    evaluate("input=in.txt", f"model={model}", "decoder.k=3", "analyses=a.jsonl", "end=true")
    records = [json.loads(line) for line in Path("a.jsonl").read_text().splitlines()]
    assert [record["token"] for record in records] == ["The", "zebrafish", "swam", ".", "</s>"]
    assert records[0]["analyses"][0]["tree"] == first
    assert [sum(a["weight"] for a in r["analyses"]) for r in records] == pytest.approx([1] * 5)
    assert all(a["parent"] in (1, 2, 3) for record in records[1:] for a in record["analyses"])
    best = nltk.Tree.fromstring(records[-1]["analyses"][0]["tree"])
    assert (best.label(), best.leaves()) == ("S", ["The", "zebrafish", "swam", "."])


def test_the_study_writes_its_table_figures_and_page(evaluate):
    hostile = r"<script>$\nope$"
    rows = [
        f"{hostile},{n},{c},{n} ate{comma} soup cooled. $\\x$,cooled"
        for n in ("Ana", "We")
        for c, comma in [("nocomma", ""), ("comma", ",")]
    ]
    pd.DataFrame(
        [row.replace("ate, ", "ate; ").split(",") for row in rows],
        columns=["kind", "item", "condition", "sentence", "at"],
    ).to_csv("in.csv", index=False)
    design = ["input=in.csv", "critical=at", "by=kind", "runs=2"]
    small = [
        "study.k=[1,2]",
        "study.reference=50",
        "study.models=[english]",
        "output=out",
        "decoder.action_beam=7",
    ]
    wandb.teardown()  # or it keeps the folder of an earlier test in this process
    evaluate("experiment=garden_paths", *design, *small, "logger=wandb")
    table = pd.read_csv("out/effects.tsv", sep="\t").set_index(["decoder", "k"])
    assert len(table) == 7
    alone = evaluate.table("task=effects", *design, "decoder=resampling", "decoder.k=2")
    assert table["effect"]["resampling", 2] == pytest.approx(alone["effect"][0])
    page = Path("out/report.html").read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page
    assert page.count('src="data:image/png') == len(list(Path("out").glob("*.pdf"))) == 3
    assert len(list(Path("wandb").glob("offline-run-*/files/media/images/*.png"))) == 3


def test_the_study_runs_each_baseline_once(evaluate):
    Path("in.txt").write_text("As we ate soup cooled.\nAs we ate, soup cooled.\n")
    design = ["input=in.txt", "cycle=[nocomma,comma]"]
    small = ["study.k=[1,2]", "study.decoders=[beam]", "study.reference=2", "output=out"]
    evaluate("experiment=garden_paths", *design, *small, "study.models=[english,english-lstm]")
    table = pd.read_csv("out/effects.tsv", sep="\t")
    alone = evaluate.table("task=effects", *design, "model=english-lstm")
    found = table["effect"][table["model"] == "english-lstm"]
    assert len(table) == 4 and list(found) == pytest.approx(list(alone["effect"]))
