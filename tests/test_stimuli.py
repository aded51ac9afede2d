"""Stimulus files as people save them, and outputs that read back."""

import shutil
import subprocess
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

import rnng

CLEAN = 'item,sentence\n01,"The café shut, sadly."\n02,"NA said ""go""."\n'
TABBED = 'item\tsentence\n01\tThe café shut, sadly.\n02\tNA said "go".\n'
TABBED_BY_R = '"item"\t"sentence"\n"01"\t"The café shut, sadly."\n"02"\t"NA said \\"go\\"."\n'
FAST = "decoder.k=1"


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.csv", CLEAN.replace("\n", "\r\n").encode("utf-8-sig")),
        ("a.csv", CLEAN.replace("\n", "\r").encode("cp1252")),
        ("a.csv", TABBED.replace("\t", ";").encode()),
        ("a.csv", ("sep=;\n" + TABBED.replace("\t", ";")).encode()),
        ("a.txt", TABBED.encode("utf-16")),
        ("a.tsv", TABBED.rstrip().encode()),
        (
            "a.csv",
            (
                "Sentence,\nMy items, 2027\n,\n" + CLEAN.replace("\n02", "\n,\n\n02") + ",\n"
            ).encode(),
        ),
        (
            "a.csv",
            CLEAN.replace("item,sentence", " item , sentence ").replace("\n", ",,\n").encode(),
        ),
        ("a.csv", CLEAN.replace(',"', ', "').encode()),
        ("a.txt", ("My items\n" + CLEAN.replace("item,", "item, ")).encode()),
        (
            "a.tsv",
            TABBED_BY_R.encode(),
        ),
        ("A B, [1]=é's.CSV", CLEAN.encode()),
    ],
    ids=range(12),
)
def test_spreadsheet_forms_give_the_same_result(evaluate, name, data):
    Path("clean.csv").write_bytes(CLEAN.encode())
    Path(name).write_bytes(data)
    assert evaluate(f"input={name}", FAST) == evaluate("input=clean.csv", FAST)


def test_workbooks(evaluate):
    Path("clean.csv").write_bytes(CLEAN.encode())
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("items")
    for row in [
        ["Title"],
        [],
        ["item", "sentence"],
        [1, "The café shut, sadly."],
        ["02", 'NA said "go".'],
    ]:
        sheet.append(row)
    sheet["A4"].number_format = "00"
    book.save("a.xlsx")
    assert evaluate("input=a.xlsx", FAST) == evaluate("input=clean.csv", FAST)
    book.create_sheet("more").append(["Sentence"])
    book.save("a.xlsx")
    assert "sheet=" in evaluate.error("input=a.xlsx")
    assert evaluate("input=a.xlsx", "sheet=items", FAST) == evaluate("input=clean.csv", FAST)


def test_merged_cells_and_row_names(evaluate):
    book = openpyxl.Workbook()
    for row in [["item", "sentence"], [7, "Go."], [None, "Stay."]]:
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save("a.xlsx")
    Path("a.tsv").write_text('"item"\t"sentence"\n"1"\t7\t"Go."\n"2"\t7\t"Stay."\n')
    for name in ("a.xlsx", "a.tsv"):
        table = evaluate.table(f"input={name}", FAST)
        assert table[["item", "word"]].to_numpy().tolist() == [[7, "Go."], [7, "Stay."]]


def test_text_files_and_single_columns(evaluate):
    Path("clean.txt").write_bytes(b"Owls hunt, too.\nWe left.\n")
    Path("messy.txt").write_bytes(b"\xef\xbb\xbf\r\nOwls  hunt, too. \r\n \r\nWe left.")
    Path("one.csv").write_bytes(b"SENTENCE\nOwls hunt, too.\nWe left.\n")
    Path("named.csv").write_bytes(b'2024\n"Owls hunt, too."\nWe left.\n')
    clean = evaluate.table("input=clean.txt", FAST)
    for options in (["input=messy.txt"], ["input=one.csv"], ["input=named.csv", "column=2024"]):
        pd.testing.assert_frame_equal(evaluate.table(*options, FAST)[clean.columns], clean)


