"""Training that is stopped, damaged, repeated or run on a cluster loses nothing."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from test_training import origin, weights

import rnng
from rnng.files import DATA
from rnng.training import module

ROOT = Path(__file__).parents[1]
TRAIN = [sys.executable, ROOT / "train.py"]
CHECKPOINT = Path("m/training/last.safetensors")
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it has no such signals")


@pytest.fixture(autouse=True)
def _interruptible():
    """A shell starts background jobs with SIGINT ignored, and training leaves it so."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier)


def at_step(patch, step, action):
    """Do something once, during that step of training."""

    def interrupted(self, *arguments):
        if self.global_step + 1 == step and not done:
            done.append(True)
            action()
        return original(self, *arguments)

    done, original = [], module.Learner.training_step
    patch.setattr(module.Learner, "training_step", interrupted)


def stopped(train, *options):
    with pytest.raises(SystemExit) as stop:
        train(*options)
    return stop.value.code, train.capsys.readouterr().err


def same(first, second, tolerance=0):
    torch.testing.assert_close(weights(first), weights(second), rtol=0, atol=tolerance)


def wait_for(path, process):
    while not Path(path).exists():
        assert process.poll() is None
        time.sleep(0.01)


@pytest.mark.parametrize(
    ("step", "number", "more"),
    [
        (2, signal.SIGTERM, []),
        (5, signal.SIGINT, []),
        (8, signal.SIGTERM, ["data.workers=1"]),
        (7, signal.SIGTERM, ["trainer.val_check_interval=2"]),
        (4, signal.SIGTERM, ["trainer.accumulate_grad_batches=2"]),
        (5, signal.SIGTERM, ["trainer.max_steps=13"]),
        (7, signal.SIGTERM, ["trainer.max_steps=13"]),
    ],
)
def test_a_signal_stops_with_a_checkpoint_and_a_failing_status(
    train, small, step, number, more, monkeypatch
):
    options = [*small, "trainer.max_epochs=3", *more]
    train(*options, "output=whole")
    at_step(monkeypatch, step, lambda: signal.raise_signal(number))
    status, log = stopped(train, *options, "output=m")
    assert status == 128 + number and f"{number.name} stopped training" in log
    assert not Path("m/model.json").exists() or not origin("m")["finished"]
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    train(*options, "output=m", "resume=true")
    same("m", "whole")
    assert origin("m") == origin("whole") and origin("m")["finished"]


def test_checkpoints_come_by_time_too(train, small, monkeypatch):
    options = [*small, "trainer.max_epochs=2"]
    train(*options, "output=whole")
    at_step(monkeypatch, 9, lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        train(*options, "output=m", "checkpoint_minutes=1e-9")
    train(*options, "output=m", "resume=true")
    assert "Resuming at batch 4 of epoch 2" in train.log
    same("m", "whole")


def test_a_closed_pipe_does_not_stop_training(small):
    reading, writing = os.pipe()
    os.close(reading)
    options = [*small, "trainer.enable_progress_bar=true", "trainer.max_epochs=2", "output=m"]
    subprocess.run([*TRAIN, *options], stdout=writing, stderr=writing, check=True)
    assert origin("m")["finished"] and origin("m")["steps"] == 10


def test_a_second_run_into_the_same_folder_is_refused(train, small, monkeypatch):
    options, messages = [*small, "trainer.max_epochs=1", "output=m"], []
    at_step(monkeypatch, 1, lambda: messages.append(train.error(*options, "seed=1")))
    train(*options)
    assert "Another run is training in m" in messages[0] and origin("m")["seed"] == 0


@pytest.mark.parametrize("share", [0.01, 0.5, 0.9])
def test_a_damaged_checkpoint_is_refused(train, small, share):
    train(*small, "trainer.max_epochs=1", "output=m")
    with CHECKPOINT.open("r+b") as file:
        file.seek(int(share * CHECKPOINT.stat().st_size))
        file.write(bytes(4096))
    assert "is damaged" in train.error(*small, "output=m", "resume=true")


def test_a_full_disk_keeps_the_last_checkpoint(train, small, monkeypatch):
    def full(path, data):
        if path.name.endswith(CHECKPOINT.name) and CHECKPOINT.exists():
            write(path, data[:100])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, data)

    options, write = [*small, "trainer.max_epochs=3"], Path.write_bytes
    train(*options, "output=whole")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", full)
        assert "last.safetensors: No space left" in train.error(*options, "output=m")
    train(*options, "output=m", "resume=true")
    same("m", "whole")


