"""Noisy input and lossy memory against exact answers."""

import itertools
import math

import nltk
import numpy as np
import pytest
import torch

import rnng
from decoding.noise import deletion as channels
from decoding.protocol import END, Room
from decoding.randomness import uniform
from decoding.search import read
from rnng import DeletionNoise, EditNoise, ParticleFilter
from rnng.models.pcfg.model import WrittenPCFG


@pytest.mark.parametrize(
    ("ending", "scheme", "surprisal", "signal", "tolerance"),
    [
        ("at the player tossed", "multinomial", 6.7389, 0.04540, 0.012),
        ("at the player tossed", "optimal", 6.7389, 0.04540, 0.005),
        # Only the optimal scheme keeps the rare beliefs that make these two more than zero.
        ("at the player thrown", "optimal", 6.7773, 0.00012, 0.00007),
        ("toward the player tossed", "optimal", 6.7578, 0.00011, 0.00007),
    ],
)
def test_local_coherence(ending, scheme, surprisal, signal, tolerance, device):
    decoder = ParticleFilter(20_000 if scheme == "optimal" else 100_000, 100_000, scheme)
    options = {"noise": EditNoise(2), "runs": 5, "device": device}
    last = rnng.surprisal("local_coherence", f"the coach smiled {ending}", decoder, **options).iloc[
        -1
    ]
    if scheme == "multinomial":  # the other gives its heaviest analyses only a few samples each
        assert last["surprisal_bits"] == pytest.approx(surprisal, abs=0.05)
    assert last["eis_bits"] == pytest.approx(signal, abs=tolerance)


@pytest.mark.parametrize(
    ("grammar", "wanted"),
    [("forgetting_english", [1.192, 2.028, 0.436]), ("forgetting_german", [2.044, 1.007, 0.831])],
)
def test_structural_forgetting(grammar, wanted, monkeypatch):
    """Each run is given one pattern of losses, so that the average over them is exact."""
    lost = torch.tensor(list(itertools.product([True, False], repeat=8)))
    chances = torch.where(lost, 0.2, 0.8).prod(1).numpy()

    def costs(sentence):
        def draw(keys, *purpose):
            return (~next(columns)).double() if purpose == ("forget",) else uniform(keys, *purpose)

        columns, model = itertools.cycle(lost.T), rnng.load(grammar)
        monkeypatch.setattr(channels, "uniform", draw)
        tokens = [*map(model.vocabulary.encode, sentence.split()), END]
        arena = model.arena(Room(2**28), torch.device("cpu"), torch.float32)
        decoder = ParticleFilter(4000, channel=DeletionNoise(0.2))
        for *_, step in read(arena, decoder, [tokens], range(len(lost)), 0):
            bits = -step.logp.numpy() / math.log(2)
            yield np.average(bits[np.isfinite(bits)], weights=chances[np.isfinite(bits)])

    short = "noun that noun that noun verb verb"
    found = [list(costs(short))[-1], *list(costs(f"{short} verb"))[-2:]]
    assert found == pytest.approx(wanted, abs=0.04)


@pytest.mark.parametrize(
    ("grammar", "prefers_missing_verb"), [("english", True), ("german", False)]
)
def test_runs_sample_the_losses(grammar, prefers_missing_verb):
    short = "noun that noun that noun verb verb"
    options = {"noise": DeletionNoise(0.2), "runs": 700, "end": True}
    table = rnng.surprisal(
        f"forgetting_{grammar}", [short, f"{short} verb"], ParticleFilter(1000), **options
    )
    ending_here, third_verb, ending_after = table["surprisal_bits"].iloc[[7, -2, -1]]
    assert ending_here == pytest.approx(1.192 if prefers_missing_verb else 2.044, abs=0.15)
    assert (ending_here < third_verb + ending_after) == prefers_missing_verb


