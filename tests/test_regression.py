"""Reading times: the fit itself, comparisons between readers, and people's effects."""

import shutil
import subprocess
import sys
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from test_designs import words

import rnng
from rnng import InputError

PLAIN = {"predictors": "s", "baseline": [], "lags": [0, 1]}


@pytest.fixture
def times():
    """Six people with their own speeds. The slow ones skip the cheap words."""
    random = np.random.default_rng(0)
    corpus = pd.DataFrame(
        {"item": np.repeat([1, 2], 150), "position": np.tile(np.arange(1, 151), 2)}
    )
    corpus["word"] = random.choice(["Café", "A", "Horse", "Éclairs"], 300)
    corpus["s"], corpus["other"] = random.gamma(4, 2, (2, 300))
    corpus["before"] = corpus.groupby("item")["s"].shift()
    rows = pd.concat([corpus.assign(subject=n) for n in range(6)], ignore_index=True)
    rows["rt"] = 200 + 40 * rows["subject"] + 3 * rows["s"] + 2 * rows["before"].fillna(0)
    rows["rt"] += rows["other"] + random.normal(0, 5, len(rows))
    return rows[(rows["subject"] < 3) | (rows["s"] > 6)].sample(frac=1, random_state=0)


def fit(frame, **options):
    return rnng.reading_times("english", frame, **PLAIN | options)


def test_the_fit_is_least_squares_with_an_intercept_for_each_participant(times):
    found = fit(times, times={"participant": "subject"}, lags=[0], controls="other", level="word")
    summary = fit(times, times={"participant": "subject"}, lags=[0], controls="other")
    rows = times.sort_values(["item", "position", "subject"])
    x = np.column_stack([rows[["s", "other"]], pd.get_dummies(rows["subject"])]).astype(float)
    y, held = rows["rt"].to_numpy(), (found["fold"] == 3).to_numpy()
    assert summary["estimate"][0] == pytest.approx(np.linalg.lstsq(x, y)[0][0])
    slopes, squares, *_ = np.linalg.lstsq(x[~held], y[~held])
    variance = squares[0] / ((~held).sum() - 8)
    wanted = -0.5 * (np.log(2 * np.pi * variance) + (y - x @ slopes)[held] ** 2 / variance)
    assert list(found["loglik"][held]) == pytest.approx(list(wanted))
    gain = (found["loglik"] - found["loglik_controls"]).mean()
    assert summary["estimate"].iloc[-1] == pytest.approx(gain)


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
def test_the_fit_agrees_with_r(times, tmp_path):
    times.to_csv(tmp_path / "t.csv")
    script = "cat(coef(lm(rt ~ s + before + factor(subject), read.csv('t.csv')))[2:3])"
    printed = subprocess.check_output(["Rscript", "-e", script], cwd=tmp_path)
    found = fit(times, times={"participant": "subject"})["estimate"][:2]
    assert list(found) == pytest.approx(list(map(float, printed.split())), rel=1e-5)


def test_centred_times_keep_every_row(times):
    plain, centred = fit(times), fit(times.assign(rt=times["rt"] - times["rt"].mean()))
    pd.testing.assert_frame_equal(plain, centred)


def test_decomposed_accents_change_nothing(times, tmp_path):
    for form in ("NFC", "NFD"):
        (tmp_path / f"{form}.csv").write_text(unicodedata.normalize(form, times.to_csv()), "utf-8")
    found = [
        fit(tmp_path / f"{form}.csv", baseline=["length", "frequency"]) for form in ("NFC", "NFD")
    ]
    pd.testing.assert_frame_equal(*found, check_exact=True)


def test_readers_are_compared_on_the_same_rows(evaluate, times):
    times["partial"] = times["other"].where(times["position"] > 30)
    times.to_csv("t.csv")
    options = [
        "task=reading_times",
        "input=t.csv",
        "times.participant=subject",
        "lags=0",
        "baseline=[]",
    ]
    table = evaluate.table("-m", *options, "predictors=s,partial").set_index(
        ["measure", "predictors"]
    )
    assert set(table["n"]) == {(times["position"] > 30).sum()}
    gains, behind = (
        table.loc["held_out_gain_nats_per_word", "estimate"],
        table.loc["gain_minus_best"],
    )
    assert list(behind["estimate"]) == pytest.approx([0, gains["partial"] - gains["s"]])
    assert (
        behind["lower"]["partial"] < behind["estimate"]["partial"] < behind["upper"]["partial"] < 0
    )
    each = {
        n: fit(times, predictors=n, lags=0.0, times={"participant": "subject"}) for n in gains.index
    }
    assert list(rnng.compare(each)["estimate"]) == pytest.approx(list(table["estimate"]))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"predictors": "nothing"}, "neither a measure"),
        ({"controls": "s"}, "also a control"),
        ({"controls": "before", "lags": [0, 1]}, "follows from the other"),
        ({"lags": [-1]}, "at least 0"),
        ({"times": {"language": "ja"}, "baseline": "frequency"}, "times.frequency"),
        ({"times": {"ms": "rt", "txet": "item"}}, "Unknown option times.txet"),
    ],
)
def test_faults(times, options, cause, monkeypatch):
    monkeypatch.setitem(sys.modules, "MeCab", None)
    with pytest.raises(InputError, match=cause):
        fit(times, **options)