@pytest.mark.parametrize("change", ["weight_decay=0", "lr=0.02", "clip=0.001", "warmup_steps=2"])
def test_settings_that_change_on_resuming_take_effect_and_are_recorded(train, small, change):
    train(*small, "trainer.max_epochs=1", "output=m")
    shutil.copytree("m", "same")
    options = [*small, "trainer.max_epochs=2", "resume=true"]
    train(*options, "output=same")
    train(*options, "output=m", f"optimizer.{change}")
    assert rnng.load("m").sha256 != rnng.load("same").sha256
    (name, value), (first, second) = change.split("="), origin("m")["history"]
    assert (first["from_step"], second["from_step"]) == (0, 5)
    assert first["optimizer"][name] != second["optimizer"][name] == float(value)


@pytest.mark.parametrize(
    "options",
    [
        "vocabulary.kind=word vocabulary.size=100",
        "vocabulary.min_count=5",
        "trainer.default_root_dir=x",
        "trainer.gradient_clip_algorithm=value",
        "trainer.strategy=ddp_spawn",
    ],
)
def test_settings_that_would_do_nothing_are_refused(train, small, options):
    assert options.split()[-1].split("=")[0] in train.error(*small, *options.split())


def test_a_checkpoint_of_format_1_resumes(train):
    """The folder is frozen. It was left after one of three epochs, which ended at this loss."""
    shutil.copytree(ROOT / "tests" / "format_1_run", "m")
    trees = (DATA / "sample" / "sample.trees").read_text().splitlines(keepends=True)
    Path("t.mrg").write_text("".join(trees[:60]))
    sizes = ["model.embedding=4", "model.hidden=4", "model.layers=1", "data.batch_size=20"]
    train(
        *sizes,
        "data.train=t.mrg",
        "vocabulary.kind=word",
        "trainer.max_epochs=3",
        "trainer.accelerator=cpu",
        "output=m",
        "resume=true",
    )
    assert "Resuming at batch 1 of epoch 2" in train.log
    assert origin("m")["dev_loss"] == pytest.approx(8.901191, abs=1e-5)


def test_a_sweep_on_two_devices_stops_on_a_signal_and_resumes(train, small):
    options = [*small, "data.batch_size=6", "trainer.max_epochs=2", "checkpoint_minutes=1e-9"]
    train("-m", *options, "seed=0,1", "trainer.devices=2", "output=whole")
    assert rnng.load("whole/seed-0").sha256 != rnng.load("whole/seed-1").sha256
    options += ["trainer.devices=2", "output=m"]
    with subprocess.Popen([*TRAIN, *options], stderr=subprocess.PIPE, text=True) as process:
        wait_for(CHECKPOINT, process)
        process.terminate()
        assert "SIGTERM stopped training" in process.communicate()[1] and process.returncode == 143
    train(*options, "resume=true")
    same("m", "whole/seed-0")


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    """The variables of a batch script, and a way to add stand-ins for SLURM's commands."""

    def command(name, script):
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bin" / name).chmod(0o755)

    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    job = {
        "JOB_ID": 20_000 + os.getpid() % 9999,
        "JOB_NAME": "train",
        "NTASKS": 1,
        "NODELIST": "127.0.0.1",
    }
    for name, value in (job | {"PROCID": 0, "LOCALID": 0, "NODEID": 0}).items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    command("scontrol", 'echo "$@" >> scontrol.log')
    return command


@pytest.mark.parametrize("output", [["output=m", "overwrite=true"], []])
def test_a_requeued_job_goes_on_and_leaves_nothing_for_others(
    train, small, slurm, output, monkeypatch
):
    options = [*small, "trainer.max_epochs=2"]
    Path("hpc_ckpt_1.ckpt").write_text("another run's")
    train(*options, "output=whole")
    at_step(monkeypatch, 7, lambda: signal.raise_signal(signal.SIGUSR1))
    assert "requeued" in stopped(train, *options, *output)[1]
    assert Path("scontrol.log").read_text() == f"requeue {os.environ['SLURM_JOB_ID']}\n"
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    train(*options, *output)
    assert "Resuming at batch 3 of epoch 2" in train.log
    same("m" if output else next(Path("runs").iterdir()), "whole")
    assert [path.name for path in Path().rglob("hpc_ckpt*")] == ["hpc_ckpt_1.ckpt"]


