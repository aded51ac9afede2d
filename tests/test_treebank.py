"""Treebanks as they are really written."""

import bz2
import gzip
import lzma

import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import phrases, treebank

from rnng import InputError
from rnng.treebanks import brackets
from rnng.treebanks.conventions import TreebankOptions
from rnng.treebanks.files import read_treebank
from rnng.treebanks.trees import Leaf

WE = "(S (NP (PRP we)) (VP (VBD left)))"
IT = "(S (NP (PRP it)) (VP (VBD rained)) (. .))"


def read(text, **reading):
    return [str(tree) for tree in treebank(text, **reading)]


words = st.text("abé犬#*0%,.'\"-\u00a0", min_size=1, max_size=4).filter(
    lambda w: w.strip() not in ("", "*0*")
)
any_tree = phrases(
    st.recursive(st.tuples(words, st.sampled_from(["NN", ",", "-LRB-"])).map(Leaf._make), phrases)
)


@given(
    st.lists(any_tree, min_size=1, max_size=4),
    st.sampled_from(["{}", "( {} )", "(ROOT {})", "(TOP\n {})", "((S1 {}))"]),
    st.sampled_from([" ", "\n", "\r\n\r\n", "", "\n# a comment (\n"]),
    st.sampled_from([" ", "\n  ", "\t", "\n"]),
)
def test_any_layout_gives_the_same_trees(forest, wrapper, between, inside):
    def written(node):
        if isinstance(node, Leaf):
            return f"({node.tag} {node.word})"
        return f"({node.label}{inside}{inside.join(map(written, node.children))})"

    assert list(treebank(between.join(wrapper.format(written(tree)) for tree in forest))) == forest


@given(
    st.integers(0, 4),
    st.sampled_from([IT[:-1], IT + ")", IT.replace("it)", "it))")]),
    st.booleans(),
)
def test_an_unbalanced_tree_costs_only_itself(place, broken, indented):
    lines = [WE] * 4
    lines.insert(place, broken)
    text = "\n".join(line.replace(" (VP", "\n  (VP") if indented else line for line in lines)
    with pytest.raises(InputError, match=rf"trees.mrg, line {place * (1 + indented) + 1}:"):
        read(text)
    assert read(text, skip_bad=True) == [WE] * 4


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        (f"( {WE} (. .) )", [f"(ROOT {WE} (. .))"]),
        (
            "(S (NP-SBJ-1 (NNS dogs)) (VP (VBD tried) (S (NP-SBJ (-NONE- *-1)) (VP (TO to) "
            "(VP=2 (VB run))))))",
            ["(S (NP (NNS dogs)) (VP (VBD tried) (S (VP (TO to) (VP (VB run))))))"],
        ),
        (
            "(S (NP the old goat) (VP slept))",
            ["(S (NP (XX the) (XX old) (XX goat)) (VP (XX slept)))"],
        ),
        ("(S (NP goats) (VP slept))", ["(S (NP (XX goats)) (VP (XX slept)))"]),
        ("(S (NP (# #) (CD 5)) (VP (VBD vanished)))", None),
        ("(NP (CD 0) (SYM *) (NN *sigh*))", None),
        (f"{WE}\n(UH Hello)", [WE, "(ROOT (UH Hello))"]),
        (f"{WE}\n( (UH Hello))", [WE, "(ROOT (UH Hello))"]),
        ("( S ( NP ( PRP we ) ) ( VP ( VBD\nleft ) ) )", [WE]),
        (f"*x* header *x*\n{WE}\n/* (a note) */\n", [WE]),
        (
            "( (CODE <TURN>))\n(NP (CODE -LRB-) (NN a) (CODE {TEXT:x}))",
            ["(NP (CODE -LRB-) (NN a))"],
        ),
        (
            "( (IP (NP *pro*) (C 0) (NUM 0) (NP *T*-1) (VB fer)) (ID 1,2))",
            ["(IP (NUM 0) (VB fer))"],
        ),
        (f"( (META (AUTHOR me)) {WE})", [WE]),
    ],
)
def test_cleaning(text, wanted):
    assert read(text) == (wanted or [text])


