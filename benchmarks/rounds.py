"""What a GPU would pay for in a round of the beam: operations launched, and waits for a result.

Both are counted on a CPU that takes a GPU's way through the code, with the Triton step as one
operation. Nothing is timed.
"""

from collections import Counter
from typing import Any
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

import rnng
from benchmarks.harness import Bench, say
from decoding.beam import Beam
from rnng.backend import devices
from rnng.models.network.arena import steps

# Each of these has a result whose size or value the host needs before it can go on.
_WAITING = {"nonzero", "unique", "unique_consecutive", "bincount", "masked_select", "item"}
_WAITING |= {"tolist", "cpu", "__bool__", "__int__", "__float__"}


def count(model: Any, sentences: Any) -> tuple[float, float]:
    """The operations and the waits of a mean round."""
    totals: Counter[str] = Counter()

    class Waits(TorchFunctionMode):
        def __torch_function__(self, f: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            by_mask = f.__name__ == "__getitem__" and getattr(args[1], "dtype", None) == torch.bool
            totals["waits"] += f.__name__ in _WAITING or by_mask
            return f(*args, **kwargs or {})

    class Operations(TorchDispatchMode):
        def __torch_dispatch__(self, f: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            totals["operations"] += not f.is_view
            return f(*args, **kwargs or {})

    def counted_round(*arguments: Any) -> Any:
        totals["rounds"] += 1
        with Waits(), Operations():
            return plain_round(*arguments)

    def fused_step(*arguments: Any) -> None:
        totals["operations"] += 1
        with _disable_current_modes():
            plain_step(*arguments)

    plain_round, plain_step = Beam._round, steps._plain_step
    with (
        patch.object(Beam, "_round", counted_round),
        patch.object(steps, "_plain_step", fused_step),
        patch.object(devices, "waits_for_results", lambda device: True),
    ):
        rnng.surprisal(model, sentences, device="cpu", fast_paths=False, progress=False)
    return totals["operations"] / totals["rounds"], totals["waits"] / totals["rounds"]


def rounds(bench: Bench) -> None:
    operations, waits = count("english", rnng.read_stimuli("garden_paths").shard("1/20"))
    say("A round of the beam, as a GPU runs it", f"{operations:.0f} operations, {waits:.1f} waits")
