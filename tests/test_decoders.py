"""The decoders against exact answers, and the laws that each must obey."""

import math

import nltk
import numpy as np
import pytest
import reference
import torch
from reference import STRATEGIES, tiny

import rnng
from decoding import channel
from decoding.laws import check_laws
from decoding.protocol import OPEN, Room
from decoding.resampling import SCHEMES
from rnng import Beam, Exact, ParticleFilter
from rnng.models.network.arena import softmax
from rnng.models.network.arena.stacks import NetworkArena
from rnng.models.pcfg.model import WrittenPCFG
from rnng.scoring.reader import Reader, ReaderOptions

NPZ = "When the dog {} the vet and his new assistant removed the muzzle"
DECODERS = [Beam(3), ParticleFilter(4), ParticleFilter(3, 20), ParticleFilter(3, 20, "optimal")]
# Left recursion through two labels, a unary cycle, and words beside phrases.
KNOTTY = """
S -> A 'x' [0.3] | B [0.3] | 'y' [0.4]
A -> S B [0.2] | B [0.2] | 'x' [0.6]
B -> S [0.25] | 'y' 'x' A [0.25] | 'y' [0.5]
"""


def bits(model, sentences, decoder, **options):
    return rnng.surprisal(model, sentences, decoder, **options)["surprisal_bits"].to_numpy()


@pytest.mark.parametrize(
    ("grammar", "verb", "onset", "resolution"),
    [
        ("npz", "scratched", 1.0469, 5.1704),
        ("npz", "scratched ,", 0.8365, 2.6439),
        ("npz_transitivity", "scratched", 0.4407, 8.0986),
        ("npz_transitivity", "arrived", 2.1128, 3.2565),
    ],
)
def test_exact_values_and_a_wide_beam(grammar, verb, onset, resolution, device):
    exact = bits(grammar, NPZ.format(verb), Exact(), end=True)
    assert [exact[-10], exact[-4]] == pytest.approx([onset, resolution], abs=1e-4)
    assert bits(grammar, NPZ.format(verb), Beam(1000), end=True, device=device) == pytest.approx(
        exact, abs=1e-3
    )


def test_exact_is_a_distribution_under_left_recursion_and_unary_cycles():
    grammar = WrittenPCFG(KNOTTY)
    for prefix in ("y", "x x", "y y x y"):
        going_on = [bits(grammar, f"{prefix} {word}", Exact())[-1] for word in "xy"]
        ending = bits(grammar, prefix, Exact(), end=True)[-1]
        assert np.exp2(-np.array([*going_on, ending])).sum() == pytest.approx(1, abs=1e-12)
    exact = bits(grammar, "y y x x", Exact(), end=True)
    assert bits(grammar, "y y x x", Beam(3000), end=True) == pytest.approx(exact, abs=0.005)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_wide_beam_matches_enumeration(strategy):
    model = tiny(strategy, limit=1 if strategy == "left_corner" else 2)
    totals, analyses = reference.enumerate_prefix(model, ["ax", "y"])
    found = np.exp2(-bits(model, "ax y", Beam(2000), end=True, precision="float64").cumsum())
    assert found[:2] == pytest.approx(totals, rel=1e-9)
    ready, ended, lost = reference.expand(analyses)
    assert found[2] == pytest.approx(ended, rel=1e-9)
    # Next words, the end and the lost mass sum to 1. Tokens that start a or b come from the twin.
    following = sum(
        2 ** -bits(model, f"ax y {w}", Beam(20_000), precision="float64").sum() for w in "xy"
    )
    longer = sum(p * math.exp(stack.shift(start)[0].item()) for p, stack in ready for start in "ab")
    assert (following + longer + found[2] + lost) / totals[-1] == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize("strategy", STRATEGIES[:2])
@pytest.mark.parametrize("sizes", [(1, 1, 0), (1, 4, 1), (3, 3, 2), (4, 12, 0), (2, 30, 1)])
@pytest.mark.parametrize("n_common", [2, 512])  # loose bounds on a token, and exact ones
def test_narrow_beam_matches_its_definition(strategy, sizes, n_common, monkeypatch):
    monkeypatch.setattr(softmax, "_N_COMMON", n_common)
    model, words = tiny(strategy), ["x", "aby", "y", "ax", "x", "y"]
    found = bits(model, " ".join(words), Beam(*sizes), precision="float64")
    assert found == pytest.approx(reference.beam_bits(model, words, *sizes))


