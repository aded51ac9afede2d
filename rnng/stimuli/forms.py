"""From text files, tables and SyntaxGym suites to stimuli."""

import re
from dataclasses import replace

import pandas as pd

from rnng.errors import InputError
from rnng.files import File
from rnng.options import listed
from rnng.stimuli.item_files import read_item_file, require_prose
from rnng.stimuli.sentences import Layout, Stimuli, Stimulus, critical_words
from rnng.stimuli.sources import Read
from rnng.stimuli.suites import Region, Suite, read_suite
from rnng.stimuli.table import Table, column
from rnng.stimuli.table_files import WORKBOOKS, NoHeaderError, parse_table, read_table
from rnng.text.tokenizer import words_of
from rnng.treebanks.files import starts_with_tree

_HEADER = re.compile(r'(?i)([^.?!]*[,;|] ?)?"?sentence"?( ?[,;|][^.?!]*)?')
_CYCLE_IS_FOR_TEXT = "cycle= is for a text file with a sentence on each line, and no columns."
_MARKED_UP = (".rtf", ".doc", ".docx", ".pdf", ".html", ".xml", ".jsonl")


def read_stimuli(source: Read, layout: Layout) -> Stimuli:
    if isinstance(source, Stimuli):
        if layout != Layout():
            raise InputError("Options such as column and critical are for files and DataFrames.")
        return source
    stimuli = Stimuli([])
    if isinstance(source, pd.DataFrame):
        stimuli.rows = _from_table(read_table(source, _needed(layout), layout), layout)
    for file in source if isinstance(source, list) else []:
        if file.ending == ".json":
            suite = read_suite(file, layout.encoding)
            if any(suite.name == other.name for other in stimuli.suites):
                raise InputError(f"{file}: another suite is named {suite.name} too. Rename one.")
            stimuli.suites.append(suite)
            stimuli.rows += _from_suite(suite, file, layout)
            continue
        rows = _in_cycles(_from_file(file, layout), listed(layout.cycle), file)
        for row in rows if len(source) > 1 else []:
            row.columns = {"input_file": file.path.name} | row.columns
        stimuli.rows += rows
    if not stimuli.rows:
        raise InputError(f"{source[0]} holds no sentences: write one on each line.")
    if layout.cycle and (stimuli.suites or isinstance(source, pd.DataFrame)):
        raise InputError(_CYCLE_IS_FOR_TEXT)
    _check_marks(stimuli, layout)
    return stimuli


def _needed(layout: Layout) -> list[str]:
    return listed(layout.regions) or listed(layout.column) or ["sentence"]


def _check_marks(stimuli: Stimuli, layout: Layout) -> None:
    with_regions = [row for row in stimuli.rows if row.regions]
    if layout.critical and with_regions:
        raise InputError("critical= has no effect where there are regions: give region=.")
    if layout.region is None:
        return
    if not with_regions:
        raise InputError("The input has no regions for region= to choose from: give regions=[…].")
    if not any(row.critical for row in with_regions):
        _no_such_region(with_regions[0], layout)


def _no_such_region(row: Stimulus, layout: Layout) -> None:
    known = ", ".join(f"{region.number} ({region.name})" for region in row.regions or [])
    raise InputError(f"{row.origin}: there is no region {layout.region}. Give one of {known}.")


def _from_file(file: File, layout: Layout) -> list[Stimulus]:
    if file.ending in _MARKED_UP:
        raise InputError(f"{file} cannot be read: save it as plain text, .csv or .xlsx.")
    if layout.regions or layout.column or file.ending in WORKBOOKS:
        return _from_table(read_table(file, _needed(layout), layout), layout)
    text = file.text(layout.encoding)
    if starts_with_tree(text):
        raise InputError(f"{file} holds trees: give plain sentences, or task=parse to score on it.")
    lines = [(n, line.strip()) for n, line in enumerate(text.split("\n"), 1) if words_of(line)]
    is_table = layout.critical or file.ending in (".csv", ".tsv")
    # Spreadsheets save tables as .txt too.
    tabbed = sum("\t" in line for _, line in lines) > len(lines) / 2
    headerless = None
    if is_table or tabbed or any(_HEADER.fullmatch(line) for _, line in lines[:5]):
        try:
            return _from_table(parse_table(text, str(file), ["sentence"], layout), layout)
        except NoHeaderError as error:
            headerless = error
    if items := not layout.critical and read_item_file(file, lines, layout.region):
        return items
    if headerless and is_table:
        raise headerless
    if headerless:
        raise InputError(
            f"{file} has tabs, like a table, but no column 'sentence': add a header, "
            "give column=NAME, or remove the tabs."
        )
    require_prose(file, lines)
    return [Stimulus(line, f"{file}, line {n}") for n, line in lines]


