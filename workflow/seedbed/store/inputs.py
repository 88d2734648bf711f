"""The user's data and models, as they stand in a spec: by the hash of their content."""

import hashlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from seedbed.config.spec import RunSpec
from seedbed.errors import PassingError
from seedbed.store.fingerprint import digest
from seedbed.store.models import normalisation_file


@cache
def _file_hash(path: Path, _modified: int, _size: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def files_at(path: Path) -> list[Path]:
    """The files in a folder at any depth, or else the path itself."""
    if not path.is_dir():
        return [path]
    return sorted(file for file in path.rglob("*") if file.is_file() and "__pycache__" not in file.parts)


def content_hash(path: Path) -> str:
    """The hash of a file, or of all the files in a folder."""
    if path.is_dir():
        return digest([[file.relative_to(path).as_posix(), content_hash(file)] for file in files_at(path)])
    status = path.stat()
    return _file_hash(path.resolve(), status.st_mtime_ns, status.st_size)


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


def model_reference(path: Path) -> dict[str, Any]:
    """A saved model as it stands in a spec, with the normalisation statistics that lie beside it."""
    reference = {"model": file_reference(path)}
    if normalisation_file(path).exists():
        reference["normalize"] = file_reference(normalisation_file(path))
    return reference


def require_unchanged_inputs(spec: RunSpec) -> None:
    """Refuses files that changed after planning, whose work would be stored under the old fingerprint."""
    start = spec.init_from or {}
    changed = []
    for file in [*spec.depends_on, *(start[key] for key in ("model", "normalize") if key in start)]:
        path = Path(file["path"])
        if not path.exists() or content_hash(path) != file["sha256"]:
            changed.append(file["path"])
    if changed:
        raise PassingError(
            f"{' and '.join(changed)} changed after this run was planned. Run snakemake again to train the new "
            "version, or undo the edit to go on with the old one."
        )