def test_a_launchers_own_handler_is_called_after_the_checkpoint(train, small, monkeypatch):
    """submitit ignores SIGTERM, and requeues from its handler for SIGUSR2."""
    found = []
    earlier = signal.signal(signal.SIGUSR2, lambda *_: found.append(CHECKPOINT.exists()))
    at_step(monkeypatch, 2, lambda: signal.raise_signal(signal.SIGUSR2))
    train(*small, "trainer.max_epochs=1", "output=m")
    signal.signal(signal.SIGUSR2, earlier)
    assert found == [True]


def test_tasks_and_devices(train, small, slurm, monkeypatch):
    options = [*small, "trainer.max_epochs=1", "trainer.devices=2"]
    one_task = subprocess.run(
        [*TRAIN, *options, "output=one"], capture_output=True, text=True, check=True
    )
    assert "on 2 × cpu" in one_task.stderr
    assert "srun --nodes=2" in train.error(*options, "trainer.num_nodes=2")
    for name in ("SLURM_NTASKS", "SLURM_STEP_NUM_TASKS"):
        monkeypatch.setenv(name, "2")
    assert "2 tasks were started for trainer.devices=1" in train.error(*small)
    tasks = [
        subprocess.Popen(
            [*TRAIN, *options, "output=two"],
            env=os.environ | {"SLURM_PROCID": n, "SLURM_LOCALID": n},
            stderr=subprocess.PIPE,
            text=True,
        )
        for n in "01"
    ]
    first_log, _ = (task.communicate(timeout=100)[1] for task in tasks)
    assert [task.returncode for task in tasks] == [0, 0] and "on 2 × cpu" in first_log
    same("one", "two")


def test_submitit_on_a_login_node(evaluate, slurm):
    """The first job finishes. The second gets the signal that comes before a time limit."""
    slurm("srun", 'shift 5; exec "$@"')
    slurm("sacct", "echo 'JobID|State|NodeList'")
    slurm(
        "sbatch",
        'cp "$1" submitted.sh; export SLURM_ARRAY_JOB_ID=77 SLURM_JOB_NUM_NODES=1\n'
        'for i in 0 1; do SLURM_ARRAY_TASK_ID=$i sh "$1"; done > jobs.log 2>&1 &\n'
        "echo Submitted batch job 77",
    )
    Path("sitecustomize.py").write_text(
        "import os, signal\n"
        "if 'SLURM_ARRAY_TASK_ID' in os.environ:\n"
        "    import torch; from rnng.backend import devices\n"
        "    def choose(name):\n"
        "        if os.environ['SLURM_ARRAY_TASK_ID'] == '1': signal.raise_signal(signal.SIGUSR2)\n"
        "        return torch.device('cpu')\n"
        "    devices.choose_device = choose\n"
    )
    sweep = ["-m", "input=demo", "decoder.k=1,2", "output=o.tsv"]
    launcher = [
        "hydra/launcher=submitit_slurm",
        "hydra.launcher.timeout_min=1",
        "+hydra.launcher.additional_parameters.nice=7",
    ]
    done = subprocess.run(
        [sys.executable, ROOT / "evaluate.py", *sweep, "device=cuda", *launcher],
        env=os.environ | {"PYTHONPATH": os.pathsep.join([os.getcwd(), str(ROOT)])},
        capture_output=True,
        text=True,
        timeout=100,
    )
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "1 of 2 cells are finished: decoder.k=1. Left: decoder.k=2." in done.stderr
    assert "--nice=7" in Path("submitted.sh").read_text()
    evaluate(*sweep)
    assert "of which 1 are already finished" in evaluate.log
    assert len(json.loads(Path("o.tsv.settings.json").read_bytes())["cells"]) == 2


def test_a_run_that_cannot_start_keeps_the_checkpoint_it_would_replace(train, small):
    train(*small, "trainer.max_epochs=1", "output=m", "resume=true")
    assert "starts afresh" in train.log
    before = Path("m/training/last.safetensors").read_bytes()
    train.error(*small, "output=m", "overwrite=true", "+trainer.val_check_interval=1000")
    assert Path("m/training/last.safetensors").read_bytes() == before
