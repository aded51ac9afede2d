"""Typed text to tokens, and tokens back to the typed words."""

import math
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rnng
from rnng.text.spelling import Spelling
from rnng.text.tokenizer import Tokenizer, words_of
from rnng.text.vocabulary import Subwords, Words, unknown_class


def shown(tokenizer, line, **options):
    return " | ".join(" ".join(token.text for token in s) for s in tokenizer(line, **options))


@pytest.mark.parametrize(
    ("line", "tokens"),
    [
        ("The cook didn't stir, sadly.", "The cook did n't stir , sadly ."),
        ("The cook didn’t stir, sadly.", "The cook did n't stir , sadly ."),
        ("The cook did n't stir , sadly .", "The cook did n't stir , sadly ."),
        ("The nurse(s) left (quietly).", "The nurse -LRB- s -RRB- left -LRB- quietly -RRB- ."),
        ('She said "go" twice.', "She said `` go '' twice ."),
        ('She said " go " twice .', "She said `` go '' twice ."),
        ("She said “go,” and 'stay'.", "She said `` go , '' and ` stay ' ."),
        ("a well-known poet", "a well-known poet"),
        ("It rained. We left.", "It rained . | We left ."),
        ("It rained . We left .", "It rained . | We left ."),
        ('He said "No." We left.', "He said `` No . '' | We left ."),
        ("'It is late.' 'Yes,' he said.", "` It is late . ' | ` Yes , ' he said ."),
        ('"Who?" Ana asked.', "`` Who ? '' Ana asked ."),
        ("Mr. Li left.", "Mr. Li left ."),
        ("He took vitamin C. Her doctor agreed.", "He took vitamin C . | Her doctor agreed ."),
        ("I saw Ann. Bob left.", "I saw Ann . | Bob left ."),
        ("We met on Sat. Then he left.", "We met on Sat . | Then he left ."),
        ("J. K. Li saw the U.S. Army at 5 p.m.", "J. K. Li saw the U.S. Army at 5 p.m. ."),
        ("He chose plan B. She did not.", "He chose plan B . | She did not ."),
        ("The café — closed [again].", "The cafe -- closed -LRB- again -RRB- ."),
        ("The cafe\u0301—shut…", "The cafe -- shut ..."),
        ("I cannot pay 1,000.50 or 5% at 3:30!", "I can not pay 1,000.50 or 5 % at 3:30 !"),
        ("The dogs' owner's o'clock", "The dogs ' owner 's o'clock"),
        ("It's no. 5, not 6.", "It 's no. 5 , not 6 ."),
        ("soft\u00adware \u200b is\u00a0fine", "software is fine"),
        ("-LRB- `` a '' -RRB-", "-LRB- `` a '' -RRB-"),
    ],
)
def test_english(english, line, tokens):
    assert shown(english.tokenizer, line) == tokens


def test_options(english):
    assert shown(english.tokenizer, "It rained. We left.", split=False) == "It rained . We left ."
    assert (
        shown(english.tokenizer, "It's (over). We left.", tokenize=False) == "It's (over). We left."
    )


@pytest.mark.parametrize(
    ("treebank", "line", "tokens"),
    [
        ('the " a - [ ] n’t —', "“a well-known [b]” -- isn't", '" a well - known [ b ] " — is n’t'),
        ("the don't it's ( )", "don't (go)", "don't ( go )"),
        ("l' homme « »", 'l’homme "dit"', "l' homme « dit »"),
        ("Er „ “ z.B. usw.", "„Er“ usw. kam.", "„ Er “ usw. kam ."),
        (
            "仙台 は 音楽 の 都 。 、",
            "仙台はピアノの都。音楽、",
            "仙台 は ピアノ の 都 。 | 音楽 、",
        ),
    ],
)
def test_a_model_writes_as_its_treebank_does(treebank, line, tokens):
    counts = Counter(treebank.split())
    assert shown(Tokenizer(Spelling.of(counts), counts, counts.__contains__), line) == tokens


def test_imported_models_write_as_their_vocabularies_show(shared):
    line = 'A well-known "poet" [didn’t].'
    wanted = {
        "english_top_down": "A well-known `` poet '' -LRB- did n't -RRB- .",
        "small_in_order": 'A well - known " poet " [ did n\'t ] .',
    }
    for name, tokens in wanted.items():
        assert shown(rnng.load(shared / "checkpoints" / f"{name}.pt").tokenizer, line) == tokens


fragments = st.sampled_from([*"aZé犬9.,'’\"()-—?$▁<\u200b\x01 \t", "n't", "Mr.", ". The", "<pad>"])
lines = st.lists(fragments, max_size=16).map("".join).filter(words_of)


@settings(max_examples=400)
@given(lines)
def test_every_word_gets_tokens_in_order(english, line):
    tokens = [token for sentence in english.tokenizer(line) for token in sentence]
    assert list(dict.fromkeys(token.word for token in tokens)) == list(range(len(words_of(line))))
    assert [token.word for token in tokens] == sorted(token.word for token in tokens)
    for token in tokens:
        ends = english.vocabulary.ends_token[list(english.vocabulary.encode(token.text))]
        assert ends[-1] and ends.sum() == 1


