"""Particle filters that read together must give what each gives alone."""

import pandas as pd
import pytest

import rnng
from decoding.search import Stepper, reading_order
from rnng import EditNoise, ParticleFilter
from rnng.scoring import company

FILTERS = [
    ParticleFilter(1),
    ParticleFilter(6),
    ParticleFilter(2, 9),
    ParticleFilter(3, 4, "optimal"),
]
TEXTS = ["the old man the boats", "the old man", "the man the boats"]


@pytest.fixture
def passes(monkeypatch):
    """The runs of each pass over the sentences."""
    runs, decode = [], Stepper.decode

    def counted(decoder, model, sentences, job):
        runs.append(job.runs)
        return decode(decoder, model, sentences, job)

    monkeypatch.setattr(Stepper, "decode", counted)
    return runs


@pytest.mark.parametrize(
    ("model", "gib"), [("english-left-corner", 1), ("old_man", 1), ("old_man", 1e-5)]
)
def test_filters_together_equal_filters_alone(model, gib, passes, device):
    options = {"runs": 5, "per_run": True, "end": True, "readings": "subject: S << man"}

    model = rnng.load(model)

    def read(decoder, **more):
        return rnng.surprisal(model, TEXTS, decoder, device=device, **options, **more)

    with company.Company(FILTERS).present():
        together = [read(decoder, memory_gib=gib) for decoder in FILTERS]
    assert passes == [20]
    for decoder, found in zip(FILTERS, together, strict=True):
        pd.testing.assert_frame_equal(found, read(decoder), atol=1e-4)


@pytest.mark.parametrize(
    "other", [{"seed": 1}, {"runs": 2}, {"end": True}, {"state": True}, {"noise": EditNoise()}]
)
def test_a_waiting_result_answers_only_its_own_question(other):
    model = rnng.load("old_man")
    with company.Company(FILTERS).present():
        rnng.surprisal(model, TEXTS, FILTERS[0])
        found = rnng.surprisal(model, TEXTS, FILTERS[1], **other)
    pd.testing.assert_frame_equal(found, rnng.surprisal(model, TEXTS, FILTERS[1], **other))


@pytest.mark.parametrize(("most_values", "wanted"), [(1000, [9, 9]), (24, [6, 6, 3, 3])])
def test_a_sweep_reads_once_for_each_seed(evaluate, passes, monkeypatch, most_values, wanted):
    monkeypatch.setattr(company, "_MOST_VALUES", most_values)
    pd.Series(["the old man the"], name="sentence").to_csv("in.csv", index=False)
    sweep = ["decoder=particle", "decoder.k=1,2,3", "seed=0,1"]
    evaluate("-m", "model=old_man", "input=in.csv", "runs=3", *sweep)
    assert passes == wanted


def test_sentences_that_start_alike_are_read_together_and_long_ones_first():
    assert reading_order(["abc", "x", "abcdef", "mnop", "ab"]) == [0, 2, 3, 4, 1]