@pytest.mark.parametrize("beam", [Beam(5), Beam(4, 12, 3), Beam(3, 20, 0)])
def test_bounds_change_no_result_on_words_of_many_pieces(english, beam, monkeypatch):
    sentence = "The ornithologists photographed Kilimanjaro 's flamingos unenthusiastically ."
    found = bits(english, sentence, beam, precision="float64")
    exact = NetworkArena.token_logp
    monkeypatch.setattr(NetworkArena, "token_bound", exact)
    monkeypatch.setattr(NetworkArena, "token_logp", lambda *call: exact(*call[:3]))
    assert found == pytest.approx(bits(english, sentence, beam, precision="float64"), abs=1e-9)


@pytest.mark.parametrize("decoder", DECODERS)
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_tensor_is_made_on_the_arena_s_device(strategy, decoder, monkeypatch):
    model, words = tiny(strategy), [["x", "aby", "y"]]
    arena = model.arena(Room(2**24), torch.device("cpu"), torch.float32)
    monkeypatch.setattr(model, "arena", lambda *_: arena)
    reader = Reader(model, decoder, ReaderOptions(runs=2, device="cpu"))
    with torch.device("meta"):  # where a tensor lands that names no device
        found = reader.decode(words, end=True, state=True, record=np.ones(4, bool)).logp
    assert (found == reader.decode(words, end=True).logp).all()


def test_a_large_job_takes_spare_memory():
    assert [Room(1000, 8000, states).capacity(10) for states in (5, 300, 9000)] == [100, 300, 800]
    assert Room(1000, 0, 9000).capacity(10) == 100


def errors_of_prefix_probability(model, sentence, decoder, exact, runs=20_000, **options):
    """How many standard errors the mean product of word probabilities is from the truth."""
    per_run = bits(model, sentence, decoder, runs=runs, per_run=True, **options).reshape(-1, runs)
    products = np.exp2(-per_run.cumsum(0))
    return np.abs(products.mean(1) - exact) / (products.std(1) / runs**0.5 + 1e-6 * exact)


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize(("k", "m"), [(1, 1), (1, 5), (3, 3), (3, 10)])
def test_filters_are_unbiased(scheme, k, m, device):
    decoder, sentence = ParticleFilter(k, m, scheme), "When the dog scratched the vet arrived"
    exact = np.exp2(-bits("npz", sentence, Exact(), end=True).cumsum())
    assert (
        errors_of_prefix_probability("npz", sentence, decoder, exact, end=True, device=device).max()
        < 4
    )
    model = tiny("top_down")
    exact, _ = reference.enumerate_prefix(model, ["ax", "y"])
    assert errors_of_prefix_probability(model, "ax y", decoder, exact, device=device).max() < 4


def test_the_bias_test_notices_a_missing_weight(monkeypatch):
    def careless(*arguments):
        ready = advance(*arguments)
        return ready._replace(log_followed=ready.log_followed * 0)

    advance, model = channel.advance, tiny("top_down")
    exact, _ = reference.enumerate_prefix(model, ["ax", "y"])
    monkeypatch.setattr(channel, "advance", careless)
    assert errors_of_prefix_probability(model, "ax y", ParticleFilter(1), exact).max() > 10


def test_the_bias_test_notices_equal_weights_after_optimal_resampling(monkeypatch):
    def careless(*arguments):
        chosen, weights = optimal(*arguments)
        return chosen, (weights > 0).double() / (weights > 0).sum(1, keepdim=True).clamp(min=1)

    optimal, sentence = SCHEMES["optimal"], "When the dog scratched the vet arrived"
    monkeypatch.setitem(SCHEMES, "optimal", careless)
    exact = np.exp2(-bits("npz", sentence, Exact()).cumsum())
    assert (
        errors_of_prefix_probability("npz", sentence, ParticleFilter(3, 10, "optimal"), exact).max()
        > 10
    )


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("k", [1, 3, 6])
def test_schemes_keep_expected_weights(scheme, k):
    n = 40_000
    weights = torch.tensor([0.3, 0.02, 0.0, 0.08, 0.25, 0.15, 0.2], dtype=torch.float64).repeat(
        n, 1
    )
    identities = torch.tensor([4, 1, 2, 3, 4, 0, 5]).repeat(n, 1)
    chosen, kept = SCHEMES[scheme](weights, identities, k, torch.arange(n) * 7919)
    totals = torch.zeros(n, 6, dtype=torch.float64).scatter_add_(
        1, identities.gather(1, chosen), kept
    )
    assert totals.mean(0).tolist() == pytest.approx([0.15, 0.02, 0, 0.08, 0.55, 0.2], abs=0.008)
    assert totals[:, 2].max() == 0
    assert totals.sum(1).tolist() == pytest.approx([1] * n)
    if scheme == "optimal":
        assert (totals > 0).sum(1).unique().tolist() == [min(k, 5)]