@given(st.lists(st.text("abé", min_size=6, max_size=10), min_size=1, max_size=12), st.booleans())
def test_names_that_differ_in_any_byte_stay_apart(names, in_slices):
    trees = [f"(S ({name} (X {name}) (X {name}a)))" for name in names]
    with pytest.MonkeyPatch.context() as patch:
        if in_slices:
            patch.setattr(brackets, "_SLICE", 50)
            patch.setattr("rnng.treebanks.cleaning._GROUP", 2)
        bank = treebank("\n".join(trees))
    assert list(map(str, bank)) == trees
    # Ties in a vocabulary fall in this order.
    assert list(bank.word_counts()) == list({w: 0 for name in names for w in (name, name + "a")})


def test_hyphenated_lemmas_are_cut_unless_the_user_says_no():
    text = "(IP (N menn-maður) (N a-b-a-b) (, ---) (, ,-,))"
    assert read(text) == read(text, cut_lemmas=True) == ["(IP (N menn) (N a-b) (, -) (, ,))"]
    assert read(text, cut_lemmas=False) == [text]
    assert read("(NP (JJ well-known) (NN poet))", cut_lemmas=True) == ["(NP (JJ well) (NN poet))"]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ("(S (NP the (NN dog)) (VP (VBD ran)))", "no tag"),
        ("stray words", "outside any tree"),
        ("(S (NP (NN a)) ((NN b) (NN c)))", "no label"),
        ("(S " * 600 + "(NN a)" + ")" * 600, "over 500 deep"),
        ("(S" + " (NN a)" * 1001 + ")", "over 1000 words"),
        (f"(S (NN {'a' * 501}))", "over 500 characters"),
        (f"{IT[:-1]}\n{WE}\n{IT})", "lacks a"),
    ],
    ids=range(7),
)
def test_faults_name_their_line(bad, cause):
    with pytest.raises(InputError, match=f"line 6: .*{cause}"):
        read(f"{WE}\n" * 5 + f"{bad}\n{WE}")


@pytest.mark.parametrize("text", ["", "\n\n", "( (-NONE- *))", "()"])
def test_no_trees(text):
    with pytest.raises(InputError, match="no trees"):
        read(text)


def test_paths_folders_globs_lists_and_compression(tmp_path):
    folder = tmp_path / "a [1], é=b"
    folder.mkdir()
    for name, pack in {
        "1.mrg": bytes,
        "2.gz": gzip.compress,
        "3.xz": lzma.compress,
        "4.bz2": bz2.compress,
    }.items():
        (folder / name).write_bytes(pack(WE.encode("utf-16" if name == "1.mrg" else "utf-8")))
    (folder / "README.md").write_text("Not a tree.")
    (folder / ".DS_Store").write_bytes(b"\0")
    sources = [folder, folder / "[12].*", [folder / "3.xz", folder / "*.bz2", folder / "3.xz"]]
    assert [len(read_treebank(source)) for source in sources] == [4, 2, 2]
    (folder / "2.gz").write_bytes(gzip.compress(WE.encode())[:-9])
    with pytest.raises(InputError, match=r"Cannot read .*2\.gz"):
        read_treebank(folder)


@pytest.mark.parametrize(
    ("name", "n_trees", "n_words"),
    [
        ("gum/train.mrg.xz", 10_224, 177_410),
        ("silver/dev.trees.xz", 3000, 49_595),
        ("silver/test.trees.xz", 3000, 54_180),
    ],
)
def test_published_sizes(shared, name, n_trees, n_words):
    bank = read_treebank(shared / "treebanks" / name)
    assert (len(bank), bank.word_counts().total()) == (n_trees, n_words)


def test_other_conventions(shared):
    folder = shared / "treebanks" / "formats"
    with pytest.raises(InputError, match=r"masc-non-fiction.mrg, line \d+: .* too many"):
        read_treebank(folder / "masc-non-fiction.mrg")
    masc = read_treebank(folder / "masc-*", TreebankOptions(skip_bad=True))
    assert any("skipped 1 bad" in note for note in masc.notes)
    assert masc.word_counts()["-LRB-"] > 240
    assert not [word for word in masc.word_counts() if word[0] in "<{*"]
    icelandic = read_treebank(folder / "icepahc-firstgrammar.psd", TreebankOptions(cut_lemmas=True))
    assert [leaf.word for leaf in next(iter(icelandic)).leaves()][:3] == ["Í", "flestum", "löndum"]
    for bank in (icelandic, read_treebank(folder / "keyaki-Sendai_Music.psd")):
        markup = [
            w for w in bank.word_counts() if w == "0" or w[0] in "*{" or "FIRSTG" in w or ";JP" in w
        ]
        assert not markup
        assert "ROOT" not in bank.used_labels()


