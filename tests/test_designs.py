"""Designs other than garden paths, fillers, gaps, intervals and what the output shows."""

import json
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from test_effects import ready_table

import rnng
from rnng import InputError
from rnng.statistics.intervals import mean_interval


def words(costs):
    """Three items of three words. The middle one is critical, and the last costs half of it."""
    rows = [
        (item, *cell, place, f"w{place}", place == 2, item + cost * [0, 1, 0.5][place - 1])
        for item, (cell, cost), place in product(range(3), costs.items(), (1, 2, 3))
    ]
    return pd.DataFrame(
        rows, columns=["item", "A", "B", "word_id", "word", "critical", "surprisal_bits"]
    )


TWO_BY_TWO = {("hi", "far"): 10, ("hi", "near"): 4, ("lo", "far"): 2, ("lo", "near"): 0}


def test_any_two_by_two_gives_main_effects_and_the_interaction():
    result = rnng.effects(words(TWO_BY_TWO), condition=["A", "B"], title="Mine")
    assert dict(zip(result["contrast"], result["effect"], strict=True)) == {
        "A": 6,
        "B": 4,
        "interaction": 4,
    }
    assert result["formula"][0] == "0.5 * (hi_far + hi_near - lo_far - lo_near)"
    assert result["example"][0].startswith("hi_far: w2; hi_near: w2")
    figure = result.figure()
    assert (figure.get_suptitle(), figure.axes[0].get_title()) == ("Mine", "")
    assert [label.get_text() for label in figure.axes[0].get_xticklabels()] == ["w1", "w2", "w3"]


def test_more_levels_and_coefficients():
    table = words(TWO_BY_TWO | {("mid", "far"): 7, ("mid", "near"): 7})
    found = rnng.effects(table, condition=["A", "B"]).set_index("contrast")["effect"]
    assert found.to_dict() == pytest.approx(
        {
            "A (lo)": 6,
            "A (mid)": 0,
            "B": 8 / 3,
            "interaction (lo, near)": 4,
            "interaction (mid, near)": 6,
        }
    )
    own = rnng.effects(
        table, condition=["A", "B"], contrast="(hi_far + hi_near) / 2 - 0.25 * lo_far"
    )
    assert own["effect"][0] == pytest.approx(6.5 + 0.75)
    with pytest.raises(InputError, match="only scale by a number"):
        rnng.effects(table, condition=["A", "B"], contrast="hi_far * lo_far")


def test_fillers_are_left_out(evaluate):
    rows = "item,condition,sentence,at\n1,comma,We ate soup.,soup\n1,nocomma,We saw soup.,soup\n"
    Path("clean.csv").write_text(rows)
    Path("a.csv").write_text(f"{rows},,A filler.,\n9,filler,One more.,\n")
    options = ["task=effects", "critical=at", "decoder.k=1"]
    for more in ([], ["contrast=nocomma - comma"]):
        found, wanted = (evaluate.table(*options, *more, f"input={n}.csv") for n in ("a", "clean"))
        pd.testing.assert_frame_equal(found, wanted, atol=1e-4)


@pytest.mark.parametrize("n_items", [8, 24])
def test_intervals_hold_their_level(n_items):
    experiments = np.random.default_rng(0).normal(size=(4000, n_items))
    _, lower, upper = np.array(list(map(mean_interval, experiments))).T
    assert ((lower > 0) | (upper < 0)).mean() == pytest.approx(0.05, abs=0.01)


def test_offsets_follow_the_words_and_not_the_rows(evaluate):
    options = ["task=effects", "input=ready.csv", *ready_table(), "spillover=2"]
    frame = pd.read_csv("ready.csv", sep=";", decimal=",")
    frame[~((frame["word_pos"] == 4) & (frame["item"] < 2))].to_csv("ready.csv", index=False)
    table = evaluate.table(*options).iloc[:3]
    assert list(table["items"]) == [5, 3, 5] and list(table["effect"]) == pytest.approx([5, 3, 0])
    ours = words(TWO_BY_TWO)
    ours = pd.concat([ours, ours[ours["word_id"] == 3].assign(word_id=4, surprisal_bits=0)])
    found = rnng.effects(ours[ours["word_id"] != 3], condition=["A", "B"], spillover=2)
    assert list(found["items"][:3]) == [3, 0, 3]


def test_ready_values_are_credited_to_no_model(evaluate):
    options = ["task=effects", "input=ready.csv", *ready_table()]
    evaluate(*options, "output=o.tsv")
    assert "model_sha256" not in json.loads(Path("o.tsv.settings.json").read_bytes())
    assert "decoder has no effect" in evaluate.error("-m", *options, "decoder.k=1,2")
    assert "model has no effect" in evaluate.error(*options, "model=npz")


def test_the_example_shows_a_slip_in_counting(evaluate, shared):
    options = [
        "task=effects",
        f"input={shared}/stimuli/sap/items_Agreement.pivot.csv",
        "decoder.k=1",
    ]
    examples = [
        evaluate.table(*options, "critical=disambPosition_0idx", f"count_from={n}")["example"][0]
        for n in (0, 1)
    ]
    assert examples == ["UNAGREE: further; AGREE: further", "UNAGREE: deserves; AGREE: deserves"]


def test_a_saved_result_is_contrasted_and_not_decoded_again(evaluate):
    Path("a.csv").write_text(
        "item,condition,sentence,at\n1,x,We ate.,ate\n１,y,We sat.,sat\n", "utf-8"
    )
    options = ["input=a.csv", "critical=at", "decoder.k=1"]
    evaluate(*options, "output=words.tsv")
    found, wanted = (evaluate.table("task=effects", *o) for o in (["input=words.tsv"], options))
    assert found["effect"][0] == pytest.approx(wanted["effect"][0], abs=1e-5)
    assert "units describes" in evaluate.error("task=effects", "input=words.tsv", "units=nats")


def test_lines_in_cycles_are_items_that_end_in_their_critical_word(evaluate):
    Path("lines.txt").write_text("The owls are\nThe owls is\n\nWe think that dogs are\nDogs is .\n")
    words = evaluate.table("input=lines.txt", "cycle=[good,bad]").query("critical")
    assert words[["item", "condition", "word"]].to_numpy().tolist() == [
        [1, "good", "are"],
        [1, "bad", "is"],
        [2, "good", "are"],
        [2, "bad", "is"],
    ]
    effect = evaluate.table(
        "task=effects", "input=lines.txt", "cycle=[good,bad]", "contrast=bad - good"
    )
    assert effect["effect"].item() == pytest.approx(
        words["surprisal_bits"] @ [-0.5, 0.5, -0.5, 0.5], abs=1e-4
    )
    assert "4 lines" in evaluate.error("input=lines.txt", "cycle=[a,b,c]")
    assert "no columns" in evaluate.error("input=garden_paths", "cycle=[a,b]")
