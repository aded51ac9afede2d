"""Parts of a job, done side by side by this process and by helpers, each on one thread.

A helper takes seconds to start, so it stays for later jobs, and this process never waits idle
for one.
"""

import multiprocessing
import os
import pickle
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch

from rnng.garbage import collect_garbage_seldom

IDLE_SECONDS = 300  # after which a helper ends
_ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "MKL", "OPENBLAS")}


def most_processes() -> int:
    """One for each thread. A worker of a `multiprocessing.Pool` may not start any others."""
    return 1 if multiprocessing.current_process().daemon else torch.get_num_threads()


class Helpers:
    def __init__(self) -> None:
        self._n_started, self._last_used = 0, 0.0

    @property
    def n_running(self) -> int:
        return self._n_started if time.monotonic() - self._last_used < IDLE_SECONDS else 0

    def share(
        self,
        work: Callable[[Any], Any],
        parts: Sequence[Any],
        n_helpers: int,
        take: Callable[[int, Any], None],
    ) -> None:
        """Call `take(i, work(parts[i]))` for each part, never two at once.

        This process does the first part, and whichever is free does the next.
        """
        from loky import get_reusable_executor

        # Asking for fewer than are running would end some, which the next job may need.
        self._n_started = max(n_helpers, self.n_running)
        pool = get_reusable_executor(
            self._n_started,
            timeout=IDLE_SECONDS,
            env=_ONE_THREAD,
            initializer=_begin,
            initargs=(os.getpid(),),
        )
        remote = partial(_unpickled_call, pickle.dumps(work))  # before its caches start to change
        waiting, lock = deque(range(len(parts))), threading.Lock()

        def next_part() -> int | None:
            with lock:
                return waiting.popleft() if waiting else None

        def go_on(run: Callable[[Any], Any], i: int | None) -> None:
            try:
                while i is not None:
                    result = run(parts[i])
                    with lock:
                        take(i, result)
                    i = next_part()
            finally:
                with lock:
                    waiting.clear()  # after a failure, nobody starts on another part

        def in_helper(part: Any) -> Any:
            return pool.submit(remote, part).result()

        with _one_thread(), ThreadPoolExecutor(n_helpers) as messengers:
            try:
                own, *others = (next_part() for _ in range(1 + n_helpers))
                errands = [messengers.submit(go_on, in_helper, i) for i in others]
                go_on(work, own)
                for errand in errands:
                    errand.result()
            except BaseException:
                self._n_started = 0
                pool.shutdown(kill_workers=True)
                raise
        self._last_used = time.monotonic()


def _begin(parent: int) -> None:
    def end_with_parent() -> None:
        """One that is killed cannot stop its helpers. On POSIX they then get another parent."""
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    collect_garbage_seldom()
    if os.name == "posix":
        threading.Thread(target=end_with_parent, daemon=True).start()


def _unpickled_call(work: bytes, part: Any) -> Any:
    return pickle.loads(work)(part)


@contextmanager
def _one_thread() -> Iterator[None]:
    n_threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(n_threads)
