"""Formulas, effects, parsing scores, reading times and the study."""

import json
from pathlib import Path

import nltk
import numpy as np
import pandas as pd
import pytest
from reference import treebank

import rnng
from rnng import InputError
from rnng.studies import formulas, parsing, plots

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


def ready_table(path="ready.csv"):
    """Item i has a garden path of 3 + i bits and an interaction of 2 + i; the next word, half."""
    costs = {
        "reduced_ambig": lambda i: 3 + i,
        "unreduced_ambig": lambda i: 0,
        "reduced_unambig": lambda i: 1,
        "unreduced_unambig": lambda i: 0,
    }
    rows = [
        (i, name, place, "w", 3, 5 + cost(i) * {3: 1, 4: 0.5}.get(place, 0))
        for i in range(5)
        for name, cost in costs.items()
        for place in range(7)
    ]
    frame = pd.DataFrame(rows, columns=["item", "condition", "word_pos", "word", "at", "s"])
    frame.sample(frac=1, random_state=0).to_csv(path, index=False, sep=";", decimal=",")
    return ["surprisal=s", "critical=at", "count_from=0"]


def test_effects_of_a_two_by_two(evaluate):
    options = ["task=effects", "input=ready.csv", *ready_table()]
    table = evaluate.table(*options, "spillover=1")
    assert list(table["contrast"]) == ["garden_path"] * 2 + ["interaction"] * 2
    assert list(table["effect"]) == pytest.approx([5, 2.5, 4, 2])
    assert list(table.iloc[0][["lower", "upper", "items"]]) == pytest.approx(
        [3.8, 6.2, 5], abs=0.21
    )
    own = evaluate.table(*options, "contrast=mine: reduced_unambig - unreduced_ambig", "units=nats")
    assert list(own.iloc[0][["contrast", "effect"]]) == ["mine", pytest.approx(1 / np.log(2))]
    assert "The conditions are" in evaluate.error(*options, "contrast=a - b")


def test_a_mistyped_condition_is_named(evaluate):
    options = ["task=effects", "input=ready.csv", *ready_table()]
    text = Path("ready.csv").read_text()
    Path("ready.csv").write_text(text.replace("4;reduced_ambig", "4;Reduced_ambig."))
    assert "'Reduced_ambig.'" in evaluate.error(*options)


def test_effects_are_the_same_from_a_saved_table_and_from_python(evaluate, english):
    options = ["input=garden_paths", "decoder.k=1"]
    direct = evaluate.table(*options, "task=effects")
    assert list(direct["items"]) == [24] * 5
    evaluate(*options, "output=words.tsv")
    saved = evaluate.table("task=effects", "input=words.tsv", "surprisal=surprisal_bits")
    pd.testing.assert_frame_equal(saved, direct, atol=1e-4)
    words = rnng.surprisal(english, rnng.read_stimuli("garden_paths"), rnng.Beam(1))
    pd.testing.assert_frame_equal(rnng.effects(words), direct, atol=1e-4, check_dtype=False)
    sums = (
        words[words["critical"] & (words["suite"] == "NP/S")]
        .groupby("condition")["surprisal_bits"]
        .sum()
    )
    assert direct.set_index("group")["effect"]["NP/S"] == pytest.approx(
        (sums["nothat"] - sums["that"]) / 24
    )


def test_public_items_work_as_they_are(evaluate, shared):
    sap, options = shared / "stimuli" / "sap", ["task=effects", "decoder.k=1"]
    long = evaluate.table(
        *options,
        f"input={sap}/items_ClassicGP.pivot.csv",
        "critical=disambPosition_0idx",
        "count_from=0",
    )
    assert list(long["group"]) == ["NPS", "NPZ", "MVRR"]
    wide = evaluate.table(
        *options,
        f"input={sap}/items_ClassicGP.csv",
        "column=[ambiguous,unambiguous]",
        "critical=[disambPositionAmb,disambPositionUnamb]",
        "count_from=1",
        "condition=version",
        "by=condition",
    )
    assert list(wide["effect"]) == pytest.approx(list(long["effect"]), abs=1e-3)
    gpt2 = evaluate.table(
        "task=effects",
        f"input={sap}/items_ClassicGP.gpt2.csv",
        "surprisal=sum_surprisal",
        "units=nats",
        "critical=disambPosition_0idx",
        "count_from=0",
    )
    frame = pd.read_csv(sap / "items_ClassicGP.gpt2.csv").query("word_pos == disambPosition_0idx")
    means = frame.groupby("condition")["sum_surprisal_base2"].mean()
    assert gpt2["effect"][0] == pytest.approx(means["NPS_AMB"] - means["NPS_UAMB"])
    digging = evaluate.table(
        *options,
        f"input={shared}/stimuli/digging_in/stimuli.csv",
        "critical=critical_word_index",
        "count_from=0",
        "condition=ambiguity",
        "by=length",
    )
    assert {"long", "short"} <= set(digging["group"])