OWLS = "(S (NP (noun owls)) (VP (verb hunted)))"
CATS = "(S (NP (NNS cats)) (VP (VBP nap)))"
MICE = "(PRN (-LRB- -LRB-) (NP (NNS mice)) (-RRB- -RRB-))"


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        (f"{WE}\n(S (NP (NNS cats))\n(VP (VBP nap)))\n{IT}\n{WE}", [WE, CATS, IT, WE]),
        (f"{WE}\n(S\n(NP (NNS cats))\n(VP (VBP nap))\n)\n{IT}", [WE, CATS, IT]),
        (f"{WE}\n(S (CC but)\n{WE})\n{IT}", [WE, f"(S (CC but) {WE})", IT]),
        (f"(ROOT {WE})\n(ROOT (S\n{WE}\n{IT}\n{WE}))", [WE, f"(S {WE} {IT} {WE})"]),
        ("(S (NP (noun owls owl)) (VP (verb hunted hunt)))", [OWLS]),
        ("(S (NP (noun owls (lemma owl))) (VP (verb hunted (lemma hunt))))", [OWLS]),
        ("(S (name Jo Li (lemma Jo Li)) (grm .))", ["(S (name Jo) (name Li) (grm .))"]),
        ("(S (NP the dog) (VP ran home))", ["(S (NP (XX the) (XX dog)) (VP (XX ran) (XX home)))"]),
        (r"(PRN (-LRB- \() (NP (NNS mice)) (-RRB- \)))", [MICE]),
        ("(PRN (-LRB- () (NP (NNS mice)) (-RRB- )))", [MICE]),
        ("(NP (SYM \\))", ["(NP (SYM \\))"]),
        ("( (IP-MAT (NP-SBJ *con*-D) (VBD slept)) (ID A,1))", ["(IP (VBD slept))"]),
        ("( (IP-MAT (META (NPR Ford)) (VBD slept)) (ID A,1))", ["(IP (VBD slept))"]),
        ("(S (NP*SBJ (NNS cats)) (VP (VBP nap)))", [CATS]),
    ],
)
def test_forms_that_were_misread(text, wanted):
    assert read(text) == read(text, skip_bad=True) == wanted


@pytest.mark.parametrize("wrapper", ["{}", "(ROOT {})"])
@pytest.mark.parametrize("between", ["\n", "\n\n"])
@pytest.mark.parametrize(
    "broken", ["(S (NP (NNS cats)\n(VP (VBP nap)))", "(S (NP (NNS cats)))\n(VP (VBP nap))\n(. .))"]
)
def test_no_inner_phrase_becomes_a_sentence(wrapper, between, broken):
    trees = [wrapper.format(tree) for tree in (WE, IT, broken, WE, IT, WE)]
    assert read(between.join(trees), skip_bad=True) == [WE, IT, WE, IT, WE]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("(S (NP (NN (owls))) (VP (VB (hunt))))", "brackets of its own"),
        ("(S (VP (WP 0=what) (VB 3=eat)) (VBP 1=do) (NP (NNS 2=owls)))", "discontinuous"),
        (f"{WE}\n" + f"{IT[:-1]}\n" * 3, "format is wrong"),
        ("Owls hunt (at night).\nWe left.", "plain text"),
        ("\n".join([WE, WE, IT[:-1], WE, WE]).replace(" (", "\n("), "where the next tree starts"),
    ],
    ids=range(5),
)
def test_what_skipping_cannot_mend(text, cause):
    with pytest.raises(InputError, match=cause):
        read(text, skip_bad=True)


def test_features_are_cut_on_request():
    text = "(S.F.C (grup.nom.ms (n a)) (sn-SUJ.x (n b)))"
    assert read(text, label_parts=2) == ["(S.F (grup.nom (n a)) (sn (n b)))"]


def test_the_spanish_treebank(shared):
    path = shared / "treebanks" / "spanish" / "cess_esp.tbf.xz"
    bank = read_treebank(path, TreebankOptions(skip_bad=True))
    # Of its 6,016 trees and 188,803 words, 3 trees of 123 words are unbalanced.
    assert (len(bank), bank.word_counts().total()) == (6013, 188_680)
    assert "skipped 3 bad" in bank.notes[0] and not bank.word_counts()["*0*"]


def test_a_sign_that_starts_a_line_inside_a_phrase_is_a_word():
    wrapped = "# about (this one\n# file\n(S (NP some 5\n% of\nus) (VP went away))\n% done\n"
    assert read(wrapped) == read("(S (NP some 5 % of us) (VP went away))")
