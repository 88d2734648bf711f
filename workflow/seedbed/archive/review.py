"""Looks through a draft for what would name its author, or give away a key."""

import base64
import mmap
import re
import socket
import zipfile
from contextlib import suppress
from pathlib import Path

from seedbed.archive.draft import ArchiveDraft
from seedbed.archive.paths import absolute
from seedbed.config.experiment import Experiment
from seedbed.errors import truncated_list

_KEY = re.compile(rb"""(?i:api_?key|secret|token|password)["']?\s*[:=]\s*["']?(?=[\w-]*\d)[\w-]{16}|PRIVATE KEY--""")
_PICKLE = re.compile(rb'":serialized:": "([^"]*)"')
_WRITTEN_BY_HAND = ("", ".py", ".smk", ".sh", ".yaml", ".yml")
_SHORTEST_HOST_NAME = 4


def review(draft: ArchiveDraft, experiment: Experiment) -> list[str]:
    """Warnings for the author."""
    folders = [Path.cwd(), Path.home(), absolute(experiment.folder.parent), absolute(experiment.store)]
    # Of a folder such as /root, only what lies in it: the bare name may be part of any text.
    paths = {f"{folder}{'/' if len(folder.parts) < 3 else ''}" for folder in folders if len(folder.parts) > 1}
    own_paths = re.compile(b"|".join([rb"/home/\w", rb"/Users/\w", *(re.escape(path.encode()) for path in paths)]))
    host = socket.gethostname()
    places = sorted(draft.files)
    warnings = []
    if found := [place for place in places if file_matches(draft.folder / place, own_paths)]:
        warnings.append(
            f"A path of this machine stands in {truncated_list(found)}. It may name you, and no reader has it."
        )
    if found := [place for place in places if len(host) >= _SHORTEST_HOST_NAME and f".{host}" in place.name]:
        warnings.append(f"This machine's name stands in that of {truncated_list(found, 3)}.")
    if found := [
        place for place in places if place.suffix in _WRITTEN_BY_HAND and file_matches(draft.folder / place, _KEY)
    ]:
        warnings.append(
            f"There may be a key or a password in {truncated_list(found)}. Look before you share the archive."
        )
    return warnings


def _model_settings(model: Path) -> list[bytes]:
    """SB3 pickles some settings. A function among them may carry the path of its source."""
    with suppress(zipfile.BadZipFile, KeyError), zipfile.ZipFile(model) as parts:
        settings = parts.read("data")
        return [settings, *map(base64.b64decode, _PICKLE.findall(settings))]
    return []


def file_matches(file: Path, pattern: re.Pattern[bytes]) -> bool:
    if file.stat().st_size == 0:
        return False
    if file.suffix == ".zip":
        return any(pattern.search(part) for part in _model_settings(file))
    with file.open("rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return pattern.search(content) is not None
