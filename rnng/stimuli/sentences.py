"""Stimuli from text, tables and SyntaxGym suites, with their regions and critical words."""

import re
import string
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from rnng.errors import InputError
from rnng.files import DATA, PathLike, find_files, read_text, suffix
from rnng.stimuli.suites import Region, Suite, read_suite
from rnng.stimuli.tables import (
    REFUSED_WORKBOOKS,
    SETTINGS_ENDING,
    TABLE_ENDINGS,
    NoHeaderError,
    Table,
    column,
    parse_table,
    read_table,
)
from rnng.text.tokenizer import words_of

Names = str | Sequence[str] | None
Source = PathLike | Sequence[PathLike]

BUNDLED = {"demo": DATA / "stimuli" / "demo.txt", "garden_paths": DATA / "stimuli" / "garden_paths"}
TREE_START = re.compile(r"\s*\([^\s()]*\s*\(\s*[^\s()]+\s")
_HEADER = re.compile(r'(?i)([^.?!]*[,;|] ?)?"?sentence"?( ?[,;|][^.?!]*)?')
_MARKED_UP = (".rtf", ".doc", ".docx", ".pdf", ".html", ".xml", ".jsonl")


def listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names or [])


@dataclass(frozen=True)
class Layout:
    """Where a table keeps its sentences and marks."""

    column: Names = None  # `sentence`; several make a version of the row each
    regions: Names = None  # columns whose texts make up the sentence
    critical: Names = None  # for each sentence column, the critical word's position or text
    count_from: int | None = None  # the position of a sentence's first word
    region: str | None = None  # the critical region, by number or name
    encoding: str | None = None
    sheet: str | None = None


@dataclass
class Stimulus:
    text: str
    origin: str
    columns: dict[str, str] = field(default_factory=dict)  # the user's own
    regions: list[Region] | None = None
    critical: set[int] | None = None  # indices of words


