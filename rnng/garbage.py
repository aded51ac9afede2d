"""Python's collector of cycles, which walks all live objects again and again as they pile up."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache


@cache
def collect_garbage_seldom() -> None:
    """For our own processes. Walking the libraries' objects takes a third of a short command."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


@contextmanager
def no_garbage_collection() -> Iterator[None]:
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
