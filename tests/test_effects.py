"""Effects and reading times, from models and from ready tables."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rnng
from rnng import InputError
from rnng.figures import plots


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
    Path("ready.csv").write_text(Path("ready.csv").read_text().replace("_ambig;", "_ambig ;", 1))
    table = evaluate.table(*options, "spillover=1")
    assert list(table["contrast"]) == ["garden_path"] * 2 + ["interaction"] * 2
    assert list(table["effect"]) == pytest.approx([5, 2.5, 4, 2])
    assert list(table.iloc[0][["lower", "upper", "items"]]) == pytest.approx(
        [5 - 2.7764 * 0.5**0.5, 5 + 2.7764 * 0.5**0.5, 5], abs=1e-4
    )
    own = evaluate.table(*options, "contrast=mine: reduced_unambig - unreduced_ambig", "units=nats")
    assert list(own.iloc[0][["contrast", "effect"]]) == ["mine", pytest.approx(1 / np.log(2))]
    assert "The conditions are" in evaluate.error(*options, "contrast=a - b")


def test_ready_tables_with_missing_or_repeated_words(evaluate):
    options = ["task=effects", "input=ready.csv", *ready_table()]
    frame = pd.read_csv("ready.csv", sep=";", decimal=",").sort_values(
        ["item", "condition", "word_pos"]
    )
    faults = {
        "unsafe": frame[frame["word_pos"] > 0],
        "repeated": pd.concat([frame, frame]),
        "missing or repeated": pd.concat([frame, frame]).drop(columns="word_pos"),
        "empty in some rows": frame.astype({"item": str}).replace({"item": {"4": ""}}),
    }
    for cause, faulty in faults.items():
        faulty.to_csv("ready.csv", index=False)
        assert cause in evaluate.error(*options)


def test_token_tables_and_other_measures(evaluate, english):
    Path("i.csv").write_text(
        'item,condition,sentence,at\n1,nocomma,As we ate soup fell.,5\n1,comma,"As we ate, '
        'soup fell.",5\n'
    )
    marks = ["critical=at", "count_from=1"]
    evaluate("input=i.csv", "level=token", "state=true", "output=tokens.tsv")
    for measure in ("measure=surprisal_bits", "measure=actions"):
        direct = evaluate.table("task=effects", "input=i.csv", *marks, measure)
        saved = evaluate.table(
            "task=effects", "input=tokens.tsv", "surprisal=surprisal_bits", *marks, measure
        )
        assert saved["effect"][0] == pytest.approx(direct["effect"][0], abs=1e-4)
    words = rnng.surprisal(english, rnng.read_stimuli("i.csv", critical="at", count_from=1))
    words["critical"] = words["word"] == "soup"
    pd.testing.assert_frame_equal(
        rnng.effects(words.sort_values("word"), spillover=1), rnng.effects(words, spillover=1)
    )
    with pytest.raises(InputError, match="twice"):
        rnng.effects(pd.concat([words, words]))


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
    frame.loc[frame["s"] < 2, "rt"] = 0  # skipped words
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
    assert "times.surprisal" in evaluate.error(*options, "surprisal=s")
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
    table = evaluate.table(
        "task=reading_times", "input=rt.csv", "decoder.k=1", "times.first_position=1"
    )
    assert list(table["estimate"][:4]) == pytest.approx([5, 0, 0, 0], abs=1e-3)
    frame[frame["position"] != 4].rename(columns={"surprisal_bits": "rt"}).to_csv("rt.csv")
    assert "lacks the word before position 5" in evaluate.error(
        "task=reading_times", "input=rt.csv"
    )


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
    assert list(plots.by_k(table, "Effect").axes[0].lines[0].get_ydata()) == [4, 2]