def test_unquoted_quotation_marks_in_tab_separated_files(evaluate):
    Path("a.tsv").write_text('sentence\tn\n"Go, he said.\t1\nStay"\t2\n')
    assert list(evaluate.table("input=a.tsv", FAST)["word"]) == ['"Go,', "he", "said.", 'Stay"']


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "item,text\n1,We left.\n", "column=NAME"),
        ("a.csv", "item,sentence\n1,We left, sadly.\n", "line 2: a comma cuts"),
        ("a.csv", "item,sentence,,\n1,While he ate, it cooled.,\n", "line 2: a comma cuts"),
        ("a.csv", "item,sentence\n5,We left.,x\n", "line 2 has 3 cells"),
        ("a.csv", "Sentence,word\n1,We\n1,left\n1,.\n2,Go\n2,.\n", "word=COLUMN text=Sentence"),
        ("a.txt", '[["amb", 1], "DashedSentence", {s: "We left."}],', "Ibex"),
        ("a.txt", "amb;1;We left; it rained.\n", "semicolon"),
        ("a.txt", "1,amb,We left.\n2,amb,It rained.\n", "has fields"),
        ("a.txt", "(1a) We left.\n(1b) It rained.\n", "labels before"),
        ("a.rtf", "{\\rtf1 We left.}", "plain text"),
        ("a.csv", 'item,sentence\n1,"We left.\n2,It rained.\n', "line 2: a quotation mark"),
        ("a.csv", "item,sentence\n1,We left.\n2,\n", "line 3: the sentence is empty"),
        ("a.csv", "sentence,sentence\na,b\n", "more than one"),
        ("a.csv", "item,sentence\n", "no rows"),
        ("a.txt", "1\tWe left.\n2\tIt rained.\n", "tabs"),
        ("a.txt", "\n \n", "no sentences"),
        ("a.txt", "(S (NP (PRP we)) (VP (VBD left)))", "holds trees"),
        ("a.txt", "We left.\n" + "word " * 1001, "line 2: a sentence has over 1000"),
        ("a.txt", "a" * 501, "line 1: a word has over 500"),
        ("a.xlsx", "not a workbook", "save it again"),
        ("a.xls", "old", "save it as .xlsx"),
        ("a.json", '{"items": [{}]}', "not a SyntaxGym suite"),
    ],
    ids=range(22),
)
def test_faults_name_their_cause(evaluate, name, text, cause):
    Path(name).write_text(text)
    assert cause in evaluate.error(f"input={name}")


AWKWARD = ["NA", "null", "None", "<pad>", "007", '"go', 'on"', "=1+1", "#N/A", "it's", "a,b"]


@pytest.fixture
def awkward(evaluate):
    frame = pd.DataFrame({"item": ["01"], "word": ["a\tb\nc"], "sentence": [" ".join(AWKWARD)]})
    frame.to_csv("in.csv", index=False)
    return frame


@pytest.mark.parametrize("ending", ["tsv", "csv", "xlsx"])
def test_output_reads_back(evaluate, awkward, ending):
    evaluate("input=in.csv", f"output=out.{ending}", FAST)
    assert "'word' is kept as 'input_word'" in evaluate.log
    if ending == "xlsx":
        header, *rows = openpyxl.load_workbook("out.xlsx").active.rows
        assert {row[5].data_type for row in rows} == {"s"}
        back = pd.DataFrame(
            [[c.value for c in row] for row in rows], columns=[c.value for c in header]
        )
    else:
        separator = "\t" if ending == "tsv" else ","
        back = pd.read_csv(
            f"out.{ending}", sep=separator, keep_default_na=False, dtype={"item": str, "word": str}
        )
    assert list(back["word"]) == AWKWARD
    assert set(zip(back["item"], back["input_word"], strict=True)) == {("01", "a\tb\nc")}
    assert back["surprisal_bits"].dtype == float


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
@pytest.mark.parametrize(("ending", "reader"), [("tsv", "read.delim"), ("csv", "read.csv")])
def test_output_reads_back_in_r(evaluate, awkward, ending, reader):
    evaluate("input=in.csv", f"output=out.{ending}", FAST)
    Path("read.R").write_text(
        f'd <- {reader}("out.{ending}", na.strings = character(), encoding = "UTF-8",\n'
        '  colClasses = c(item = "character", word = "character"))\n'
        "stopifnot(is.numeric(d$surprisal_bits), !anyNA(d), !any(is.na(as.logical(d$unknown))))\n"
        "writeLines(c(d$item[1], d$word))\n"
    )
    printed = subprocess.run(
        ["Rscript", "read.R"], capture_output=True, text=True, check=True
    ).stdout
    assert printed.splitlines() == ["01", *AWKWARD]