def test_reading_times_recover_known_slopes(evaluate):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"item": np.repeat([1, 2], 1500), "position": np.tile(np.arange(1500), 2)})
    frame["word"] = random.choice(["the", "a", "horse", "barn,", "yesterday", "ran"], 3000)
    frame["s"], frame["junk"] = random.gamma(4, 2, (2, 3000))
    lagged = frame.groupby("item")["s"].shift
    frame["rt"] = (
        300
        + 3 * frame["s"]
        + 2 * lagged(1)
        + lagged(3)
        + 4 * frame["word"].str.len()
        + random.normal(0, 5, 3000)
    )
    frame.sample(frac=1, random_state=0).to_csv("rt.csv", index=False)
    Path("human.csv").write_text("coef,ROI,mean\nGPE_all,0.0,50\nGPE_all,1.0,90\nGPE_other,0.0,1\n")
    options = ["task=reading_times", "input=rt.csv"]
    table = evaluate.table(
        *options, "times.surprisal=s", "items=ready.csv", *ready_table(), "human=human.csv"
    )
    estimates = table.groupby("measure")["estimate"].agg(list)
    assert estimates["ms_per_bit"] == pytest.approx([3, 2, 0, 1], abs=0.1)
    assert estimates["ms_per_bit_total"] == pytest.approx([6], abs=0.2)
    assert estimates["held_out_gain_nats_per_word"] == pytest.approx(
        [0.5 * np.log(1 + 14 * 16 / 25)], abs=0.06
    )
    predicted = table[table["contrast"] == "garden_path"]
    assert list(predicted["estimate"]) == pytest.approx([15, 17.5, 5], abs=0.5)
    assert list(predicted["human_ms"]) == ["50", "90", ""]
    assert evaluate.table(*options, "times.surprisal=junk")["estimate"].iloc[-1] < 0.003


def test_reading_times_align_a_models_surprisal(evaluate, english):
    text = (
        "The girl didn't see a goat. Then, it rained all day on the old hills. "
        "We left (sadly) at noon."
    )
    words = [
        rnng.surprisal(english, " ".join(np.roll(text.split(), n)), rnng.Beam(1)).assign(item=n)
        for n in (0, 3, 5, 9, 12)
    ]
    frame = pd.concat(words).rename(columns={"word_id": "position"})
    frame.assign(rt=200 + 5 * frame["surprisal_bits"]).sample(frac=1, random_state=0).to_csv(
        "rt.csv"
    )
    table = evaluate.table("task=reading_times", "input=rt.csv", "decoder.k=1")
    assert list(table["estimate"][:4]) == pytest.approx([5, 0, 0, 0], abs=1e-3)
    frame[frame["position"] != 4].assign(rt=1).to_csv("rt.csv")
    assert "lacks the word before position 5" in evaluate.error(
        "task=reading_times", "input=rt.csv"
    )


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
    found = parsing.bracket_scores(list(gold), list(treebank(guess)))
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
    small = ["study.k=[1,2]", "study.reference=50", "study.models=[english]", "output=out"]
    evaluate("experiment=garden_paths", *design, *small, "logger=wandb")
    table = pd.read_csv("out/effects.tsv", sep="\t").set_index(["decoder", "k"])
    assert len(table) == 7
    alone = evaluate.table("task=effects", *design, "decoder=resampling", "decoder.k=2")
    assert table["effect"]["resampling", 2] == pytest.approx(alone["effect"][0])
    page = Path("out/report.html").read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page
    assert page.count('src="data:image/png') == len(list(Path("out").glob("*.pdf"))) == 3
    assert len(list(Path("wandb").glob("offline-run-*/files/media/images/*.png"))) == 3


def test_plots_draw_the_tables_values(evaluate):
    evaluate("task=effects", "input=ready.csv", *ready_table(), "plot=regions.svg")
    assert "reduced_unambig" in Path("regions.svg").read_text()
    table = pd.DataFrame(
        {
            "model": "m",
            "group": "g",
            "decoder": "beam",
            "k": [1, 5],
            "offset": 0,
            "effect": [4.0, 2.0],
            "lower": 1.0,
            "upper": 5.0,
        }
    )
    assert list(plots.effects_by_k(table).axes[0].lines[0].get_ydata()) == [4, 2]
