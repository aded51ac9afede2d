"""Training a model."""

from pathlib import Path
from typing import Any

from rnng.configuration.composing import Composer
from rnng.logs import show_logs
from rnng.signatures import Signature
from rnng.training.options import Plan


def _train(*, plan: Plan) -> Path:
    from rnng.training import run  # Lightning is slow to import

    return run.train(plan)


SIGNATURE = Signature(_train, "train")


def plan_of(options: dict[str, Any]) -> Plan:
    return SIGNATURE.grouped(SIGNATURE.values((), options))["plan"]


def train(*overrides: str, **options: Any) -> Path:
    """Train a model, and return its folder.

    Give options by name, with a dict for each group, as in `data={"train": "a.mrg"}`. Or give
    them as `train.py` takes them, as in `"data.train=a.mrg"`. Those given by name win.
    """
    show_logs(unless_configured=True)
    base = (
        Composer("train", lambda config: SIGNATURE.flat).settings(overrides).options()
        if overrides
        else {}
    )
    for name, value in options.items():
        both = isinstance(value, dict) and isinstance(base.get(name), dict)
        base[name] = base[name] | value if both else value
    return _train(plan=plan_of(base))


_OVERRIDES = next(iter(Signature(train).flat.parameters.values()))
vars(train)["__signature__"] = SIGNATURE.flat.replace(
    parameters=[_OVERRIDES, *SIGNATURE.flat.parameters.values()]
)
