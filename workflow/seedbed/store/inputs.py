"""The user's data and models, as they stand in a spec: by the hash of their content."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from seedbed.config.fingerprint import digest
from seedbed.config.spec import RunSpec, SpecT
from seedbed.errors import TransientError
from seedbed.hashing import file_hash


def files_at(path: Path) -> list[Path]:
    """The files in a folder at any depth, or else the path itself. Fingerprints hold them; see `symlinked_paths`."""
    if not path.is_dir():
        return [path]
    return sorted(file for file in path.rglob("*") if file.is_file() and "__pycache__" not in file.parts)


def symlinked_paths(path: Path) -> Iterator[Path]:
    """The folders and files that `files_at` leaves out, since a link to a folder leads to them."""
    seen = set()
    for folder, subfolders, names in os.walk(path, followlinks=True):
        real = Path(folder).resolve()
        if real in seen or real.name == "__pycache__":
            subfolders.clear()
        elif not real.is_relative_to(path.resolve()):
            yield from (Path(folder, name) for name in ["", *names])
        seen.add(real)


def content_hash(path: Path) -> str:
    """The hash of a file, or of all the files in a folder."""
    if path.is_dir():
        return digest([[file.relative_to(path).as_posix(), content_hash(file)] for file in files_at(path)])
    return file_hash(path)


def file_reference(path: Path) -> dict[str, str]:
    """A file as it stands in a spec."""
    return {"path": str(path), "sha256": content_hash(path)}


def is_file_reference(value: Any) -> bool:
    return isinstance(value, dict) and set(value) == {"path", "sha256"}


def hashed_paths(value: Any) -> Iterator[str]:
    """The files and folders whose content is in a spec, or in other plain data."""
    if is_file_reference(value):
        yield value["path"]
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from hashed_paths(item)


def with_paths_from(value: Any, project: Path) -> Any:
    """A copy of plain data in which each file's path starts at `project`, and not at the working directory."""
    if is_file_reference(value):
        return value | {"path": str(project / value["path"])}
    if isinstance(value, dict):
        return {key: with_paths_from(item, project) for key, item in value.items()}
    if isinstance(value, list):
        return [with_paths_from(item, project) for item in value]
    return value


def with_absolute_paths(spec: SpecT) -> SpecT:
    """The spec for a process whose working directory the user's code may change."""
    return type(spec)(**with_paths_from(spec.to_dict(), Path.cwd()))


def require_unchanged_inputs(spec: RunSpec) -> None:
    """Refuses files that changed after planning, whose work would be stored under the old fingerprint."""
    start = spec.init_from or {}
    changed = []
    for file in [*spec.depends_on, *(start[key] for key in ("model", "normalize", "wrappers") if key in start)]:
        path = Path(file["path"])
        if not path.exists() or content_hash(path) != file["sha256"]:
            changed.append(file["path"])
    if changed:
        raise TransientError(
            f"{' and '.join(changed)} changed after this run was planned. Run snakemake again to train the new "
            "version, or undo the edit to go on with the old one."
        )
