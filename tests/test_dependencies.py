"""CoNLL-U as phrase structure."""

import lzma
import re
from pathlib import Path

import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st

import rnng
from rnng.statistics.brackets import bracket_scores
from rnng.treebanks.files import read_treebank
from rnng.treebanks.trees import Tree


def conllu(*rows):
    """Each row is `id form tag head relation`, with `~` for a space in the form."""
    cells = (row.split() for row in rows)
    lines = ([i, w.replace("~", " "), "_", t, "_", "_", h, r, "_", "_"] for i, w, t, h, r in cells)
    return "# text = (not (a tree))\n" + "".join("\t".join(line) + "\n" for line in lines) + "\n"


SPANISH = conllu(
    "1 Ana PROPN 2 nsubj",
    "2 vino VERB 0 root",
    "2.1 ayer ADV _ _",
    "3-4 del _ _ _",
    "3 de ADP 5 case",
    "4 el DET 5 det",
    "5 mar NOUN 2 obl:arg",
    "6 . PUNCT 2 punct",
)


def trees(text, **options):
    return list(map(str, reference.treebank(text, **options)))


def test_a_head_and_its_dependents_are_a_phrase():
    wanted = "(VERBP (PROPN Ana) (VERB vino) (NOUNP (ADP de) (DET el) (NOUN mar)) (PUNCT .))"
    assert trees(SPANISH) == [wanted]
    assert trees((SPANISH * 2).replace("\n\n", "\n").replace("\n", "\r\n")) == [wanted] * 2
    by_relation = wanted.replace("VERBP", "root").replace("NOUNP", "obl:arg")
    assert trees(SPANISH, phrase_labels="relation") == [by_relation]
    assert "(obl (ADP" in trees(SPANISH, phrase_labels="relation", label_parts=1)[0]
    odd = conllu("1 # SYM 0 root", "2 ( PUNCT 1 punct", "3 10~000 NUM 0 root")
    assert trees(odd) == ["(ROOT (SYMP (SYM #) (PUNCT -LRB-)) (NUMP (NUM 10) (NUM 000)))"]


def test_a_crossing_arc_is_lifted_and_counted():
    rows = [
        "1 A D 2 det",
        "2 man N 3 nsubj",
        "3 came V 0 root",
        "4 who W 5 nsubj",
        "5 sang V 2 acl",
    ]
    bank = reference.treebank(conllu(*rows) + SPANISH)
    assert str(next(iter(bank))) == "(VP (NP (D A) (N man)) (V came) (VP (W who) (V sang)))"
    assert "Lifted 1 crossing arcs of 11, in 1 trees" in bank.notes[0]


@given(st.permutations(range(1, 9)), st.randoms(use_true_random=False))
def test_words_keep_their_order_and_stay_under_their_own_ancestors(order, random):
    heads = {word: random.choice(order[:i]) if i else 0 for i, word in enumerate(order)}
    (tree,) = reference.treebank(conllu(*(f"{i} {i} T{i} {heads[i]} r" for i in range(1, 9))))
    assert [int(leaf.word) for leaf in tree.leaves()] == list(range(1, 9))

    def ancestors(word):
        return {word} | ancestors(heads[word]) if word else set()

    for phrase in (node for node in tree.walk() if isinstance(node, Tree)):
        assert all(int(phrase.label[1]) in ancestors(int(x.word)) for x in phrase.leaves())


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (["1 a X 2 r", "2 b X 1 r"], "circle"),
        (["1 a X 7 r"], "head 7"),
        (["1 a X _ r"], "no head"),
        (["1 a X 0 r", "3 b X 1 r"], "id 3"),
        (["1 _ X 0 r", "2 _ X 1 r", "3 _ X 1 r"], "licence"),
    ],
)
def test_a_faulty_sentence_is_named_or_skipped(rows, cause):
    with pytest.raises(rnng.InputError, match=f"line 12: .*{cause}"):
        trees(SPANISH + conllu(*rows))
    assert len(trees(SPANISH * 2 + conllu(*rows), skip_bad=True)) == 2


def test_typed_text_reaches_the_model_as_the_treebank_has_it(train):
    Path("ud").mkdir()
    Path("ud/es.conllu").write_text(SPANISH * 3)
    Path("ud/es.txt").write_text("Ana vino del mar.")
    train("model=pcfg", "data.train=ud", "output=m")
    tokens = rnng.surprisal("m", ["Ana vino del mar.", "Del delta"])["tokens"]
    assert tokens.tolist()[:5] == ["Ana", "vino", "de el", "mar .", "<unk> el"]
    train("model=ngram", "data.train=ud", "vocabulary.like=english", "output=lent")
    assert rnng.surprisal("lent", ["del mar"])["tokens"][0] == "de el"
    assert "no effect" in train.error("data.train=ud", "data.tags=false")
    assert rnng.parse("m", "ud/es.conllu", rnng.Exact())["f1"].item() == 100


def test_the_published_spanish_treebanks(train, shared):
    folder = shared / "treebanks/spanish"
    source = folder / "es_gsd-ud-test.conllu.xz"
    text = lzma.decompress(source.read_bytes()).decode()
    gold = [[leaf.word for leaf in tree.leaves()] for tree in read_treebank(source)]
    assert sum(map(len, gold)) == len(re.findall(r"(?m)^\d+\t", text))
    train("model=ngram", "model.order=1", f"data.train={folder}/es_gsd-ud-dev*", "output=m")
    model, typed = rnng.load("m"), re.findall(r"(?m)^# text = (.*)", text)
    found = [[token.text for token in model.sentences(line, True, False)[0]] for line in typed]
    assert not {"del", "al"} & {token for tokens in found for token in tokens}
    assert [token.text for token in model.sentences("zumbarse", True, False)[0]] == ["zumbar", "se"]
    assert sum(map(list.__eq__, found, gold)) > 0.9 * len(gold)


def test_punctuation_does_not_count_in_f1():
    (gold,) = reference.treebank(SPANISH)
    moved = SPANISH.replace("PUNCT\t_\t_\t2", "PUNCT\t_\t_\t5")
    assert trees(moved) != trees(SPANISH)
    assert bracket_scores([gold], list(reference.treebank(moved)))["f1"] == 100


def test_a_wide_table_of_stimuli_is_not_taken_for_conllu(evaluate):
    Path("items.tsv").write_text(
        "item\ta\tb\tc\td\te\tf\tsentence\n1\t.\t.\t.\t.\t.\t.\tWe left.\n"
    )
    assert "(XX left)" in evaluate("task=parse", "input=items.tsv", "decoder.k=1")
