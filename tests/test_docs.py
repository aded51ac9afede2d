"""Every command and example of the README and docs/, at toy size. It holds the names users know."""

import json
import lzma
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from string import Template

import pandas as pd
import pytest

import rnng
from rnng.files import DATA
from rnng.models.pretrained import loading as pretrained
from rnng.stimuli import sources

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SAMPLE = (DATA / "sample" / "sample.trees").read_text().splitlines(keepends=True)
# Commands that set up the environment, or that have tests of their own.
ELSEWHERE = ("make ", "python -m benchmarks")
TOY_TRAINING = ["model.embedding=8", "model.hidden=8", "trainer.max_steps=2"]
TOY_STUDY = ["study.k=[1]", "study.m=2", "study.reference=3", "study.models=[english]", "runs=2"]


def blocks(page):
    return re.findall(r"(?ms)^```(\w+)\n(.*?)^```", page.read_text("utf-8"))


def shrink_suites(folder, paths):
    folder.mkdir(parents=True)
    for path in paths:
        suite = json.loads(path.read_bytes())
        (folder / path.name).write_text(json.dumps(suite | {"items": suite["items"][:2]}))


def write_users_files():
    for name in ("train.mrg", "dev.mrg", "wsj/02/a.mrg", "wsj/22/a.mrg"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text("".join(SAMPLE[:40]))
    rows = [
        (n, f"{verb}_{length}", verb, length, f"While {name} {past} it{more} fell.", "fell", 5)
        for n, name in enumerate(["Ana", "we"])
        for verb, past in [("hard", "ate"), ("easy", "slept")]
        for length, more in [("short", ""), ("long", " all")]
    ]
    columns = ["item", "condition", "verb", "length", "sentence", "target", "word_number"]
    items = pd.DataFrame(rows, columns=columns)
    items.to_csv("items.csv", index=False)
    items.to_excel("items.xlsx", index=False)
    Path("pairs.csv").write_text("good,bad\nIt is.,It are.\n")
    words = " ".join(re.findall(r"([^\s()]+)\)", "".join(SAMPLE[:22]))).capitalize().split()
    corpus = pd.DataFrame({"story": 1, "zone": range(1, len(words) + 1), "word": words})
    corpus["RT"] = 300 + corpus["zone"] * 37 % 50
    corpus.to_csv("corpus.csv", index=False)
    corpus.to_csv("times.tsv", sep="\t", index=False)
    shrink_suites(Path("suites"), (DATA / "stimuli/garden_paths").glob("*.json"))
    Path("docs").mkdir()
    pd.read_csv(ROOT / "docs/local_coherence.csv")[:8].to_csv(
        "docs/local_coherence.csv", index=False
    )


def write_public_data(stimuli):
    """The first rows of each public file."""
    shrink_suites(
        Path("data/syntaxgym"), [stimuli / f"syntaxgym/{n}.json" for n in ("mvrr", "npz_ambig")]
    )
    rows = {
        "natural_stories/processed_wordinfo.tsv": "item == 1 and zone <= 130",
        "ucl/all_measures.csv": "sent_id <= 24",
        "digging_in/stimuli.csv": "item <= 2 and item_category == 'critical'",
    }
    for path in stimuli.glob("sap/*.csv"):
        rows[f"sap/{path.name}"] = (
            "item % 48 <= 2 and item % 48 > 0" if "item" in path.name else "ROI >= 0"
        )
    for name, wanted in rows.items():
        Path("data", name).parent.mkdir(exist_ok=True)
        options = {"sep": "\t" if name.endswith("tsv") else ","}
        table = pd.read_csv(stimuli / name, keep_default_na=False, **options)
        table.query(wanted).to_csv(Path("data", name), index=False, **options)
    for name in ("data/attachment", "data/blimp", "trees/silver", "trees/spanish"):
        Path(name).mkdir(parents=True)
    for path in stimuli.glob("attachment/*"):
        Path("data/attachment", path.name).write_bytes(
            b"\n".join(path.read_bytes().split(b"\n")[:8])
        )
    Path("trees/silver/train-0").write_text("".join(SAMPLE))
    spanish = lzma.decompress(
        (stimuli / "../treebanks/spanish/es_pud-ud-test.conllu.xz").read_bytes()
    )
    Path("trees/spanish/a.conllu.xz").write_bytes(
        lzma.compress(b"\n\n".join(spanish.split(b"\n\n")[:100]))
    )
    for path in sorted(stimuli.glob("blimp/*"))[:2]:
        Path("data/blimp", path.name).write_text(path.read_text().split("\n")[0])


def at_toy_size(argument, line):
    key, _, value = argument.partition("=")
    if key == "model":  # the second RNNG takes the same way through the code as the first
        return argument.replace("english,english-left-corner", "english")
    if key == "n":
        return "n=40"
    if key in ("decoder.k", "runs"):
        is_the_sweep = "," in value and "decoder=beam," not in line
        return f"{key}={'1,2' if is_the_sweep else 2}"
    if key == "seed" and "range" in value:
        return "seed=range(1)"
    return argument


def run_line(line, evaluate, train, variables):
    words = shlex.split(Template(line).safe_substitute(variables), comments=True)
    if len(words) == 1:
        variables.update([words[0].split("=", 1)])
        return
    target = words.pop() if ">" in words[-2:-1] and words.pop(-2) else None
    arguments = [at_toy_size(word, line) for word in words[2:]]
    if words[0] == "echo":
        printed = words[1]
    elif words[:2] == ["python", "train.py"]:
        is_counted = {"model=ngram", "model=pcfg"} & set(arguments)
        toy = TOY_TRAINING[-1:] if "model.init" in line else TOY_TRAINING
        printed = train(*arguments, *[] if is_counted else toy)
    else:
        assert words[:2] == ["python", "evaluate.py"], line
        printed = evaluate(*arguments, *TOY_STUDY * ("experiment=garden_paths" in words))
        assert printed or "Wrote" in evaluate.log, line
    if target:
        Path(target).write_text(printed)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page)], ids=lambda page: page.stem
)
def test_examples_run(page, evaluate, train, request, monkeypatch):
    write_users_files()
    if "$DATA" in page.read_text("utf-8"):
        write_public_data(request.getfixturevalue("shared") / "stimuli")
    for name in ("attachment_toy.txt", "agreement_spanish.csv"):
        shutil.copy(ROOT / "docs" / name, "docs")
    if any("hf:" in code for _, code in blocks(page)):
        gpt2 = request.getfixturevalue("gpt2")
        monkeypatch.setattr(pretrained, "load", lambda name: gpt2)
    monkeypatch.setitem(sources.BUNDLED, "garden_paths", Path("suites").absolute())
    monkeypatch.setattr(rnng.Beam, "width", property(lambda beam: beam.action_beam or beam.k))
    evaluate("input=items.csv", "decoder.k=1", "output=out.tsv")
    shutil.copytree(ROOT / "tests" / "format_1", "runs/english")
    variables = {"DATA": "data", "TREES": "trees"}
    for language, code in blocks(page):
        if language == "sh":
            # A command goes on after a backslash, and inside quotes.
            for line in re.findall(r"""(?:\\\n|"[^"]*"|'[^']*'|#.*|[^\n])+""", code):
                if not line.startswith(ELSEWHERE):
                    run_line(line.replace("\\\n", " "), evaluate, train, variables)
        elif language == "python":
            exec(code, {"pd": pd, "rnng": rnng})
        elif language == "yaml":
            Path("conf/experiment").mkdir(parents=True)
            Path("conf/experiment/mine.yaml").write_text(code)
        elif language == "r" and shutil.which("Rscript"):
            search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
            Path("example.R").write_text(code)
            environment = os.environ | {"DATA": "data", "PATH": search_path}
            subprocess.run(["Rscript", "example.R"], env=environment, check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