@pytest.mark.parametrize("name", ["english", "english-left-corner"])
def test_many_particles_agree_with_a_wide_beam(name, device):
    model, sentences = rnng.load(name), ["The dog ran home.", "She didn't know."]
    wide = bits(model, sentences, Beam(300), device=device)
    assert bits(model, sentences, ParticleFilter(20_000), device=device) == pytest.approx(
        wide, abs=0.15
    )


@pytest.mark.parametrize("decoder", DECODERS, ids=str)
@pytest.mark.parametrize("name", ["english", "english-left-corner"])
def test_results_ignore_batch_order_memory_and_later_words(name, decoder, device):
    model, options = rnng.load(name), {"runs": 3, "device": device}
    others = [
        "and the old dog ran " * 12,
        "The ice melted in the sun.",
        "The ice melted.",
        "A cat.",
    ]
    alone = bits(model, others[2], decoder, **options)
    together = rnng.surprisal(model, others, decoder, **options).set_index("sentence_id")[
        "surprisal_bits"
    ]
    assert list(together[3]) == pytest.approx(alone, abs=1e-4)
    assert list(together[2][:2]) == pytest.approx(alone[:2], abs=1e-4)
    cramped = bits(model, others[::-1], decoder, memory_gib=0.008, **options)
    assert sorted(cramped) == pytest.approx(sorted(together), abs=1e-4)


def test_tied_analyses_do_not_depend_on_the_batch():
    grammar = WrittenPCFG(KNOTTY)
    others = ["y y x y x x", "x x y x", "y x x x y x x", "y"]
    together = rnng.surprisal(grammar, others, Beam(2, 3)).set_index("sentence_id")[
        "surprisal_bits"
    ]
    assert list(together) == [x for sentence in others for x in bits(grammar, sentence, Beam(2, 3))]


def test_runs_are_independent_and_reproducible():
    def runs(n, **options):
        model, decoder = tiny("top_down"), ParticleFilter(2, 50)
        return bits(model, "x y ax", decoder, runs=n, per_run=True, **options).reshape(3, n)

    assert len(set(runs(40)[-1])) == 40
    assert runs(40, memory_gib=2e-4)[:, :7] == pytest.approx(runs(7), abs=1e-5)
    assert not set(runs(7, seed=1)[-1]) & set(runs(7)[-1])


@pytest.mark.parametrize("decoder", [Beam(1), ParticleFilter(1), ParticleFilter(1, 9)], ids=str)
@pytest.mark.parametrize("name", ["english", "english-left-corner"])
def test_one_analysis_gives_finite_values_and_a_whole_tree(name, decoder):
    model, sentences = rnng.load(name), ["Go", "The nurse(s) left (quietly)."]
    assert np.isfinite(bits(model, sentences, decoder, end=True)).all()
    found = [
        nltk.Tree.fromstring(tree).leaves()
        for tree in rnng.parse(model, sentences, decoder)["tree"]
    ]
    assert found == [
        ["Go"],
        ["The", "nurse", "-LRB-", "s", "-RRB-", "left", "-LRB-", "quietly", "-RRB-", "."],
    ]


def test_an_untrained_left_corner_beam_still_ends():
    model = tiny("left_corner")
    model.network.action.bias.data[OPEN:] = 30
    assert np.isfinite(bits(model, "x y x", Beam(1, 1), end=True)).all()


@pytest.mark.parametrize("decoder", [*DECODERS, Exact()], ids=str)
def test_a_dead_sentence_leaves_the_others_alone(decoder):
    good = "the dog arrived"
    table = rnng.surprisal(
        "npz", ["the dog the vet", good], decoder, runs=30, state=decoder != Exact()
    )
    assert list(np.isinf(table["surprisal_bits"])) == list(table["dead"]) == [0, 0, 1, 1, 0, 0, 0]
    assert list(table["runs_alive"][2:4]) == [0, 0]
    assert list(table["surprisal_bits"][4:]) == pytest.approx(bits("npz", good, decoder, runs=30))


