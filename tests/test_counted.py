"""N-gram models against the textbook's recursion, and treebank grammars against NLTK."""

import json
import math
import re
import textwrap
from collections import Counter, defaultdict
from pathlib import Path

import nltk
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rnng
from rnng.files import DATA
from rnng.models import ngram
from rnng.treebanks.files import read_treebank

SAMPLE = DATA / "sample" / "sample.trees"


class KneserNey:
    """Chen & Goodman's (1998) equations 25 and 26, with dictionaries and one word at a time."""

    def __init__(self, sentences, order, n_words):
        self.order, self.uniform = order, 1 / (n_words + 1)
        seen, before = Counter(), defaultdict(set)
        for words in (("<s>", *sentence, "</s>") for sentence in sentences):
            for stop in range(2, len(words) + 1):
                for start in range(max(0, stop - order), stop):
                    seen[words[start:stop]] += 1
                    before[words[start:stop]].add(words[start - 1])
        self.following, having = defaultdict(dict), Counter()
        for gram in seen:
            count = seen[gram] if len(gram) == order or gram[0] == "<s>" else len(before[gram])
            self.following[gram[:-1]][gram[-1]] = count
            having[len(gram), count] += 1
        self.discounts = {}
        for n in range(1, order + 1):
            n1, n2, n3, n4 = (having[n, count] for count in (1, 2, 3, 4))
            if n1 and n2 and n3:
                y = n1 / (n1 + 2 * n2)
                estimated = [1 - 2 * y * n2 / n1, 2 - 3 * y * n3 / n2, 3 - 4 * y * n4 / n3]
                self.discounts |= {n: estimated} if min(estimated) > 1e-12 else {}

    def p(self, word, context):
        lower = self.p(word, context[1:]) if context else self.uniform
        counts = self.following[context]
        if not counts:
            return lower
        by_count = [0, *self.discounts.get(len(context) + 1, [0.5, 1, 1.5])]
        spare = sum(by_count[min(count, 3)] for count in counts.values())
        own = counts.get(word, 0)
        return (own - by_count[min(own, 3)] + spare * lower) / sum(counts.values())

    def logp(self, sentence):
        words = ("<s>", *sentence, "</s>")
        return [
            math.log(self.p(words[i], words[max(0, i + 1 - self.order) : i]))
            for i in range(1, len(words))
        ]


def end_to_end(sentences):
    return np.concatenate(sentences), np.array(list(map(len, sentences)))


corpora = st.lists(st.lists(st.integers(0, 5), min_size=1, max_size=7), min_size=1, max_size=40)


@given(corpora, corpora, st.integers(1, 6))
def test_ngrams_match_the_recursion_and_sum_to_one(train, test, order):
    model = ngram.NGram(ngram.estimate(*end_to_end(train), 7, order), None, None, {})
    slow = KneserNey(train, order, 7)
    wanted = np.concatenate([slow.logp(sentence) for sentence in train + test])
    np.testing.assert_allclose(model.logp(*end_to_end(train + test)), wanted, atol=1e-5)
    start = test[0]
    options = [[*start, word] for word in range(7)] + [start]
    total = sum(np.exp(model.logp(*end_to_end([each]))[len(start)]) for each in options)
    assert total == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("kind", ["word", "subword"])
def test_a_trained_ngram_scores_words_as_the_recursion_does(train, shared, kind):
    source = shared / "treebanks/gum/dev.mrg.xz"
    train(
        "model=ngram",
        "model.order=3",
        f"data.train={source}",
        f"vocabulary.kind={kind}",
        "output=m",
    )
    model, words = rnng.load("m"), ["The", "wug", "of", "the", "study", "."]
    encode = model.vocabulary.encode
    trees = read_treebank(source)
    pieces = [[piece for leaf in tree.leaves() for piece in encode(leaf.word)] for tree in trees]
    slow = KneserNey(pieces, 3, len(model.vocabulary.entries))
    assert len(slow.discounts) >= 2
    logp = slow.logp([piece for word in words for piece in encode(word)])
    wanted = np.add.reduceat(logp, np.cumsum([0, *(len(encode(word)) for word in words)]))
    found = rnng.surprisal(model, ["We left.", " ".join(words)], end=True)["surprisal_bits"][3:]
    np.testing.assert_allclose(found, -wanted / math.log(2), atol=1e-4)


def test_plain_text_trains_the_model_that_its_trees_do(train):
    sentences = [" ".join(x.word for x in t.leaves()) for t in read_treebank(SAMPLE)]
    Path("lines.txt").write_text("\n".join(sentences).replace(" .", ".").replace(" ,", ","))
    for name, source in {"text": "lines.txt", "trees": SAMPLE}.items():
        rnng.train(model={"name": "ngram", "order": 2}, data={"train": source}, output=name)
    found, wanted = (rnng.surprisal(name, sentences[:5]) for name in ("text", "trees"))
    np.testing.assert_allclose(found["surprisal_bits"], wanted["surprisal_bits"])
    assert "model=ngram" in train.error("data.train=lines.txt")
    assert "plain text" in train.error("model=pcfg", "data.train=lines.txt")
    sizes = ["model.embedding=4", "model.hidden=4", "trainer.max_steps=1"]
    train("model.strategy=flat", "data.train=lines.txt", *sizes, "output=flat")
    assert rnng.load("flat").vocabulary.knows(sentences[0].split()[0])


