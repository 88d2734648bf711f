"""The text of a log file, and the limits on what a file may hold."""

import gzip
import json
import zlib
from io import BufferedIOBase
from pathlib import Path
from tempfile import SpooledTemporaryFile

import charset_normalizer

from seedbed.errors import UserError

MAX_BYTES = 1_000_000_000
MAX_COLUMNS = 10_000
MAX_NESTING = 32
_CHUNK_BYTES = 1 << 24
_DAMAGED_GZIP = (gzip.BadGzipFile, EOFError, zlib.error)


class WrongKindError(UserError):
    """A file is not the kind of table that was asked for. Among other files, it is skipped."""


def plain_path(path: Path) -> Path:
    """The path without `.gz`."""
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def read_text(path: Path) -> str:
    """The file's text, with each line ended by a line feed alone."""
    text = _decode(_content(path))
    if "\r" in text:
        # Python's csv module ends lines with the first of these on Windows, unless the file was opened with newline="".
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    # A crash can leave zeros at a file's end.
    text = text.rstrip("\0")
    if "\0" in text[:1000]:
        raise WrongKindError(f"{path}: is not a text file. Save it as CSV, in UTF-8.")
    return text


def read_start(path: Path, size: int) -> str:
    """The text of the file's first bytes. Where they end within a letter, only its ASCII letters are right."""
    try:
        with _open(path) as file:
            return _decode(file.read(size)).replace("\0", "")
    except _DAMAGED_GZIP:
        return ""  # `read_text` says what is wrong.


def require_few_columns(path: Path, count: int) -> None:
    if count > MAX_COLUMNS:
        raise UserError(f"{path}: has over {MAX_COLUMNS:,} columns. Save only those that you need.")


def _open(path: Path) -> BufferedIOBase:
    return path.open("rb") if plain_path(path) == path else gzip.open(path)


def _content(path: Path) -> bytes:
    too_large = UserError(f"{path}: holds over {MAX_BYTES / 1e9:g} GB. Split it, or save only the columns you need.")
    if path.stat().st_size > MAX_BYTES:
        raise too_large
    if plain_path(path) == path:
        return path.read_bytes()
    try:
        # A large file is inflated to the disk, so that one past the limit cannot fill the memory.
        with gzip.open(path) as file, SpooledTemporaryFile(_CHUNK_BYTES) as inflated:
            while chunk := file.read(_CHUNK_BYTES):
                if file.tell() > MAX_BYTES:
                    raise too_large
                inflated.write(chunk)
            inflated.seek(0)
            return inflated.read()
    except _DAMAGED_GZIP as error:
        raise UserError(f"{path}: cannot be unpacked ({error}). Copy it again.") from None


def _decode(content: bytes) -> str:
    """The text in the form of Unicode that its first bytes show, else in Excel's Windows-1252, else in Latin-1."""
    encodings = [json.detect_encoding(content).removesuffix("-sig"), "cp1252", "latin_1"]
    # With no sample to judge, the first encoding that fits wins. Judged as prose, a short table that holds a euro sign
    # is misread, even in valid UTF-8.
    matches = charset_normalizer.from_bytes(
        content, cp_isolation=encodings, steps=1, chunk_size=0, preemptive_behaviour=False
    )
    return str(matches.best())
