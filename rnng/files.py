"""Finding, reading and writing files."""

import glob
import hashlib
import io
import logging
import os
import re
import unicodedata
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from xopen import xopen

from rnng.errors import InputError

log = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]
DATA = Path(__file__).parent / "data"
SETTINGS_ENDING = ".settings.json"  # of the file that is written beside each result
_RESULTS = ".rnng-results"
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
_DOCUMENTS = ("readme", "license", "licence", "copying", "sources", "attribution")


@dataclass(frozen=True, eq=False)
class File:
    """A file as it was read, once. Its hash and its text come from the same bytes."""

    path: Path
    data: bytes = field(repr=False)

    @classmethod
    def read(cls, path: PathLike) -> "File":
        try:
            return cls(Path(path), Path(path).read_bytes())
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None

    def __str__(self) -> str:
        return str(self.path)

    @cached_property
    def sha256(self) -> str:
        return sha256(self.data)

    @property
    def ending(self) -> str:
        return suffix(self.path)

    def unpacked(self) -> bytes:
        try:
            with xopen(io.BytesIO(self.data), "rb", threads=0) as file:
                return file.read()
        except Exception as error:  # each compressor has errors of its own
            raise InputError(f"Cannot read {self}: {error}. The file is damaged.") from None

    def text(self, encoding: str | None = None) -> str:
        """With `\\n` line ends and composed accents."""
        data = self.unpacked()
        try:
            text = data.decode(encoding or "utf-8")
        except (UnicodeError, LookupError) as error:
            if encoding:
                raise InputError(f"Cannot read {self}: {error}. Check encoding=.") from None
            text = self._in_another_encoding(data)
        if "\0" in text:
            raise InputError(f"{self} is not a text file: save it as UTF-8, or give encoding=.")
        return composed(text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n"))

    def _in_another_encoding(self, data: bytes) -> str:
        from bs4.dammit import UnicodeDammit

        guess = UnicodeDammit(data, user_encodings=["windows-1252"])
        text = guess.unicode_markup or ""
        word = re.search(r"\w{0,30}[^\x00-\x7f]\S{0,30}", text)
        if word and not str(guess.original_encoding).startswith("utf"):
            log.warning(
                "%s is not in UTF-8, and was read as %s, with words such as %r. If that is "
                "wrong, give encoding=, such as mac_roman or cp1251.",
                *(self, guess.original_encoding, word[0]),
            )
        return text


Files = PathLike | File | Sequence[PathLike | File]  # each may be a folder or a glob


def composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def read_files(source: Files) -> list[File]:
    if isinstance(source, File):
        return [source]
    if isinstance(source, str | os.PathLike):
        return [File.read(path) for path in find_files(source)]
    return list({file.path: file for part in source for file in read_files(part)}.values())


def find_files(source: PathLike) -> list[Path]:
    """The files that a path, a folder or a glob names. The last two leave out our own results."""
    path = Path(source).expanduser()
    if path.is_dir():
        found = _in_folder(path)
    elif path.exists():
        return [path]
    else:
        found = [Path(name) for name in glob.glob(str(path), recursive=True)]
        # Brackets in a folder's name are not a pattern.
        found = found or (list(path.parent.glob(path.name)) if path.parent.is_dir() else [])
    files = sorted(file for file in found if file.is_file())
    if not files:
        raise InputError(f"No file found at {source}: check the path (from {Path.cwd()}).")
    theirs = [file for file in files if not _is_result(file)]
    results = [file for file in files if not file.name.endswith(SETTINGS_ENDING)]
    if theirs and (left_out := sorted(set(results) - set(theirs))):
        log.info("Left out %d results of earlier runs, such as %s.", len(left_out), left_out[0])
    return theirs or results or files


def _in_folder(folder: Path) -> list[Path]:
    found = [
        file
        for file in folder.rglob("*")
        if not any(part.startswith((".", "~$")) for part in file.relative_to(folder).parts)
    ]
    documents = {file for file in found if file.name.lower().split(".")[0] in _DOCUMENTS}
    if documents:
        log.info("Left out %s.", ", ".join(map(str, sorted(documents)[:10])))
    return [file for file in found if file not in documents]


def _is_result(file: Path) -> bool:
    """A result has its settings beside it, or is listed in the folder that holds it."""
    return (
        file.name.endswith(SETTINGS_ENDING)
        or Path(f"{file}{SETTINGS_ENDING}").exists()
        or any(path.name in listed_results(path.parent) for path in (file, *file.parents))
    )


def listed_results(folder: Path) -> list[str]:
    """The names of the files and folders here that a sweep or a study wrote."""
    return (
        (folder / _RESULTS).read_text("utf-8").splitlines() if (folder / _RESULTS).exists() else []
    )


def list_results(folder: Path, names: Iterable[str]) -> None:
    write_bytes(folder / _RESULTS, "".join(f"{name}\n" for name in names).encode())


def suffix(path: PathLike) -> str:
    """The ending that tells the format, under any compression."""
    name = Path(Path(path).name.lower())
    return Path(name.stem).suffix if name.suffix in _COMPRESSED else name.suffix


def check_writable(paths: Sequence[Path], inputs: Sequence[Path]) -> None:
    """Refuse, before any work, what would fail or do harm after it."""
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("Two outputs have the same path: give each its own.")
    for path in paths:
        if path.is_dir():
            raise InputError(f"{path} is a folder: name a file, such as {path / 'result.tsv'}.")
        if path.is_file() and any(read.is_file() and path.samefile(read) for read in inputs):
            raise InputError(f"{path} is also an input, and would be lost: name another output.")
        parent = next(folder for folder in path.absolute().parents if folder.exists())
        is_stream = path.exists() and not path.is_file()
        if not is_stream and not (parent.is_dir() and os.access(parent, os.W_OK)):
            raise InputError(
                f"Cannot write {path}: {parent} is not a folder that you may write in."
            )


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A temporary path that becomes `path` only if the block succeeds."""
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".partial-{uuid.uuid4().hex[:8]}-{target.name}")
    try:
        if Path(path).exists() and not Path(path).is_file():  # a pipe cannot be renamed over
            yield Path(path)
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise OSError(error.errno, f"Cannot write {path}: {error.strerror or error}") from None


@contextmanager
def writing(path: PathLike, binary: bool = False) -> Iterator[IO[Any]]:
    """A file that is compressed as its name says, and that appears whole or not at all."""
    with replacing(path) as temporary, xopen(temporary, "wb", threads=0) as file:
        if binary:
            yield file
        else:
            with io.TextIOWrapper(file, "utf-8", newline="") as text:
                yield text


def write_bytes(path: PathLike, data: bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(data)


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def joint_hash(files: Iterable[File]) -> str:
    digests = [file.sha256 for file in files]
    return digests[0] if len(digests) == 1 else sha256(" ".join(digests).encode())


def code_hash(*folders: Path) -> str:
    """Of the Python files under these folders, so that no cache outlives an upgrade."""
    return joint_hash(File.read(path) for root in folders for path in sorted(root.rglob("*.py")))
