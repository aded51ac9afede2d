"""Tables with a row for each word, whole sentences, and minimal pairs."""

import json
from pathlib import Path

import pandas as pd
import pytest

import rnng
from rnng import Beam, InputError

TEXTS = {"a": "The old dog ran home.", "b": "We saw the cat. It saw us."}
NAMES = {"word": "w", "text": "story", "position": "at"}


@pytest.fixture
def rows():
    words = [(s, n, w) for s, text in TEXTS.items() for n, w in enumerate(text.split(), 1)]
    return pd.DataFrame(words, columns=["story", "at", "w"])


@pytest.fixture(scope="module")
def wanted(english):
    return rnng.surprisal(english, list(TEXTS.values()), Beam(2))["surprisal_bits"]


def test_the_same_rows_come_back(english, rows, wanted, monkeypatch):
    def counted(self, sentences, request):
        decoded.extend(sentences)
        return score(self, sentences, request)

    decoded, score = [], type(english).score
    monkeypatch.setattr(type(english), "score", counted)
    table = pd.concat([rows.assign(subject=n, wanted=wanted) for n in range(3)]).sample(
        frac=1, random_state=0
    )
    for text in ("story", ["subject", "story"]):
        found = rnng.surprisal(english, table, Beam(2), **NAMES | {"text": text}, state=True)
        pd.testing.assert_frame_equal(found[table.columns], table)
        assert list(found["surprisal_bits"]) == pytest.approx(list(table["wanted"]), abs=1e-4)
    assert len(decoded) == 2 * 3


def test_rows_in_reading_order_and_cells_of_several_words(evaluate, wanted):
    Path("a.csv").write_text("w,id\nThe old,01\ndog,02\nran home.,03\n")
    found = evaluate("input=a.csv", "word=w", "decoder.k=2").splitlines()
    assert found[0].startswith("w\tid\ttokens") and found[1].startswith("The old\t01\t")
    bits = [float(line.split("\t")[-1]) for line in found[1:]]
    assert bits == pytest.approx([wanted[:2].sum(), wanted[2], wanted[3:5].sum()], abs=1e-4)


@pytest.mark.parametrize("shift", [0, -1, None])
def test_a_column_of_sentences_supplies_the_missing_words(english, rows, wanted, shift):
    some = rows.assign(s=rows["story"].map(TEXTS), at=rows["at"] + (shift or 0)).iloc[[1, 4, 8, 11]]
    some = some.assign(w=some["w"].str.strip("."))
    found = rnng.surprisal(
        english, some, Beam(2), word="w", column="s", position=None if shift is None else "at"
    )
    assert list(found["surprisal_bits"]) == pytest.approx(list(wanted[some.index]), abs=1e-4)


@pytest.mark.parametrize(
    ("spoil", "options", "cause"),
    [
        (lambda t: t.drop(2), {}, "text a lacks the word before position 4"),
        (lambda t: t.drop(5), {}, "text b lacks the word before position 2"),
        (lambda t: t.drop([0, 5]), {}, "lacks the word before position 2"),
        (lambda t: t.drop([0, 5]).assign(at=t["at"] - 1), {}, "lack their first word"),
        (lambda t: t.assign(story="a"), {}, "another word has the same text and position"),
        (lambda t: pd.concat([t, t]), {"position": None}, "several participants"),
        (lambda t: pd.concat([t, t]).sort_index(), {"position": None}, "several participants"),
        (lambda t: t.assign(s=t["story"].map(TEXTS).str[3:]), {"column": "s"}, "is not word"),
        (
            lambda t: t.assign(s=TEXTS["b"]).iloc[[6]],
            {"column": "s", "position": None},
            "Give position",
        ),
        (lambda t: t, {"level": "token"}, "level cannot go with word"),
    ],
    ids=range(10),
)
def test_a_text_that_cannot_be_put_together_is_refused(english, rows, spoil, options, cause):
    with pytest.raises(InputError, match=cause):
        rnng.surprisal(english, spoil(rows), **NAMES | options)


def test_ucl_works_as_it_is(evaluate, shared):
    path = shared / "stimuli" / "ucl" / "all_measures.csv"
    found = evaluate.table(
        f"input={path}", "word=word", "column=sentence", "position=context_length", "decoder.k=1"
    )
    assert list(found["item"]) == list(pd.read_csv(path, keep_default_na=False)["item"])
    assert found["surprisal_bits"].corr(found["s_GPT2"]) > 0.5


def test_a_row_for_each_sentence(english, wanted):
    found = rnng.surprisal(english, list(TEXTS.values()), Beam(2), level="sentence")
    assert list(found["sentence"]) == list(TEXTS.values()) and list(found["words"]) == [5, 7]
    assert list(found["surprisal_bits"]) == pytest.approx([wanted[:5].sum(), wanted[5:].sum()])


def test_minimal_pairs(evaluate):
    pairs = [
        ("The dogs are here.", "The dogs is here."),
        ("She have left.", "She has left."),
        ("Go.", "Go."),
    ]
    lines = [{"sentence_good": good, "sentence_bad": bad, "UID": "agr"} for good, bad in pairs]
    Path("a.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    pd.DataFrame(pairs[:1], columns=["Good", "Bad"]).to_csv("mine.csv")
    table = evaluate.table("task=pairs", "input=[a.jsonl,mine.csv]")
    assert table.to_numpy().tolist() == [
        ["agr", 3, pytest.approx(1 / 3)],
        ["mine", 1, 1],
        ["mean", 4, pytest.approx(2 / 3)],
    ]
    each = rnng.pairs(
        "english", pd.DataFrame(pairs, columns=["x", "y"]), good="x", bad="y", per_pair=True
    )
    assert list(each["correct"]) == [True, False, False]
    assert each["bad_bits"][0] == pytest.approx(
        rnng.surprisal("english", pairs[0][1])["surprisal_bits"].sum()
    )
    assert "good= and bad=" in evaluate.error("task=pairs", "input=demo")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda t: pd.concat([t, t.drop([3, 9])]), "several participants"),
        (lambda t: t.drop([0, 5]), "lack their first word"),
        (lambda t: t.assign(zone=t["at"]).iloc[::-1], "Give position=zone"),
    ],
    ids=range(3),
)
def test_rows_without_positions_must_be_in_reading_order(english, rows, spoil, cause):
    with pytest.raises(InputError, match=cause):
        rnng.surprisal(english, spoil(rows), word="w", text="story")


def test_equal_texts_keep_their_own_words_for_a_reading(english, rows):
    first = rows[rows["story"] == "a"]
    table = pd.concat([first.assign(head="dog"), first.assign(story="c", head="ran")])
    found = rnng.surprisal(english, table, Beam(5), **NAMES, readings="verb: VP < {head}")
    assert found["p_verb"].iloc[4] < 0.1 < 0.9 < found["p_verb"].iloc[9]


def test_a_word_in_a_list_is_a_sentence_even_beside_a_folder_of_that_name(english, evaluate):
    Path("data").mkdir()
    assert list(rnng.surprisal(english, ["data", "demo"])["word"]) == ["data", "demo"]


def test_files_of_pairs_are_suites_of_their_own(evaluate):
    names = ["v1.0.csv", "v1.1.csv", "a/x.csv", "b/x.csv"]
    for name in names:
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("good,bad\nWe go.,Go we us.\n")
    found = rnng.pairs("english", names)["suite"]
    assert [Path(name).as_posix() for name in found] == ["v1.0", "v1.1", *names[2:], "mean"]
