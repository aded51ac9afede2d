"""PCFGs as NLTK prints them, their best parses, and a treebank's grammar."""

import subprocess
import sys
from pathlib import Path

import nltk
import numpy as np
import pytest
from test_decoders import KNOTTY, bits

import rnng
from rnng.models.pcfg.model import WrittenPCFG

TREES = [
    "(S (NP (PRP$ her) (NN dog)) (VP (VBD said) (`` ``) (NP (# #) (CD 5)) ('' '')) (. .))",
    r"""(S (NP (NN it's)) (VP (VBD said) (NP (SYM a\b) (CD 1\/2) (SYM |) (NN "a'b"))) (. !))""",
]


@pytest.mark.parametrize(
    "printed", [str, lambda grammar: "\n".join(map(str, grammar.productions()))]
)
@pytest.mark.parametrize("markovised", [False, True])
def test_whatever_nltk_prints_loads(printed, markovised):
    trees = list(map(nltk.Tree.fromstring, TREES))
    for tree in trees if markovised else []:
        tree.chomsky_normal_form(horzMarkov=1, vertMarkov=1)
    grammar = nltk.induce_pcfg(nltk.Nonterminal("S"), [r for t in trees for r in t.productions()])
    model, options = WrittenPCFG(printed(grammar)), {"tokenize": False, "split": False}
    for tree in trees:
        wanted = sum(parse.prob() for parse in nltk.InsideChartParser(grammar).parse(tree.leaves()))
        found = bits(model, " ".join(tree.leaves()), rnng.Exact(), end=True, **options).sum()
        assert 2**-found == pytest.approx(wanted, rel=1e-4)


def test_small_probabilities_and_comments():
    model = WrittenPCFG(
        "# A -> 'c' is not a rule\nS -> 'a' [0.99999] | 'b'[1e-05]  # rare [1] | 'x'\n"
    )
    assert bits(model, "b", rnng.Exact()) == pytest.approx([np.log2(1e5)])


@pytest.mark.parametrize("sentence", ["y", "y y x x", "y y x y x x", "y y y x x x y x"])
def test_the_best_parse_is_viterbis(sentence):
    (wanted,) = nltk.ViterbiParser(nltk.PCFG.fromstring(KNOTTY)).parse(sentence.split())
    found = rnng.parse(WrittenPCFG(KNOTTY), sentence, rnng.Exact()).iloc[0]
    total = 2 ** -bits(WrittenPCFG(KNOTTY), sentence, rnng.Exact(), end=True).sum()
    assert found["probability"] * total == pytest.approx(wanted.prob())
    tree = nltk.Tree.fromstring(found["tree"])
    for place in reversed(tree.treepositions("leaves")):
        tree[place[:-1]] = tree[place]  # without the dummy tags
    rules = {(r.lhs(), r.rhs()): r.prob() for r in nltk.PCFG.fromstring(KNOTTY).productions()}
    assert np.prod([rules[r.lhs(), r.rhs()] for r in tree.productions()]) == pytest.approx(
        wanted.prob()
    )


@pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read from /proc")
def test_a_treebanks_grammar_fits_in_the_budget(shared):
    script = f"""
import rnng
model = rnng.load({str(shared / "treebanks" / "gum_markovised.pcfg.xz")!r})
line = "The people in the city said that they would like to know more about the history of this"
line += " small country"
for decoder in rnng.Beam(), rnng.ParticleFilter(100), rnng.ParticleFilter(5, 100), rnng.Exact():
    words = rnng.surprisal(model, line, decoder, memory_gib=0.5, device="cpu")
    tree = rnng.parse(model, line, decoder, memory_gib=0.5, device="cpu")["tree"][0]
assert len(words) == 20 and not words["dead"].any() and tree.startswith("(ROOT (S^<ROOT>")
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    peak = subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parents[1])
    assert int(peak) < 2**20  # in KiB: the budget, and as much again for PyTorch itself