def test_wrapped_paragraphs_are_the_sentences_that_they_hold(train):
    sentences = [f"The {noun} by the old road didn't see us go." for noun in ("owl", "farmer")] * 30
    Path("lines.txt").write_text("\n".join(sentences))
    paragraphs = (textwrap.fill(" ".join(sentences[i : i + 12]), 70) for i in range(0, 60, 12))
    Path("wrapped.txt").write_text("\n\n".join(paragraphs))
    for name in ("lines", "wrapped"):
        train("model=ngram", f"data.train={name}.txt", f"output={name}")
        assert "Read 60 sentences with 660 tokens" in train.log
    assert rnng.load("lines").sha256 == rnng.load("wrapped").sha256


@pytest.mark.parametrize("parents", [False, True])
def test_a_treebank_grammar_is_the_one_that_nltk_induces(train, parents):
    train("model=pcfg", f"model.parents={parents}", "vocabulary.min_count=1", "output=m")
    trees = [nltk.Tree.fromstring(f"(TOP {tree})") for tree in read_treebank(SAMPLE)]
    for tree in trees if parents else []:
        for place in reversed(tree.treepositions()[1:]):
            if isinstance(tree[place], nltk.Tree) and tree[place].height() > 2:
                tree[place].set_label(f"{tree[place].label()}^{tree[place[:-1]].label()}")
    rules = [rule for tree in trees for rule in tree.productions()]
    parser = nltk.ViterbiParser(nltk.induce_pcfg(nltk.Nonterminal("TOP"), rules))
    for tree in sorted(trees[:20], key=lambda tree: len(tree.leaves()))[8:11]:
        (wanted,), text = parser.parse(tree.leaves()), [" ".join(tree.leaves())]
        found = rnng.parse("m", text, rnng.Exact()).iloc[0]
        total = 2 ** -rnng.surprisal("m", text, rnng.Exact(), end=True)["surprisal_bits"].sum()
        assert found["tree"] == re.sub(r"\^\w+", "", wanted[0].pformat(margin=10**6))
        # The class of unknown words, which never occurred, has one count of its own.
        assert found["probability"] * total == pytest.approx(wanted.prob(), rel=0.02)


def test_filters_approach_the_exact_values_of_a_treebank_grammar(train):
    train("model=pcfg", f"data.dev={SAMPLE}", f"data.train={SAMPLE}", "output=m")
    assert 0 < json.loads(Path("m/model.json").read_bytes())["origin"]["dev_loss"] < 5
    text = [" ".join(x.word for x in next(iter(read_treebank(SAMPLE))).leaves())]
    exact = rnng.surprisal("m", text, rnng.Exact())["surprisal_bits"]
    for decoder in (rnng.Beam(200), rnng.ParticleFilter(20_000)):
        np.testing.assert_allclose(
            rnng.surprisal("m", text, decoder)["surprisal_bits"], exact, atol=0.2
        )


def test_unknown_words_and_trees_without_tags(train):
    Path("t.mrg").write_text("(S (NP the dog) (VP barked))\n" * 3 + "(S (NP the cat) (VP purred))")
    train("model=pcfg", "data.train=t.mrg", "output=m")
    table = rnng.surprisal("m", ["the Zorbing hopped"], rnng.Exact())
    assert table["unknown"].tolist() == [False, True, True]
    assert table["surprisal_bits"].tolist() == pytest.approx([1, 3, 2])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("model=ngram optimizer.lr=0.1", "optimizer.lr has no effect"),
        ("model=ngram trainer.max_epochs=2", "trainer.max_epochs has no effect"),
        ("model=ngram model.hidden=8", "model=ngram takes order"),
        ("model=ngram model.order=0", "at least 1"),
        ("model=pcfg vocabulary.kind=subword", "whole words"),
        ("model=pcfg vocabulary.like=english", "whole words"),
        ("model.order=3", "model=rnng takes"),
        ("model=lstm", "ngram, pcfg, rnng"),
    ],
)
def test_options_that_cannot_apply_are_refused(train, options, cause):
    assert cause in train.error(*options.split())


def test_tasks_that_need_trees_refuse_a_baseline_and_sweeps_run_it_once(train, evaluate):
    train("model=ngram", "output=m")
    for options in (
        "task=parse",
        "task=memory",
        "readings=a: NP < the",
        "decoder.k=2",
        "state=true",
    ):
        assert "m builds no" in evaluate.error("model=m", "input=demo", options)
    assert "task=generate needs trees" in evaluate.error("model=m", "task=generate")
    table = evaluate.table("-m", "input=demo", "level=sentence", "model=english,m", "decoder.k=1,2")
    cells = table.groupby(["model", "decoder.k"], sort=False).size().to_dict()
    assert cells == {("english", "1"): 4, ("english", "2"): 4, ("m", ""): 4}