@dataclass
class Stimuli:
    rows: list[Stimulus]
    suites: list[Suite] = field(default_factory=list)
    first_id: int = 1

    @classmethod
    def of(cls, sentences: str | Sequence[str]) -> "Stimuli":
        sentences = [sentences] if isinstance(sentences, str) else list(sentences)
        for n, text in enumerate(sentences, 1):
            if not isinstance(text, str):
                raise InputError(f"Sentence {n} is {text!r}: give a string.")
        if not sentences:
            raise InputError("There are no sentences: give at least one.")
        return cls([Stimulus(text, f"Sentence {n}") for n, text in enumerate(sentences, 1)])

    def shard(self, which: str) -> "Stimuli":
        """`2/4` is the second quarter. Sentences keep their ids."""
        match = re.fullmatch(r"(\d+)/(\d+)", which)
        i, n = map(int, match.groups()) if match else (0, 0)
        if not 1 <= i <= n <= len(self.rows):
            raise InputError(
                f"shard={which}: give i/n with 1 <= i <= n <= {len(self.rows)} sentences."
            )
        start, stop = (len(self.rows) * j // n for j in (i - 1, i))
        return Stimuli(self.rows[start:stop], self.suites, self.first_id + start)


def input_files(source: Source) -> list[Path]:
    if isinstance(source, str) and source in BUNDLED and not Path(source).is_file():
        source = BUNDLED[source]
    files = find_files(source)
    if isinstance(source, list | tuple) or not Path(str(source)).expanduser().is_dir():
        return files
    files = [file for file in files if not file.name.endswith(SETTINGS_ENDING)] or files
    return [file for file in files if suffix(file) == ".json"] or files


def read_stimuli(source: Source, layout: Layout | None = None) -> Stimuli:
    layout = layout or Layout()
    stimuli, files = Stimuli([]), input_files(source)
    for path in files:
        if layout.critical and (layout.regions or suffix(path) == ".json"):
            raise InputError("critical= has no effect where there are regions: give region=.")
        if suffix(path) == ".json":
            suite = read_suite(path, layout.encoding)
            if any(suite.name == other.name for other in stimuli.suites):
                raise InputError(f"{path}: another suite is named {suite.name} too. Rename one.")
            stimuli.suites.append(suite)
            stimuli.rows += _from_suite(suite, path, layout)
            continue
        rows = _from_file(path, layout)
        for row in rows if len(files) > 1 else []:
            row.columns = {"input_file": path.name} | row.columns
        stimuli.rows += rows
    if not stimuli.rows:
        raise InputError(f"{source} holds no sentences: write one on each line.")
    return stimuli


def _from_file(path: Path, layout: Layout) -> list[Stimulus]:
    if suffix(path) in _MARKED_UP:
        raise InputError(f"{path} cannot be read: save it as plain text, .csv or .xlsx.")
    if layout.region and not layout.regions:
        raise InputError(f"{path} has no regions for region= to choose from: give regions=[…] too.")
    needed = listed(layout.regions) or listed(layout.column) or ["sentence"]
    named = layout.regions or layout.column or layout.critical
    if named or suffix(path) in TABLE_ENDINGS + REFUSED_WORKBOOKS:
        return _from_table(read_table(path, needed, layout.encoding, layout.sheet), layout)
    text = read_text(path, layout.encoding)
    if TREE_START.match(text):
        raise InputError(f"{path} holds trees: give plain sentences, or task=parse to score on it.")
    lines = [(n, line) for n, line in enumerate(text.split("\n"), 1) if words_of(line)]
    tabbed = sum("\t" in line.strip() for _, line in lines) > len(lines) / 2
    # Spreadsheets save tables as .txt too.
    if tabbed or any(_HEADER.fullmatch(line.strip()) for _, line in lines[:5]):
        try:
            return _from_table(parse_table(text, str(path), needed), layout)
        except NoHeaderError:
            raise InputError(
                f"{path} has tabs, like a table, but no column 'sentence': add a header, "
                "give column=NAME, or remove the tabs."
            ) from None
    return [Stimulus(line, f"{path}, line {n}") for n, line in lines]


def _from_suite(suite: Suite, path: Path, layout: Layout) -> list[Stimulus]:
    rows = []
    for (item, condition), regions in suite.sentences.items():
        origin = f"{path}, item {item}, {condition}"
        row = _from_regions(regions, origin, layout.region or suite.critical_region)
        row.columns = {
            "suite": suite.name,
            "item": item,
            "condition": condition,
            "sentence": row.text,
        }
        rows.append(row)
    return rows


def _from_regions(regions: list[Region], origin: str, critical: str | int | None) -> Stimulus:
    row = Stimulus(
        " ".join(region.text for region in regions if region.text), origin, regions=regions
    )
    if critical is not None:
        names = [{str(region.number), region.name.casefold()} for region in regions]
        chosen = [str(critical).casefold() in both for both in names]
        if isinstance(critical, str) and not any(chosen):
            known = ", ".join(f"{region.number} ({region.name})" for region in regions)
            raise InputError(f"{origin}: there is no region {critical}. Give one of {known}.")
        flags = [flag for flag, r in zip(chosen, regions, strict=True) for _ in words_of(r.text)]
        row.critical = {i for i, flag in enumerate(flags) if flag}
    return row


def _from_table(table: Table, layout: Layout) -> list[Stimulus]:
    frame = table.frame
    records = {
        int(line): row for line, row in zip(frame.index, frame.to_dict("records"), strict=True)
    }
    rows = []
    if layout.regions:
        names = [column(frame, name) for name in listed(layout.regions)]
        for line, record in records.items():
            regions = [Region(n, name, record[name].strip()) for n, name in enumerate(names, 1)]
            if any(region.text == "NA" for region in regions):
                raise InputError(
                    f"{table.origin(line)}: a region is NA, "
                    "which may be a word or a missing value. Leave empty regions blank."
                )
            rows.append(_from_regions(regions, table.origin(line), layout.region))
            rows[-1].columns = record
        return rows
    versions = [column(frame, name) for name in listed(layout.column) or ["sentence"]]
    marks = [column(frame, name) for name in listed(layout.critical)]
    if len(marks) > 1 and len(marks) != len(versions):
        raise InputError("critical= needs one column, or one for each of the sentence columns.")
    if len(versions) > 1 and "version" in frame:
        raise InputError(f"{table.name} has a column 'version', which is needed here: rename it.")
    for line, record in records.items():
        for i, version in enumerate(versions):
            columns = record | {"version": version} if len(versions) > 1 else record
            row = Stimulus(record[version], table.origin(line), columns)
            if marks:
                name = marks[i % len(marks)]
                row.critical = critical_word(
                    words_of(row.text), name, record[name], row.origin, layout
                )
            rows.append(row)
    return rows


def critical_word(words: list[str], name: str, mark: str, origin: str, layout: Layout) -> set[int]:
    """The word that a cell points at, by position or by spelling. None for a filler."""
    mark = mark.strip()
    if mark.lower() in ("", "na", "nan", "-1"):
        return set()
    if not re.fullmatch(r"\d+([.,]0+)?", mark):
        bare = [word.strip(string.punctuation + "“”‘’") for word in words]
        wanted = [word.strip(string.punctuation + "“”‘’") for word in mark.split()]
        starts = [i for i in range(len(words)) if bare[i : i + len(wanted)] == wanted]
        if len(starts) != 1:
            raise InputError(f"{origin}: {mark!r} occurs {len(starts)} times. Give its position.")
        return set(range(starts[0], starts[0] + len(wanted)))
    position = int(re.split("[.,]", mark)[0])
    if layout.count_from not in (0, 1):
        from_0, from_1 = (words[i] if 0 <= i < len(words) else "" for i in (position, position - 1))
        raise InputError(
            f"{origin}: {name}={position} is {from_1!r} counting from 1 and {from_0!r} counting "
            "from 0. Give count_from=1 or count_from=0."
        )
    index = position - layout.count_from
    if not 0 <= index < len(words):
        raise InputError(f"{origin}: {name}={position} is outside the sentence. Check count_from.")
    return {index}


def own_columns(stimuli: Stimuli) -> pd.DataFrame:
    return pd.DataFrame([row.columns for row in stimuli.rows], dtype=str).fillna("")
