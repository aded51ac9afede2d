"""The processes of a run: one, several that we start, or those that `srun` started.

Lightning would start its own by repeating the command line, which is wrong in a sweep, in a
submitted job and in a Python program. And it takes any SLURM job for one that `srun` started.
"""

import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pytorch_lightning.plugins.environments import ClusterEnvironment, SLURMEnvironment

from rnng.errors import InputError, Stopped
from rnng.files import DATA
from rnng.logs import show_logs

_SIGNAL_NAMES = ("SIGTERM", "SIGINT", "SIGUSR1", "SIGUSR2")  # Windows lacks the last two
STOP_SIGNALS = [getattr(signal, name) for name in _SIGNAL_NAMES if hasattr(signal, name)]
_PATIENCE_SECONDS = 10  # for the other processes to end once one has failed


@dataclass
class Place(ClusterEnvironment):
    """Where this process stands among those of its run."""

    n_processes: int = 1
    rank: int = 0
    rank_on_node: int = 0
    node: int = 0
    address: str = "127.0.0.1"
    port: int = 0  # 0: any that is free

    @classmethod
    def given(cls) -> "Place":
        """As `srun` or `torchrun` started it. A batch script is one process, whatever it asked."""
        env = os.environ
        if "TORCHELASTIC_RUN_ID" in env:
            names = ("WORLD_SIZE", "RANK", "LOCAL_RANK", "GROUP_RANK")
            address, port = env["MASTER_ADDR"], env["MASTER_PORT"]
        elif int(env.get("SLURM_STEP_NUM_TASKS", 1)) > 1 and SLURMEnvironment.detect():
            names = ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_LOCALID", "SLURM_NODEID")
            nodes = env.get("SLURM_STEP_NODELIST") or env.get("SLURM_NODELIST", "127.0.0.1")
            address = env.get("MASTER_ADDR") or SLURMEnvironment.resolve_root_node_address(nodes)
            port = env.get("MASTER_PORT") or str(15_000 + int(env["SLURM_JOB_ID"]) % 10_000)
        else:
            return cls()
        size, rank, on_node, node = (int(env.get(name, 0)) for name in names)
        return cls(size, rank, on_node, node, address, int(port))

    def require_matching(self, n_devices: int, n_nodes: int) -> None:
        if self.n_processes > 1 and self.n_processes != n_devices * n_nodes:
            raise InputError(
                f"{self.n_processes} tasks were started for trainer.devices={n_devices} and "
                f"trainer.num_nodes={n_nodes}: start one task for each device, or a single task."
            )
        if self.n_processes == 1 and n_nodes > 1:
            raise InputError(
                f"trainer.num_nodes={n_nodes} needs a task for each device: start it with "
                f"srun --nodes={n_nodes} --ntasks-per-node={n_devices}."
            )

    # The rest is what Lightning asks of an environment.
    @property
    def creates_processes_externally(self) -> bool:
        return True

    @property
    def main_address(self) -> str:
        return self.address

    @property
    def main_port(self) -> int:
        self.port = self.port or _free_port()
        return self.port

    @staticmethod
    def detect() -> bool:
        return True

    def world_size(self) -> int:
        return self.n_processes

    def global_rank(self) -> int:
        return self.rank

    def local_rank(self) -> int:
        return self.rank_on_node

    def node_rank(self) -> int:
        return self.node

    def set_world_size(self, size: int) -> None:
        """It is fixed."""

    def set_global_rank(self, rank: int) -> None:
        """It is fixed."""


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def handling(numbers: list[int], handler: Callable[..., object]) -> Iterator[None]:
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in numbers:
                stack.callback(signal.signal, number, signal.signal(number, handler))
        yield


def launch(work: Callable[[Place], None], n_processes: int) -> None:
    """Run `work` in so many new processes on this machine, and raise what they raise."""
    first = Place(n_processes, port=_free_port())
    search_path = os.pathsep.join(filter(None, [str(DATA.parents[1]), os.getenv("PYTHONPATH")]))
    first_of_all = "from rnng import garbage; garbage.collect_garbage_seldom()"
    command = [sys.executable, "-c", f"{first_of_all}; from {__name__} import _serve; _serve()"]
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        reports = [Path(scratch, str(rank)) for rank in range(n_processes)]
        environment = os.environ | {"PYTHONPATH": search_path}
        children = [
            stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, env=environment))
            for _ in reports
        ]
        # SIGUSR2 is submitit's. If it ends this process, the children see their input close.
        passed_on = [number for number in STOP_SIGNALS if number.name != "SIGUSR2"]

        def pass_on(number: int, frame: object) -> None:
            for child in children:
                child.send_signal(number)

        with handling(passed_on, pass_on):
            for rank, child in enumerate(children):
                assert child.stdin
                place = replace(first, rank=rank, rank_on_node=rank)
                with suppress(BrokenPipeError):
                    pickle.dump((work, place, reports[rank]), child.stdin)
                    child.stdin.flush()
            status = _wait(children)
        for report in sorted(filter(Path.exists, reports), key=os.path.getmtime):
            raise pickle.loads(report.read_bytes())
    if status:
        raise ChildProcessError(f"A training process ended with status {status}.")


def _wait(children: list[subprocess.Popen[bytes]]) -> int:
    """The status of the first that fails. The others would wait for it for ever."""
    status, deadline = 0, float("inf")
    while None in (statuses := [child.poll() for child in children]):
        if not status and (status := next(filter(None, statuses), 0)):
            deadline = time.monotonic() + _PATIENCE_SECONDS
        if time.monotonic() > deadline:
            for child in children:
                child.kill()
        time.sleep(0.05)
    return status or next(filter(None, statuses), 0)


def _serve() -> None:
    """The life of a launched process."""

    def stop_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)  # returns once the parent is gone
        signal.raise_signal(signal.SIGTERM)

    work, place, report = pickle.load(sys.stdin.buffer)
    threading.Thread(target=stop_with_parent, daemon=True).start()
    show_logs()
    try:
        work(place)
    except (InputError, OSError, MemoryError, Stopped) as error:
        with suppress(OSError):
            report.write_bytes(pickle.dumps(error))
        sys.exit(1)
