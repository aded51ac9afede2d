"""What a task can read: files, a DataFrame, or sentences given as strings."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, TypeAlias

import pandas as pd

from rnng.errors import InputError
from rnng.files import DATA, File, Files, read_files, suffix
from rnng.options import READ
from rnng.stimuli.sentences import Stimuli
from rnng.treebanks.files import TREE_ENDINGS

log = logging.getLogger(__name__)

BUNDLED = {"demo": DATA / "stimuli" / "demo.txt", "garden_paths": DATA / "stimuli" / "garden_paths"}
_FILE_ENDINGS = (".txt", ".csv", ".tsv", ".xlsx", ".xls", ".json", ".jsonl", *TREE_ENDINGS)

# A task is given any of these, and the `task` decorator hands it a `Read`.
Source: TypeAlias = Annotated[Files | Sequence[str] | pd.DataFrame | Stimuli | None, READ]
Read: TypeAlias = list[File] | pd.DataFrame | Stimuli


def read_source(source: Source) -> Read:
    """Strings are sentences, unless they look like the names of files."""
    if isinstance(source, pd.DataFrame | Stimuli):
        return source
    if isinstance(source, str) and (source in BUNDLED or os.path.isdir(source)):
        return input_files(source)  # in a list, such a bare word is a sentence
    if isinstance(source, str | os.PathLike | File):
        source = [source]
    if isinstance(source, Mapping | set | bytes) or not isinstance(source, Iterable):
        raise InputError(
            f"A {type(source).__name__} is not a sentence: give strings, files or a DataFrame."
        )
    parts = list(source)
    if parts and all(map(_names_files, parts)):
        return input_files(parts)
    return Stimuli.of(parts)


def _names_files(part: object) -> bool:
    if not isinstance(part, str):
        return isinstance(part, os.PathLike | File)
    path = os.path.expanduser(part)
    is_one_name = len(part.split()) == 1
    return (
        suffix(part) in _FILE_ENDINGS
        or (os.path.exists(path) and bool(suffix(part) or os.sep in part))
        or (
            is_one_name and os.sep in part and ("*" in part or os.path.isdir(os.path.dirname(path)))
        )
    )


def input_files(source: Files) -> list[File]:
    """The files that paths, folders, globs or the names of bundled stimuli stand for."""
    if isinstance(source, File):
        return [source]
    if not isinstance(source, str | os.PathLike):
        return read_files([file for part in source for file in input_files(part)])
    if isinstance(source, str) and source in BUNDLED and not Path(source).is_file():
        source = BUNDLED[source]
    files = read_files(source)
    suites = [file for file in files if file.ending == ".json"]
    if not suites or not Path(source).expanduser().is_dir():
        return files
    if others := [str(file) for file in files if file not in suites]:
        log.warning(
            "%s holds suites, so only those are read. To read %s too, name the files in a [list].",
            *(source, ", ".join(others[:10])),
        )
    return suites
