"""Training for the models that are counted and not optimised: n-grams and treebank grammars."""

import logging
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from rnng.errors import InputError
from rnng.garbage import no_garbage_collection
from rnng.models import ngram
from rnng.models.network.waves.corpus import Corpus
from rnng.models.pcfg.treebank import TreebankPCFG, count_rules
from rnng.models.spelled import VocabularyModel
from rnng.text.vocabulary import Words
from rnng.training.folder import RunFolder
from rnng.training.material import Material, Sources, report
from rnng.training.options import NGramOptions, PCFGOptions, Plan

log = logging.getLogger(__name__)

Counted = tuple[VocabularyModel, float | None]  # with its dev loss, if there is a dev set


def train(plan: Plan) -> Path:
    folder, options = RunFolder(plan), plan.model
    folder.require_free()
    is_grammar = isinstance(options, PCFGOptions)
    vocabulary = plan.vocabulary
    if is_grammar and not vocabulary.like:
        vocabulary = replace(vocabulary, kind="word")
    with no_garbage_collection():  # reading makes many small objects and no cycles
        sources = Sources(plan.data, vocabulary, needs_trees=is_grammar)
        material = sources.read(hold_out=False)
        report(material.summary, material.notes)
        if isinstance(options, PCFGOptions):
            model, loss = _grammar(material, options)
        else:
            assert isinstance(options, NGramOptions)
            model, loss = _ngram(material, options)
    origin = {
        "treebanks_sha256": sources.fingerprint(material.options, model.kind),
        "vocabulary": material.options.recorded(),
        **asdict(options),
        **({} if loss is None else {"dev_loss": loss}),
    }
    with folder.claimed():
        folder.begin()
        folder.save(model, origin)
        folder.finish()
    quality = "" if loss is None else f"Dev loss {loss:.3f} nats a word. "
    log.info("%sDecode with model=%s", quality, folder.path)
    return folder.path


def _ngram(material: Material, options: NGramOptions) -> Counted:
    vocabulary, dev = material.language.vocabulary, material.dev
    pieces = Corpus.of(material.train, vocabulary, []).pieces()
    tables = ngram.estimate(*pieces, len(vocabulary.entries), options.order)
    sizes = ", ".join(f"{len(table.keys):,}" for table in tables)
    log.info("Counted these n-grams of vocabulary entries, by order: %s.", sizes)
    model = ngram.NGram(tables, *material.language)
    if not dev:
        return model, None
    return model, -model.logp(*Corpus.of(dev, vocabulary, []).pieces()).sum() / dev.lengths().sum()


def _grammar(material: Material, options: PCFGOptions) -> Counted:
    vocabulary, dev = material.language.vocabulary, material.dev
    if not isinstance(vocabulary, Words):
        raise InputError("model=pcfg reads whole words: give vocabulary.like a model of words.")
    model = TreebankPCFG(
        count_rules(material.train, vocabulary, options.parents), *material.language
    )
    log.info("Counted %s rules of %d categories.", f"{len(model.counts):,}", len(model.labels))
    if not dev:
        return model, None
    logp = model.tree_logp(dev, options.parents)
    covered = np.isfinite(logp)
    log.info(
        "It has the rules of %d of the %d dev trees; the loss is theirs.", sum(covered), len(dev)
    )
    return model, -logp[covered].sum() / dev.lengths()[covered].sum() if covered.any() else None