def test_the_mean_is_over_living_runs():
    options = {"decoder": ParticleFilter(1), "runs": 200}
    per_run = bits("npz", "the dog arrived", per_run=True, **options).reshape(3, 200)[-1]
    row = rnng.surprisal("npz", "the dog arrived", **options).iloc[-1]
    alive = per_run[np.isfinite(per_run)]
    assert 0 < row["runs_alive"] == len(alive) < 200
    assert [row["surprisal_bits"], row["surprisal_sd"]] == pytest.approx(
        [alive.mean(), alive.std(ddof=1)]
    )


def test_a_grammars_own_words_are_never_split():
    grammar = WrittenPCFG("S -> 'the' 'cannot' '$5' 'etc.' [0.25] | 'the' 'cannot' ',' [0.75]")
    found = bits(grammar, ["the cannot $5 etc.", "the cannot,"], Exact())
    assert list(found) == pytest.approx([0, 0, 2, 0, 0, -math.log2(0.75)])


def test_state_columns():
    grammar = WrittenPCFG(
        "S -> A 'z' [0.75] | B [0.25]\nA -> 'x' [1.0]\nB -> C 'y' [1.0]\nC -> 'x' [1.0]"
    )
    table = rnng.surprisal(grammar, "x y", Beam(5), state=True)
    entropy = -(0.75 * math.log2(0.75) + 0.25 * math.log2(0.25))
    assert list(table["entropy_bits"]) == pytest.approx([entropy, 0])
    assert list(table["entropy_change_bits"]) == pytest.approx([entropy, -entropy])
    assert list(table["actions"]) == pytest.approx([3.25, 2])
    assert list(table["open_constituents"]) == pytest.approx([2.25, 2])
    assert list(table["distinct_analyses"]) == [2, 1]
    assert list(table["effective_sample_size"]) == pytest.approx([1.6, 1])
    filtered = rnng.surprisal(grammar, "x y", ParticleFilter(50), state=True)
    assert list(filtered["distinct_analyses"]) == [2, 1]
    assert list(filtered["surprisal_bits"]) == list(bits(grammar, "x y", ParticleFilter(50)))


@pytest.mark.parametrize("model", ["forgetting_english", "top_down", "left_corner", "flat"])
def test_generated_sentences_have_the_models_probabilities(model):
    if model in STRATEGIES:
        # A high limit loses no mass, so sampling need not renormalise.
        model, prefix, sentence = tiny(model, limit=60), "ax", "ax y"
        model.network.action.bias.data[OPEN:] -= 2.5
    else:
        prefix, sentence = "noun that", "noun that verb noun verb"
    found = rnng.generate(model, 6000, prefix)
    p = 2 ** -bits(model, sentence, Beam(500), end=True)[len(prefix.split()) :].sum()
    assert p > 0.005
    assert (found["sentence"] == sentence).mean() == pytest.approx(p, abs=4 * (p / 6000) ** 0.5)
    assert [" ".join(nltk.Tree.fromstring(tree).leaves()) for tree in found["tree"]] == list(
        found["sentence"]
    )


@pytest.mark.parametrize("name", [*STRATEGIES, "npz", "knotty"])
def test_every_arena_obeys_the_laws(name, device):
    model = (
        tiny(name)
        if name in STRATEGIES
        else WrittenPCFG(KNOTTY)
        if name == "knotty"
        else rnng.load(name)
    )
    tokens = list(map(model.vocabulary.encode, model.lexicon or reference.WORDS))
    check_laws(model.arena(Room(2**20), torch.device(device), torch.float32), tokens)


@pytest.mark.parametrize(
    ("method", "fault", "law"),
    [
        ("token_bound", lambda bounds: bounds - 1, "bounds_hold"),
        ("actions", lambda logp: logp + 1, "sum_to_at_most_one"),
        ("keep", lambda states: states.flip(0), "same_future"),
    ],
)
def test_the_laws_notice_a_faulty_arena(method, fault, law, monkeypatch):
    model, sound = tiny("top_down"), getattr(NetworkArena, method)
    monkeypatch.setattr(NetworkArena, method, lambda *call: fault(sound(*call)))
    with pytest.raises(AssertionError, match=law):
        check_laws(model.arena(Room(2**20), torch.device("cpu"), torch.float32), [(2,), (0, 3)])


@pytest.mark.parametrize(("threshold", "kept"), [(1.3, 0.2), (1.35, 0.28), (None, 0.28)])
def test_a_threshold_drops_analyses_far_below_the_best(threshold, kept):
    """After `the old`, the adjective has 0.2 and the noun 0.08, which is 1.32 bits less."""
    found = bits("old_man", "the old", Beam(5, threshold=threshold))
    assert found[1] == pytest.approx(-math.log2(kept))