@pytest.mark.parametrize("noise", [DeletionNoise(0.0), EditNoise(math.inf)])
@pytest.mark.parametrize("scheme", ["multinomial", "optimal"])
def test_no_noise_is_the_plain_filter(english, noise, scheme):
    arguments = (english, "The zebrafish swam away.", ParticleFilter(4, 30, scheme))
    plain = rnng.surprisal(*arguments, runs=3, end=True)
    noisy = rnng.surprisal(*arguments, runs=3, end=True, noise=noise)
    assert list(noisy["surprisal_bits"]) == pytest.approx(list(plain["surprisal_bits"]), abs=1e-4)
    assert list(noisy.get("eis_bits", [0] * 5)) == pytest.approx([0] * 5, abs=1e-9)


def test_missed_and_inserted_words_match_enumeration():
    grammar = WrittenPCFG("S -> 'a' 'long' [0.5] | 'long' 'b' [0.3] | 'b' [0.2]")
    miss, insert, words = 0.3, 0.2, ["a", "b", "long"]

    def similarity(meant, seen):
        return math.exp(-nltk.edit_distance(meant, seen))

    def reading_on(meant, seen):
        if not meant:
            return float(not seen)
        lost = miss * (meant[0] != "long")
        total = lost * reading_on(meant[1:], seen)
        if seen:
            share = similarity(meant[0], seen[0]) / sum(similarity(meant[0], w) for w in words)
            total += (1 - lost) * share * perceiving(meant[1:], seen[1:])
        return total

    def perceiving(meant, seen):
        spurious = insert / 2 * perceiving(meant, seen[1:]) if seen and seen[0] != "long" else 0
        return spurious + (1 - insert) * reading_on(meant, seen)

    sentences = [["long"], ["b", "a", "long"], ["long", "long"]]
    meanings = [(0.5, ["a", "long"]), (0.3, ["long", "b"]), (0.2, ["b"])]
    wanted = [sum(p * perceiving(meant, seen) for p, meant in meanings) for seen in sentences]
    noise, lines = EditNoise(1, miss, insert), [" ".join(seen) for seen in sentences]
    table = rnng.surprisal(grammar, lines, ParticleFilter(100_000), noise=noise, end=True)
    assert list(np.exp2(-table.groupby("sentence_id")["surprisal_bits"].sum())) == pytest.approx(
        wanted, rel=0.04
    )


@pytest.mark.parametrize("noise", [DeletionNoise(0.3), EditNoise(2, 0.1, 0.05, neighbours=6)])
def test_noisy_results_ignore_the_batch(english, noise):
    lines, options = ["The cat sat on it.", "A dog ran to the bay."], {"noise": noise, "runs": 2}
    together = rnng.surprisal(english, lines, ParticleFilter(5, 20), **options)
    alone = rnng.surprisal(english, lines[1], ParticleFilter(5, 20), **options)
    for name in {"surprisal_bits", "eis_bits"} & set(alone):
        assert list(together[name][5:]) == pytest.approx(list(alone[name]), abs=1e-4)


def test_the_dump_shows_believed_words(evaluate, tmp_path):
    (tmp_path / "in.txt").write_text("the coach smiled at the player tossed\n")
    options = ["decoder=particle", "decoder.k=5000", "noise=edit", "task=memory"]
    table = evaluate.table("input=in.txt", "model=local_coherence", *options)
    believed = set(table["words"][table["token_id"] == 7])
    assert {
        "the coach smiled at the player tossed",
        "the coach smiled as the player tossed",
    } <= believed


@pytest.mark.parametrize(
    ("noise", "measures"),
    [("edit", ["surprisal_bits", "eis_bits"]), ("deletion", ["surprisal_bits"])],
)
def test_effects_under_noise(evaluate, tmp_path, noise, measures):
    rows = [
        f"{n},{p},the {n} smiled {p} the player tossed,7"
        for n in ("coach", "ball")
        for p in ("at", "toward")
    ]
    (tmp_path / "in.csv").write_text("\n".join(["item,condition,sentence,at", *rows]))
    design = ["task=effects", "critical=at", "count_from=1", "contrast=at - toward", "input=in.csv"]
    table = evaluate.table(
        *design, "model=local_coherence", "decoder=particle", "decoder.k=30000", f"noise={noise}"
    )
    assert list(table["measure"]) == measures
    assert table["effect"].iloc[-1] == pytest.approx(0.045 if noise == "edit" else 0, abs=0.025)
