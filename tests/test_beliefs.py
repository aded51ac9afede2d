"""The parts of surprisal, and readings."""

import numpy as np
import pandas as pd
import pytest
from nltk import ParentedTree

import rnng
from rnng import Beam, DeletionNoise, EditNoise, InputError, ParticleFilter
from rnng.scoring import readings
from rnng.treebanks.trees import Leaf, Tree

PARTS = ["surprisal_bits", "syntactic_bits", "lexical_bits", "revision_bits", "p_adjective"]
ATTACHED = "The man saw the dog with the telescope."


@pytest.mark.parametrize(
    ("decoder", "tolerance"),
    [
        (Beam(20), 1e-4),
        (ParticleFilter(200_000), 0.03),
        (ParticleFilter(5, 200_000, "optimal"), 0.03),
    ],
)
def test_exact_values(decoder, tolerance, device):
    options = {"state": True, "end": True, "readings": "adjective: A < old", "device": device}
    table = rnng.surprisal("old_man", "the old man", decoder, **options)
    wanted = [
        [1.8365, 0.8874, 0.9491, 0, 0.7143],
        [0.5146, 0.1854, 0.3291, 0.1854, 0.9184],
        [3.6147, 3.6147, 0, 3.6147, 0],
    ]
    assert table[PARTS][1:].to_numpy() == pytest.approx(np.array(wanted), abs=tolerance)
    assert list(table["holds_adjective"]) == [0, 1, 1, 0]
    assert [*table["opens"], *table["reduces"]] == pytest.approx([2, 1, 1, 0, 0, 1, 1, 2])


@pytest.mark.parametrize("model", ["english", "english-left-corner"])
@pytest.mark.parametrize(
    ("decoder", "noise"),
    [
        (Beam(5), None),
        (ParticleFilter(7), None),
        (ParticleFilter(3, 40, "optimal"), None),
        (ParticleFilter(5, 20), EditNoise(neighbours=4)),
        (ParticleFilter(5, 20), DeletionNoise()),
    ],
)
def test_the_parts_sum_to_surprisal_and_are_divergences(model, decoder, noise):
    call = (model, "Xavier's zebrafish swam, sadly.", decoder)
    options = {"noise": noise, "runs": 3, "per_run": True, "end": True}
    table = rnng.surprisal(*call, state=True, **options)
    assert list(table["surprisal_bits"]) == list(rnng.surprisal(*call, **options)["surprisal_bits"])
    assert list(table["syntactic_bits"] + table["lexical_bits"]) == pytest.approx(
        list(table["surprisal_bits"])
    )
    assert (table["lexical_bits"] >= 0).all() and table["lexical_bits"].iloc[-1] == 0
    if not noise:  # revising the past is one part of moving one's beliefs
        assert (table["revision_bits"] <= table["syntactic_bits"] + 1e-4).all()


def test_a_reading_is_the_weight_of_the_analyses_that_have_it(english):
    call, options = (english, ATTACHED, ParticleFilter(6, 60)), {"runs": 5}
    readings = 'high: VP < (PP < with); same: /^VP$/ < (PP < "with");'
    found = rnng.surprisal(*call, readings=readings, level="token", **options).iloc[5]
    held = rnng.memory(*call, **options).query("token_id == 6")
    is_high = held["tree"].str.contains(r"\(VP saw \(NP the dog\) \(PP with$")
    shares = (held["weight"] * is_high).groupby(held["run"]).sum()
    assert 0 < found["p_high"] == found["p_same"] == pytest.approx(shares.mean())
    assert found["holds_high"] == (shares > 0).mean()


@pytest.mark.parametrize(
    "pattern", ["NP < dog", "VP|NP < dog", "dog > NP", "VP < dog | < saw", "NP !<< man", "S"]
)
def test_trying_only_a_patterns_head_misses_no_match(english, pattern):
    table = rnng.surprisal(english, [ATTACHED], Beam(3), readings=f"a: {pattern}; b: ({pattern})")
    assert list(table["p_a"]) == list(table["p_b"]) and table["p_a"].max() > 0.5


def test_a_columns_words_are_never_read_as_a_pattern(english):
    frame = pd.DataFrame(
        {
            "sentence": ["The NP saw the dog.", "The cat saw the *.", "The dog saw a dog.", "Go."],
            "noun": ["NP", "*", "a dog", ""],
        }
    )
    table = rnng.surprisal(english, frame, readings="object: VP << {noun}")
    last = table.groupby("sentence_id")["p_object"].last(skipna=False)
    assert list(last) == pytest.approx([0, 1, 1, np.nan], abs=0.2, nan_ok=True)
    assert table["p_object"][table["sentence_id"] == 3].iloc[2] == 0


