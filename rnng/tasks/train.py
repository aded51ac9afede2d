"""Training a model."""

from pathlib import Path
from typing import Any

from decoding.options import converted
from rnng.configuration.composing import Composer
from rnng.errors import require_choice
from rnng.logs import show_logs
from rnng.signatures import Signature
from rnng.training.options import MODELS, NetworkOptions, Plan


def carry_out(plan: Plan) -> Path:
    """Lightning takes longer to import than a model to count, so only a network pays for it."""
    if isinstance(plan.model, NetworkOptions):
        from rnng.training import run

        return run.train(plan)
    from rnng.training import counting

    return counting.train(plan)


SIGNATURE = Signature(carry_out, "train")


def plan_of(options: dict[str, Any]) -> Plan:
    return SIGNATURE.grouped(SIGNATURE.values((), options))["plan"]


def _model_options(given: Any, base: Any) -> Any:
    """From `"ngram"` or `{"name": "ngram", "order": 3}`. Without a name, the kind is `base`'s."""
    given = {"name": given} if isinstance(given, str) else given
    if not isinstance(given, dict):
        return given
    require_choice("model", given.get("name", "rnng"), MODELS)
    kind = MODELS[given["name"]] if "name" in given else type(base)
    values = (vars(base) if isinstance(base, kind) else {}) | given
    values.pop("name", None)
    return converted("model", values, kind)


def train(*overrides: str, **options: Any) -> Path:
    """Train a model, and return its folder.

    Give options by name, with a dict for each group, as in `data={"train": "a.mrg"}`. Or give
    them as `train.py` takes them, as in `"data.train=a.mrg"`. Those given by name win.
    A counted model is `model="pcfg"`, or with its options `model={"name": "ngram", "order": 3}`.
    """
    show_logs(unless_configured=True)
    base = (
        Composer("train", lambda config: SIGNATURE.flat).settings(overrides).options()
        if overrides
        else {}
    )
    if "model" in options:
        options["model"] = _model_options(options["model"], base.get("model", NetworkOptions()))
    for name, value in options.items():
        both = isinstance(value, dict) and isinstance(base.get(name), dict)
        base[name] = base[name] | value if both else value
    return carry_out(plan_of(base))


_OVERRIDES = next(iter(Signature(train).flat.parameters.values()))
vars(train)["__signature__"] = SIGNATURE.flat.replace(
    parameters=[_OVERRIDES, *SIGNATURE.flat.parameters.values()]
)