def _in_cycles(rows: list[Stimulus], conditions: list[str], file: File) -> list[Stimulus]:
    """Each round of the conditions is an item, and each line ends in its critical word."""
    if not conditions:
        return rows
    if any(row.columns for row in rows):
        raise InputError(_CYCLE_IS_FOR_TEXT)
    if len(rows) % len(conditions) or len(set(conditions)) < len(conditions):
        raise InputError(
            f"cycle needs a name of its own for each line of an item, and {file} must hold whole "
            f"items: it has {len(rows)} lines for {', '.join(conditions)}."
        )
    for n, row in enumerate(rows):
        item, turn = divmod(n, len(conditions))
        row.columns = {"item": item + 1, "condition": conditions[turn]}
        wordy = [i for i, word in enumerate(words_of(row.text)) if any(map(str.isalnum, word))]
        row.critical = set(wordy[-1:])
    return rows


def _from_suite(suite: Suite, file: File, layout: Layout) -> list[Stimulus]:
    rows, critical = [], suite.critical_region if layout.region is None else layout.region
    for (item, condition), regions in suite.sentences.items():
        row = Stimulus.of_regions(regions, f"{file}, item {item}, {condition}", critical)
        columns = {"suite": suite.name, "item": item, "condition": condition, "sentence": row.text}
        rows.append(replace(row, columns=columns, readings=suite.readings))
    if layout.region is not None and not any(row.critical for row in rows):
        _no_such_region(rows[0], layout)
    return rows


def _from_table(table: Table, layout: Layout) -> list[Stimulus]:
    rows = _of_regions(table, layout) if layout.regions else _of_sentences(table, layout)
    records = table.frame.to_dict("records")
    versions = len(rows) // len(records)
    for n, row in enumerate(rows):
        row.columns = records[n // versions] | row.columns
    return rows


def _of_regions(table: Table, layout: Layout) -> list[Stimulus]:
    names = [column(table.frame, name) for name in listed(layout.regions)]
    rows = []
    for line, *texts in zip(table.frame.index, *map(table.text, names), strict=True):
        if "NA" in texts:
            raise InputError(
                f"{table.origin(line)}: a region is NA, which may be a word or a missing value. "
                "Leave empty regions blank."
            )
        regions = [Region(n, *pair) for n, pair in enumerate(zip(names, texts, strict=True), 1)]
        rows.append(Stimulus.of_regions(regions, table.origin(line), layout.region))
    return rows


def _of_sentences(table: Table, layout: Layout) -> list[Stimulus]:
    """For each row of the table, a stimulus for each of its columns of sentences."""
    versions = [column(table.frame, name) for name in _needed(layout)]
    marks = [column(table.frame, name) for name in listed(layout.critical)]
    if len(marks) > 1 and len(marks) != len(versions):
        raise InputError("critical= needs one column, or one for each of the sentence columns.")
    if len(versions) > 1 and "version" in table.frame:
        raise InputError(f"{table.name} has a column 'version', which is needed here: rename it.")
    cells = {name: table.text(name).to_dict() for name in versions + marks}
    for version in versions:
        _require_sentences(table, version)
    rows = []
    for line in table.frame.index:
        for i, version in enumerate(versions):
            row = Stimulus(cells[version][line], table.origin(line))
            row.columns = {"version": version} if len(versions) > 1 else {}
            if marks:
                name = marks[i % len(marks)]
                words, mark = words_of(row.text), cells[name][line]
                row.critical = critical_words(words, name, mark, row.origin, layout)
            rows.append(row)
    return rows


def _require_sentences(table: Table, name: str) -> None:
    texts = table.text(name)
    if texts.str.fullmatch(r"\S*\d\S*").mean() > 0.8:
        raise InputError(
            f"{table.name}: the column {name} holds ids such as {texts.iloc[0]!r}, and not "
            f"sentences. For a table with a row for each word, give word=COLUMN text={name}; "
            "otherwise give column=NAME."
        )
    for line in texts.index[texts == ""]:
        raise InputError(
            f"{table.origin(line)}: the sentence is empty. Fill it in, or give skip_totals=true "
            "to leave out such rows."
        )
