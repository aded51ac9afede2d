"""Fills in what a plan leaves open, and prepares the data that some of it depends on.

A value that the user gives comes first. Then come those of the run that is resumed, those of the
model that it starts from, and last those that follow from the size of the data.
"""

import logging
from dataclasses import asdict, replace
from typing import Any

from rnng.errors import InputError
from rnng.garbage import no_garbage_collection
from rnng.models.network.model import RNNG
from rnng.text.vocabulary import Vocabulary
from rnng.training import defaults
from rnng.training.folder import RunFolder
from rnng.training.material import Sources, report
from rnng.training.options import Groups, Plan
from rnng.training.prepare import Preparation, Prepared
from rnng.training.start import earlier_network
from rnng.treebanks.transitions import STRATEGIES

log = logging.getLogger(__name__)


def settle(plan: Plan, folder: RunFolder, announce: bool) -> tuple[Plan, Prepared, RNNG | None]:
    """The whole plan, its data, and the model whose weights it starts from."""
    earlier, vocabulary = earlier_network(plan.network.init) if plan.network.init else None, None
    if earlier:
        plan = _going_on_from(earlier, plan, folder)
    if folder.resumes:
        state = folder.load_checkpoint()["callbacks"]["Keeper"]
        plan, vocabulary = plan.filled(_begun_with(state)), folder.vocabulary_of(state)
    adapted = earlier if plan.vocabulary.like == plan.network.init else None
    prepared = _prepare(plan, vocabulary, adapted)
    n_words, n_sentences = int((prepared.train.symbols >= 0).sum()), len(prepared.train.usable)
    n_types = len(prepared.language.lexicon)
    derived = defaults.for_network(n_words, n_sentences, n_types, adapts=bool(adapted))
    derived["vocabulary"] = {"kind": prepared.options.kind, "size": prepared.options.size}
    if announce:
        report(prepared.summary, prepared.notes)
        _announce(plan.left_open(derived), n_words)
    return plan.filled(derived), prepared, earlier


def _going_on_from(earlier: RNNG, plan: Plan, folder: RunFolder) -> Plan:
    if any(path.parent.resolve() == folder.path.resolve() for path in earlier.paths):
        raise InputError("model.init is also the output, and would be lost: name another output.")
    shape = asdict(earlier.network.architecture)
    del shape["dropout"]
    for name in plan.network.given() & {"embedding", "hidden", "layers"}:
        if getattr(plan.network, name) != shape[name]:
            raise InputError(f"model.{name} is {shape[name]} in {earlier.name}: leave it out.")
    if not plan.vocabulary.given():
        plan = replace(plan, vocabulary=replace(plan.vocabulary, like=plan.network.init))
    return plan.filled({"model": shape})


def _begun_with(state: dict[str, Any]) -> Groups:
    """From the keeper's state in a checkpoint."""
    run, latest = state["run"], state.get("history", [{}])[-1]
    epochs = latest.get("trainer", {}).get("max_epochs", -1)
    return {
        "model": run["model"],
        "vocabulary": run["vocabulary"],
        "data": {"batch_size": run["data"][1]},
        "optimizer": latest.get("optimizer", {}),
        "trainer": {"max_epochs": epochs} if epochs > 0 else {},
    }


def _prepare(plan: Plan, vocabulary: Vocabulary | None, adapted: RNNG | None) -> Prepared:
    strategy = STRATEGIES[plan.network.architecture().strategy]
    sources = Sources(plan.data, plan.vocabulary, strategy.name != "flat", vocabulary, adapted)
    preparation = Preparation(sources, strategy, adapted)
    with no_garbage_collection():  # reading makes many small objects and no cycles
        return preparation.cached() if plan.data.cache else preparation.run()


def _announce(chosen: Groups, n_words: int) -> None:
    options = [
        f"{group}.{name}={value}"
        for group, values in chosen.items()
        for name, value in values.items()
        if value not in (None, -1)
    ]
    if options:
        log.info("Chosen for %s words: %s", f"{n_words:,}", " ".join(options))
