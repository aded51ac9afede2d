"""Finding, reading and writing files."""

import glob
import hashlib
import logging
import lzma
import os
import uuid
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from bs4.dammit import UnicodeDammit
from xopen import xopen

from rnng.errors import InputError

log = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]
DATA = Path(__file__).parent / "data"
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
_DOCUMENTS = ("readme", "license", "licence", "copying", "sources", "attribution")


def find_files(source: PathLike | Sequence[PathLike]) -> list[Path]:
    """The files that a path, folder, glob or list of these names."""
    if not isinstance(source, str | os.PathLike):
        return list(dict.fromkeys(file for part in source for file in find_files(part)))
    path = Path(source).expanduser()
    if path.is_dir():
        found = [file for file in path.rglob("*") if _is_data(file.relative_to(path))]
    elif path.exists():
        return [path]
    else:
        found = [Path(name) for name in glob.glob(str(path), recursive=True)]
        # Brackets in a folder's name are not a pattern.
        found = found or (list(path.parent.glob(path.name)) if path.parent.is_dir() else [])
    files = sorted(file for file in found if file.is_file())
    if not files:
        raise InputError(f"No file found at {source}: check the path (from {Path.cwd()}).")
    return files


def _is_data(file: Path) -> bool:
    hidden = any(part.startswith((".", "~$")) for part in file.parts)
    return not hidden and file.name.lower().split(".")[0] not in _DOCUMENTS


def suffix(path: PathLike) -> str:
    """The ending that tells the format, under any compression."""
    name = Path(Path(path).name.lower())
    return Path(name.stem).suffix if name.suffix in _COMPRESSED else name.suffix


def read_text(path: PathLike, encoding: str | None = None) -> str:
    """A file's text, decompressed, with `\\n` line ends."""
    try:
        with xopen(path, "rb", threads=0) as file:
            data = file.read()
        if encoding:
            text = data.decode(encoding)
        else:
            guess = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])
            text = guess.unicode_markup or ""
            if data and not str(guess.original_encoding).startswith("utf"):
                log.warning("%s read as %s; encoding= changes that.", path, guess.original_encoding)
    except (OSError, EOFError, lzma.LZMAError, zlib.error, UnicodeError, LookupError) as error:
        raise InputError(f"Cannot read {path}: {error}. Check the file and its encoding.") from None
    if "\0" in text:
        raise InputError(f"{path} is not a text file: save it as UTF-8 text, or give encoding=.")
    return text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A temporary path that becomes `path` only if the block succeeds."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():  # a device or a pipe cannot be renamed over
        yield Path(path)
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".partial-{uuid.uuid4().hex[:8]}-{target.name}")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def write_bytes(path: PathLike, data: bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(data)


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def hash_files(paths: Iterable[Path]) -> str:
    digests = []
    for path in paths:
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return digests[0] if len(digests) == 1 else sha256(" ".join(digests).encode())
