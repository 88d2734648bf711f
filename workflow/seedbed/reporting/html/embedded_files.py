"""Data that travels inside the report. `assets/embedded_files.js` unpacks a file when the reader first asks for it."""

import base64
import gzip
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import msgspec

from seedbed.records import Record
from seedbed.reporting.masking import MaskedFiles

# Higher levels take twice the time to save a twentieth.
_COMPRESSION_LEVEL = 4


@dataclass
class SizeBudget:
    """How many bytes of the page one kind of content may still take."""

    bytes_left: int

    def may_fit(self, path: Path) -> bool:
        """Whether a file is worth reading. Going by its size spares compressing thousands that then do not fit."""
        return path.is_file() and path.stat().st_size <= self.bytes_left

    def take(self, text: str) -> bool:
        """Counts the text against the budget, if it fits."""
        if len(text) > self.bytes_left:
            return False
        self.bytes_left -= len(text)
        return True


class Download(Record, frozen=True):
    """A file of the results that the page offers."""

    # Below the results folder.
    path: str
    # The id of the element that holds its bytes, or None if the page can only name it.
    element: str | None


@dataclass
class EmbeddedFiles:
    """Gzipped content as base64, by the id of the element that holds it."""

    # The results folder.
    folder: Path
    by_id: dict[str, str] = field(default_factory=dict)

    @cached_property
    def files(self) -> MaskedFiles:
        return MaskedFiles(self.folder)

    def add(self, content: bytes, budget: SizeBudget | None = None) -> str | None:
        """Returns its element's id, or None if it does not fit the budget."""
        text = packed(content)
        if budget is not None and not budget.take(text):
            return None
        return self.add_packed(text)

    def add_packed(self, text: str) -> str:
        """Takes a result of `packed`, and returns its element's id."""
        name = f"embedded-{len(self.by_id)}"
        self.by_id[name] = text
        return name

    def add_json(self, value: object, budget: SizeBudget | None = None) -> str | None:
        """Like `add`, for records and plain data. NaN and infinity become null."""
        return self.add(msgspec.json.encode(value), budget)

    def offer(self, path: Path, budget: SizeBudget) -> Download:
        """Embeds a file of the results folder, if it fits the budget."""
        if not budget.may_fit(path):
            return self.name_only(path)
        return Download(self._below_folder(path), self.add(self.files.read(path), budget))

    def name_only(self, path: Path) -> Download:
        """For a file that stays in the results folder."""
        return Download(self._below_folder(path), None)

    def _below_folder(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()


def packed(content: bytes) -> str:
    return base64.b64encode(gzip.compress(content, _COMPRESSION_LEVEL, mtime=0)).decode()


def data_url(path: Path, media_type: str, budget: SizeBudget) -> str | None:
    """A picture or a video in the form that a browser shows without any script. None if it does not fit."""
    if not budget.may_fit(path):
        return None
    url = f"data:{media_type};base64,{base64.b64encode(path.read_bytes()).decode()}"
    return url if budget.take(url) else None