def test_region_columns(evaluate):
    Path("a.csv").write_text("a,b,c,d\nWhile Ana ate,, the soup,cooled.\n")
    table = evaluate.table("input=a.csv", "regions=[a,b,c,d]", "region=d", "level=token", FAST)
    assert table["region"].value_counts().to_dict() == {"a": 3, "c": 2, "d": 2}
    assert list(table["tokens"][table["critical"]]) == ["cooled", "."]
    Path("a.csv").write_text("a,b\nGo,NA\n")
    assert "missing value" in evaluate.error("input=a.csv", "regions=[a,b]")


def test_critical_words(evaluate):
    Path("a.csv").write_text("sentence,at,text\nThe dog saw the dog run.,3,run\nA filler.,,\n")

    def critical(*options):
        table = evaluate.table("input=a.csv", FAST, *options)
        return list(table["word"][table["critical"]])

    assert "'saw' counting from 1 and 'the' counting from 0" in evaluate.error(
        "input=a.csv", "critical=at"
    )
    assert critical("critical=at", "count_from=1") == ["saw"]
    assert critical("critical=at", "count_from=0") == ["the"]
    assert critical("critical=text") == ["run."]


@pytest.mark.parametrize(
    ("name", "text", "region"),
    [
        ("a.txt", "amb;1;Ana ate, soup cooled.\nun;1;We left.\n", None),
        ("a.csv", 'amb;1;"Ana ate, soup cooled.";a a b v\nun;1;We left.;a v\n', "v"),
        (
            "items",
            "# gp 1 amb\nAna ate, soup cooled.\n? Did it cool? Y\n\n# gp 1 un\nWe left.\n",
            None,
        ),
        ("items.txt", "# gp 1 amb\nAna ate, |\nsoup cooled.@2\n# gp 1 un\nWe@1 left.@2\n", "2"),
    ],
)
def test_maze_and_linger_files(evaluate, name, text, region):
    Path(name).write_text(text)
    table = evaluate.table(f"input={name}", FAST, f"region={region or 'null'}")
    assert " ".join(table["word"]) == "Ana ate, soup cooled. We left."
    assert list(table["condition"]) == ["amb"] * 4 + ["un"] * 2 and set(table["item"]) == {1}
    assert not region or list(table["word"][table["critical"]]) == ["cooled.", "left."]


@pytest.mark.parametrize(
    ("word", "encoding", "as_read"), [("didn’t", "mac_roman", "didnÕt"), ("дом", "cp1251", "äîì")]
)
def test_the_message_about_an_encoding_quotes_a_word(evaluate, word, encoding, as_read):
    Path("a.txt").write_bytes(f"We {word} go.".encode(encoding))
    evaluate("input=a.txt", FAST)
    assert f"words such as {as_read!r}" in evaluate.log
    assert evaluate.table("input=a.txt", FAST, f"encoding={encoding}")["word"][1] == word


def test_a_row_of_totals_is_skipped_on_request(evaluate):
    Path("clean.csv").write_text(CLEAN)
    Path("a.csv").write_text(CLEAN + "Total,\n")
    assert "skip_totals=true" in evaluate.error("input=a.csv")
    assert evaluate("input=a.csv", "skip_totals=true", FAST) == evaluate("input=clean.csv", FAST)


def test_messages_about_sheets_list_them_all(evaluate):
    book = openpyxl.Workbook()
    for name in ("one", "two"):
        book.create_sheet(name).append(["sentence"])
    book.save("a.xlsx")
    for options in ([], ["sheet=three"], ["column=text"]):
        assert "Sheet, one, two" in evaluate.error("input=a.xlsx", *options)


def test_a_folder_is_read_without_our_own_results(evaluate):
    Path("in").mkdir()
    Path("in/a.csv").write_text(CLEAN)
    first = evaluate("input=in", FAST)
    evaluate("input=in", FAST, "output=in/out.tsv")
    evaluate("-m", "input=in", "decoder.k=1,2", "output=in/sweep.tsv")
    assert evaluate("input=in", FAST) == first
    shutil.copy(rnng.files.DATA / "stimuli/garden_paths/nps.json", "in")
    evaluate("input=in", FAST, "shard=1/48")
    assert "a.csv" in evaluate.log


@pytest.mark.parametrize(
    ("source", "cause"),
    [("items.csv", "No file found"), ({"a": "We left."}, "A dict is not"), ([1], "give a string")],
)
def test_what_is_not_a_sentence_in_python(english, source, cause):
    with pytest.raises(rnng.InputError, match=cause):
        rnng.surprisal(english, source)
