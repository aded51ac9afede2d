"""A long job on a CPU is shared among processes, with the results of one."""

import multiprocessing
import os
import time
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch

import rnng
from decoding.search import TooLargeError
from rnng.backend.helpers import Helpers
from rnng.models.network import parallel

TEXTS = ["The old man the boats.", "We left. It rained.", "The old man left.", "Owls hunt."]


@pytest.fixture
def share_any_job(monkeypatch):
    """Call it to have two processes take even a few words."""

    def switch_on():
        torch.set_num_threads(2)
        sizes = {"_START_COST": 0, "_WORK_PER_PROCESS": 1, "_LEAST_PART": 1, "_LARGEST_PART": 400}
        for name, states in sizes.items():
            monkeypatch.setattr(parallel, name, states)

    n_threads = torch.get_num_threads()
    yield switch_on
    torch.set_num_threads(n_threads)


def test_parts_allow_for_a_helpers_start_and_for_their_longest_sentence(monkeypatch):
    def cuts(*shares):
        lengths = np.array([50, *[10] * 15])
        return parallel._cuts(lengths, lengths, [parallel._Share(*share) for share in shares])

    monkeypatch.setattr(parallel, "_STEP_COST", 0)
    assert cuts([1], [1]) == [6]
    assert cuts([1], [1], [0.5]) == [4, 12]
    assert cuts([1], [1, 60]) == [9]
    assert cuts([1], [1, 1000]) == [16]
    monkeypatch.setattr(parallel, "_STEP_COST", 2)
    assert cuts([1], [1]) == [2]


def test_processes_give_the_results_of_one(english, share_any_job):
    options = {"runs": 2, "state": True, "readings": "subject: NP < man", "device": "cpu"}
    decoders = [rnng.Beam(2), rnng.ParticleFilter(2, 6)]
    wanted = [rnng.surprisal(english, TEXTS, decoder, **options) for decoder in decoders]
    share_any_job()
    for decoder, alone in zip(decoders, wanted, strict=True):
        shared = rnng.surprisal(english, TEXTS, decoder, **options)
        assert "2 processes" in shared.provenance["backend"] and torch.get_num_threads() == 2
        pd.testing.assert_frame_equal(shared, alone, atol=1e-3)


def fail_here_or_sleep(pid, part):
    if os.getpid() == pid:
        raise TooLargeError(part)
    time.sleep(3600)


def test_a_failure_here_ends_the_helpers():
    helpers = Helpers()
    with pytest.raises(TooLargeError, match="a"):
        helpers.share(partial(fail_here_or_sleep, os.getpid()), "abc", 1, print)
    assert helpers.n_running == 0


class Exit:
    """Ends the process that unpickles it."""

    def __reduce__(self):
        return os._exit, (1,)


def test_a_helper_that_dies_loses_nothing(english, share_any_job, monkeypatch):
    alone = rnng.surprisal(english, TEXTS, rnng.Beam(2), device="cpu")
    share_any_job()
    monkeypatch.setattr(english, "trap", Exit(), raising=False)
    found = rnng.surprisal(english, TEXTS, rnng.Beam(2), device="cpu")
    assert "processes" not in found.provenance["backend"]
    pd.testing.assert_frame_equal(found, alone, atol=1e-3)


def test_a_pools_worker_decodes_alone(english, share_any_job, monkeypatch):
    share_any_job()
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    table = rnng.surprisal(english, TEXTS, rnng.Beam(2), device="cpu")
    assert "processes" not in table.provenance["backend"]


def test_a_model_without_trees_is_not_planned_as_a_wide_beam(share_any_job, monkeypatch):
    share_any_job()
    monkeypatch.setattr(parallel, "_LEAST_PART", 1000)
    table = rnng.surprisal("english-lstm", TEXTS, device="cpu")
    assert "processes" not in table.provenance["backend"]