def test_the_figure_shows_a_bend(times):
    result = fit(
        times.assign(rt=times["rt"] + (times["s"] - 8) ** 2), times={"participant": "subject"}
    )
    spline, line = result.figure().axes[0].lines
    assert np.polyfit(*spline.get_data(), 2)[0] == pytest.approx(1, abs=0.1)
    assert np.polyfit(*line.get_data(), 1)[0] == pytest.approx(result["estimate"][0])


def test_human_effects_go_beside_their_own_contrast_and_item(times):
    items = words({("high", ""): 5, ("low", ""): 2, ("both", ""): 0}).rename(
        columns={"A": "condition"}
    )
    items = pd.concat([items, items.assign(item=items["item"] + 3)])
    items["s"] = items["surprisal_bits"] * (1 + items["item"])

    def beside(*labels):
        rows = [
            (label, 0, item, ms * (1 + item)) for label, ms in labels for item in (4, 1, 3, 2, 9)
        ]
        human = pd.DataFrame(rows, columns=["coef", "ROI", "item", "mean"])
        return fit(times, items=items, human=human, contrast="high: high - both; low: low - both")

    result = beside((" GPE_low ", -1), ("GPE_high", 10))
    found = result[result["offset"] == 0].set_index(["measure", "contrast"])
    assert found["human_ms"]["predicted_ms"].to_dict() == {"high": 35, "low": -3.5}
    assert found["estimate"]["item_correlation"].to_dict() == pytest.approx({"high": 1, "low": -1})
    assert len(result.figure().axes) == 2
    for labels, cause in [
        ([("GPE_mid", 1), ("x", 1)], "fits the labels GPE_mid, x"),
        ([("high_low", 1)], "high_low fits both"),
        ([("a_low", 1), ("b_low", 1)], "a_low and b_low both fit"),
    ]:
        with pytest.raises(InputError, match=cause):
            beside(*labels)


def test_the_sap_files_work_by_naming_columns(evaluate, shared, times):
    sap = shared / "stimuli" / "sap"
    times.to_csv("t.csv")
    table = evaluate.table(
        "task=reading_times",
        "input=t.csv",
        "times.surprisal=s",
        "decoder.k=1",
        f"items={sap}/items_AttachmentAmbiguity.pivot.csv",
        "critical=disambPosition",
        "count_from=1",
        "contrast=high: AttachHigh - AttachMulti; low: AttachLow - AttachMulti",
        f"human={sap}/human_AttachmentAmbiguity_by_item.csv",
        "plot=p.svg",
    )
    means = (
        pd.read_csv(sap / "human_AttachmentAmbiguity_by_item.csv")
        .groupby(["coef", "ROI"])["mean"]
        .mean()
    )
    found = table[table["measure"] == "predicted_ms"]["human_ms"].astype(float)
    assert list(found) == pytest.approx(list(means)) and "Human effect" in Path("p.svg").read_text()


def test_a_few_negative_times_do_not_turn_skipped_words_into_times(times):
    marked = times.assign(rt=np.concatenate([[-1], np.zeros(50), times["rt"][51:]]))
    with pytest.raises(InputError, match=r"times.missing=\[0,-1\]"):
        fit(marked)
    wanted = fit(marked.assign(rt=marked["rt"].where(marked["rt"] > 0)))
    pd.testing.assert_frame_equal(fit(marked, times={"missing": [0, -1]}), wanted)
    assert fit(marked, times={"missing": []})["estimate"][0] != wanted["estimate"][0]


def test_missing_times_are_named_on_the_command_line(evaluate, times):
    times.assign(rt=times["rt"].mask(times["position"] > 100, -99)).to_csv("t.csv")
    options = ["task=reading_times", "input=t.csv", "predictors=s", "lags=0", "baseline=[]"]
    assert "times.missing=[0,-99]" in evaluate.error(*options)
    for given, n in [("[0,-99]", 200), ("-99", 200), ("[]", 300)]:
        assert set(evaluate.table(*options, f"times.missing={given}")["n"]) == {n}


def test_a_column_named_like_a_measure_is_not_passed_over(times):
    with pytest.raises(InputError, match="both a measure and a column"):
        fit(times.assign(surprisal_bits=times["s"]), predictors="surprisal_bits")


def test_each_participants_rows_are_counted_apart(times):
    whole = times[times["subject"] < 3].sort_values(["subject", "item", "position"])
    found = fit(whole.drop(columns="position"), times={"participant": "subject", "position": None})
    pd.testing.assert_frame_equal(found, fit(whole, times={"participant": "subject"}))


def test_fits_with_other_controls_or_rows_are_compared_by_their_whole_likelihood(times):
    later = times[times["position"] > 20]
    fits = {"lacking": fit(times, lags=0), "full": fit(later, lags=0, controls="other")}
    behind = rnng.compare(fits).query("measure == 'gain_minus_best'").set_index("name")
    assert behind["estimate"]["lacking"] < behind["estimate"]["full"] == 0
    assert set(behind["n"]) == {260}


def test_spillover_within_a_critical_region_is_counted(times):
    items = pd.DataFrame(
        {
            "item": 1,
            "condition": np.repeat(["a", "b"], 4),
            "word_id": [1, 2, 3, 4] * 2,
            "critical": [False, True, True, False] * 2,
            "s": [1, 10, 100, 0, 0, 0, 0, 0],
        }
    )
    found = fit(times, items=items, surprisal="s")
    now, before = found["estimate"][:2]
    predicted = found.query("measure == 'predicted_ms'")["estimate"][:2]
    assert list(predicted) == pytest.approx([110 * now + 11 * before, 100 * before])