@pytest.mark.parametrize(
    ("readings", "cause"),
    [
        ("a: VP < (", "Cannot read the pattern"),
        ("VP < NP", "has no name"),
        ("a: VP < NP; a: S", "its own name"),
        ("a: VP < DP", "asks for DP"),
        ("a: VP < /^Z/", r"asks for /\^Z/"),
        ("a: VP < {verb}", "refers to {verb}"),
        ("suite", "define readings"),
    ],
)
def test_faulty_readings_are_refused_before_decoding(english, readings, cause, monkeypatch):
    monkeypatch.setattr(type(english), "score", None)
    with pytest.raises(InputError, match=cause):
        rnng.surprisal(english, ATTACHED, readings=readings)


@pytest.mark.parametrize("model", ["english", "english-left-corner"])
def test_the_bundled_items_readings_are_held_where_nothing_misleads(model):
    stimuli = rnng.read_stimuli("garden_paths")
    stimuli.rows = [row for row in stimuli.rows if int(row.columns["item"]) <= 6]
    result = rnng.effects(stimuli, model, Beam(10), readings="suite", readings_at="critical")
    means = result.details["regions"].query("critical").set_index(["measure", "condition"])["mean"]
    for easy in ("unreduced_ambig", "that", "transitive_comma"):
        assert means["p_correct", easy] > 0.6 > 0.2 > means["p_misreading", easy]


def test_parses_have_probabilities_and_each_reader_has_its_own():
    grammar = rnng.models.pcfg.model.WrittenPCFG(
        "S -> A [0.75] | B [0.25]\nA -> 'x' 'y' [1.0]\nB -> 'x' 'y' [1.0]"
    )
    assert rnng.parse(grammar, "x y")["probability"][0] == pytest.approx(0.75)
    each = rnng.parse(grammar, "x y", ParticleFilter(1), runs=400, per_run=True)
    pooled = rnng.parse(grammar, "x y", ParticleFilter(1), runs=400)
    assert list(each["run"]) == list(range(1, 401))
    assert (each["tree"] == pooled["tree"][0]).mean() == pytest.approx(pooled["probability"][0])
    assert set(rnng.memory(grammar, pd.DataFrame({"item": [7], "sentence": ["x y"]}))["item"]) == {
        7
    }


@pytest.mark.parametrize("operator", ["$.", "$,", "$..", "$,,", "$", ".", ",", "..", ",,"])
def test_a_word_stands_beside_others_as_a_phrase_does(operator):
    def matches(sister):
        phrase = Tree("NP", [Leaf("we", "XX")])
        nodes = readings._nodes([Tree("S", [sister, phrase, sister])])
        return sum(map(readings._compiled(f"r: NP {operator} x").matches, nodes["NP"]))

    assert matches(Leaf("x", "XX")) == matches(Tree("x", [Leaf("a", "XX")])) == 1


def test_a_node_is_named_through_a_macro():
    with pytest.raises(InputError, match="only a macro"):
        rnng.surprisal("old_man", "the old man", readings="a: A=x < old")
    table = rnng.surprisal("old_man", "the old man", readings="a: A < old; b: @ M A; @M=x < old")
    assert list(table["p_a"]) == list(table["p_b"]) and table["p_b"].max() > 0.5


def test_every_relation_holds_where_it_does_in_nltks_own_trees():
    def copied(node):
        if isinstance(node, Leaf):
            return ParentedTree(node.word, [])
        return ParentedTree(node.label, list(map(copied, node.children)))

    x, y = Leaf("x"), Leaf("y")
    forest = [Tree("A", [Tree("B", [x, y]), Tree("A", [Tree("B", [y])]), x]), Tree("B", [x])]
    ours, theirs = readings._nodes(forest), copied(Tree("", forest))
    relations = "< > <, >, <2 >2 <- >- <-2 <: >: << >> <<, >>, <<' >>' <<: >>: . , .. ,,"
    for relation in relations.split():
        for first, second in ("AB", "BA", "Bx", "yB", "xy"):
            matches = readings._compiled(f"r: {first} {relation} {second}").matches
            wanted = sum(map(bool, map(matches, theirs.subtrees())))
            assert sum(map(bool, map(matches, ours[first]))) == wanted, (first, relation, second)
