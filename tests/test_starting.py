"""What a run starts from: derived settings, complete vocabularies, and another model's weights."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rnng
from rnng.text.vocabulary import Subwords
from rnng.training import defaults

HERE = Path(__file__).parent
VOCABULARY = Subwords.train({"owl": 5, "owls": 3, "señor": 1}, 30)
TREE = "(S (NP (DT The) (NN wug)) (VP (VBD daxed) (NEW ({} {}))) (. .))\n"
STILL = ["optimizer.lr=1e-12", "trainer.max_steps=1", "trainer.accelerator=cpu"]


def index(folder):
    return json.loads(Path(folder, "model.json").read_bytes())


def bits(model, text):
    return rnng.surprisal(model, [text], rnng.Beam(3))["surprisal_bits"].to_numpy()


@given(
    st.text(st.characters(exclude_categories=["Cs", "Z", "Cc"], exclude_characters="▁"), min_size=1)
)
def test_a_new_vocabulary_spells_anything(token):
    pieces = VOCABULARY.encode(token)
    assert VOCABULARY.decode(pieces) == token and VOCABULARY.spelling_nats(token) == 0
    assert VOCABULARY.ends_token[list(pieces)].tolist() == [False] * (len(pieces) - 1) + [True]
    assert VOCABULARY.knows(token) == (set(token) <= set("owlseñr"))


def test_settings_grow_with_the_data():
    small, large = (defaults.for_network(n, n // 20, 1000, adapts=False) for n in (3_000, 10**8))
    assert small["data"]["batch_size"] < 20 < 500 < large["data"]["batch_size"]
    assert small["model"]["hidden"] < large["model"]["hidden"] == 256
    assert small["model"]["dropout"] > large["model"]["dropout"]


def test_given_values_win_and_a_resumed_run_keeps_its_own(train, small, monkeypatch):
    options = [*small[:-1], "output=m", "optimizer.lr=0.002"]
    train(*options, "trainer.max_epochs=1")
    begun = index("m")["origin"]
    assert (
        f"data.batch_size={begun['batch_size']} " in train.log and "vocabulary.size=" in train.log
    )
    assert begun["optimizer"]["lr"] == 0.002 and "optimizer.lr" not in train.log
    doubled = {name: [2 * x for x in values] for name, values in defaults._SETTINGS.items()}
    monkeypatch.setattr(defaults, "_SETTINGS", doubled)
    train(*options, "trainer.max_epochs=2", "resume=true")
    resumed = index("m")["origin"]
    assert resumed["steps"] == 2 * begun["steps"]
    assert all(resumed[key] == begun[key] for key in ("batch_size", "vocabulary", "optimizer"))


def test_a_number_of_steps_is_not_cut_short_by_derived_epochs(train, small):
    train(
        *small[:-1],
        "data.batch_size=101",
        "trainer.max_steps=45",
        "optimizer.patience=99",
        "output=m",
    )
    assert index("m")["origin"]["steps"] == 45


def test_going_on_from_a_model_starts_where_it_stands(train, shared):
    """This one is imported, and has no bytes, no `$` and no label NEW."""
    source = shared / "checkpoints/english_top_down.pt"
    Path("t.mrg").write_text(TREE.format("$", "$") * 3 + TREE.format("''", "”"))
    train(f"model.init={source}", "data.train=t.mrg", *STILL, "output=m")
    model, earlier = rnng.load("m"), rnng.load(source)
    assert model.vocabulary.entries[:8192] == earlier.vocabulary.entries
    assert model.knows("$") and not model.knows("”") and model.spelling == earlier.spelling
    assert set(model.labels) == {*earlier.labels, "NEW"}
    assert index("m")["origin"]["init"]["sha256"] == earlier.sha256
    text = "The horse raced past the barn."
    np.testing.assert_allclose(bits(model, text), bits(earlier, text), atol=0.02)


def test_adapting_makes_the_materials_cheaper_and_resumes(train):
    Path("t.txt").write_text("The wug daxed the blicket.\n" * 30)
    options = [
        "model.init=english-lstm",
        "data.train=t.txt",
        "output=m",
        "optimizer.warmup_steps=0",
    ]
    train(*options, "trainer.max_epochs=1")
    train(*options, "trainer.max_epochs=3", "resume=true")
    text = "The wug daxed the blicket."
    assert bits("m", text).sum() < bits("english-lstm", text).sum() - 5


@pytest.mark.parametrize("vocabulary", ["vocabulary.size=300", "vocabulary.kind=word"])
def test_weights_carry_over_to_a_new_vocabulary(train, small, vocabulary):
    train(*small, "trainer.max_epochs=12", "optimizer.lr=0.03", "vocabulary.size=200", "output=a")
    train(*small, *STILL, vocabulary, "output=fresh")
    train(*small, *STILL, vocabulary, "model.init=a", "output=carried")
    assert rnng.load("carried").vocabulary.entries == rnng.load("fresh").vocabulary.entries
    assert index("carried")["origin"]["dev_loss"] < 0.8 * index("fresh")["origin"]["dev_loss"]


def test_what_cannot_be_gone_on_from_is_refused(train):
    shutil.copytree(HERE / "format_1", "m")
    assert "would be lost" in train.error("model.init=m", "output=m", "overwrite=true")
    assert "model.hidden is" in train.error("model.init=m", "model.hidden=99")
    assert "give an RNNG" in train.error("model.init=npz")
    assert "trained here" in train.error("model.init=hf:openai-community/gpt2")
    assert "no effect" in train.error("vocabulary.like=m", "vocabulary.size=99")


def test_a_toy_grammar_gets_a_lower_rate_than_as_much_real_text():
    rates = [defaults.for_network(8000, 1000, n, False)["optimizer"]["lr"] for n in (40, 2500)]
    assert rates == [8e-3, 0.028]