@given(st.lists(lines, min_size=1, max_size=3))
def test_rows_align_with_typed_words(english, sentences):
    words = rnng.surprisal(english, sentences, rnng.Beam(1))
    wanted = [
        (n, i, w) for n, line in enumerate(sentences, 1) for i, w in enumerate(words_of(line), 1)
    ]
    assert list(words[["sentence_id", "word_id", "word"]].itertuples(index=False)) == wanted
    tokens = rnng.surprisal(english, sentences, rnng.Beam(1), level="token")
    sums = tokens.groupby(["sentence_id", "word_id"])["surprisal_bits"].sum()
    assert list(sums) == pytest.approx(list(words["surprisal_bits"]))


def test_a_second_sentence_starts_afresh(english):
    joined = rnng.surprisal(english, "It rained. We left.", end=True)
    apart = rnng.surprisal(english, ["It rained .", "We left."], end=True)
    assert list(joined["word"]) == ["It", "rained.", "</s>", "We", "left.", "</s>"]
    assert list(joined["word_id"].fillna(0)) == [1, 2, 0, 3, 4, 5]
    assert set(joined["sentence_id"]) == {1}
    assert list(joined["surprisal_bits"][3:]) == pytest.approx(
        list(apart["surprisal_bits"][4:]), abs=1e-4
    )
    assert joined["surprisal_bits"].sum() == pytest.approx(apart["surprisal_bits"].sum(), abs=1e-3)


def test_unknown_characters_flag_their_word(english):
    assert list(rnng.surprisal(english, "The café 犬 ran.")["unknown"]) == [
        False,
        False,
        True,
        False,
    ]


def test_unknown_word_classes():
    words = ["12-7", "qx7", "Zorbing", "Blicker", "unzap", "florpal", "glorb-x", "wug.z", "glorb"]
    wanted = [
        "<unkn>",
        "<unk>",
        "<cunking>",
        "<cunkER>",
        "<ununk>",
        "<unkal>",
        "<unk->",
        "<unk.>",
        "<unk>",
    ]
    assert list(map(unknown_class, words)) == wanted
    vocabulary = Words.train(Counter({"a": 2, "zapping": 1}), 2)
    assert list(map(vocabulary.shown, ["a", "zorbing", "zorbed"])) == ["a", "<unking>", "<unk>"]
    assert not vocabulary.knows("<unk>")


def test_subwords_round_trip():
    counts = {"walked": 5000, "walking": 3, "犬": 1, "a\u00a0b": 1, "Ａ": 1}
    vocabulary = Subwords.train(counts, 30)
    assert [vocabulary.decode(vocabulary.encode(word)) for word in counts] == list(counts)
    assert len(vocabulary.encode("walked")) == 1


@pytest.mark.parametrize(
    "name",
    [
        "Fr. Brown",
        "Ft. Worth",
        "Pres. Obi",
        "Hon. Ada Li",
        "on Mar. 3",
        "john f. kennedy",
        "Assoc. Dean Li",
    ],
)
def test_an_abbreviation_cuts_no_sentence(english, name):
    for line in (f"The boy whom {name} warned fell.", f"{name} fell."):
        found = rnng.surprisal(english, line, rnng.Beam(1))
        assert found.equals(rnng.surprisal(english, line, rnng.Beam(1), split=False))
        assert "sentence_part" not in found


def test_the_output_shows_where_a_line_was_cut(evaluate, tmp_path):
    (tmp_path / "in.txt").write_text("Go on.\nIt rained. We left.\n")
    assert list(evaluate.table("input=in.txt")["sentence_part"]) == [1, 1, 1, 1, 2, 2]
    assert "in.txt, line 2, before 'We'" in evaluate.log
    assert list(evaluate.table("input=in.txt", "shard=1/2")["sentence_part"]) == [1, 1]


@pytest.fixture
def without_bytes(shared):
    return rnng.load(shared / "checkpoints/english_top_down.pt")


@pytest.mark.parametrize("name", ["english", "without_bytes"])
def test_unknown_characters_are_paid_for_one_by_one(name, request):
    words = ["достопримечательность", "дос", "zebra", "Xavier", "Zavier"]
    texts = [f"The man saw the {word} today." for word in words]
    table = rnng.surprisal(request.getfixturevalue(name), texts)
    long, short, zebra, with_x, with_z = table["surprisal_bits"][table["word_id"] == 5]
    assert long > short + 200 and short > zebra + 20
    assert (with_x > with_z) == (name == "without_bytes")  # the bundled model has met Xavier


def test_the_spellings_of_an_unknown_run_share_its_probability(without_bytes):
    vocabulary = without_bytes.vocabulary
    assert vocabulary.encode("X") == vocabulary.encode("犬") == vocabulary.encode("X$")
    # Half of it goes to runs of one character, a quarter to those of two, and so on.
    assert 1_112_064 * math.exp(-vocabulary.spelling_nats("犬")) == pytest.approx(0.5)
    assert vocabulary.spelling_nats("X$") == pytest.approx(2 * vocabulary.spelling_nats("X"))
