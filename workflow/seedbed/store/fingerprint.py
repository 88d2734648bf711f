"""Fingerprints: the names of runs in the store."""

import hashlib
import json
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from seedbed.config.spec import RunSpec
from seedbed.errors import UserError
from seedbed.store.user_code import code_hash

# Part of every digest. Changing it would rename every stored run, so it is not the version of any file.
_SALT = 1


def _canonical(value: Any) -> Any:
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, dict):
        if set(value) == {"path", "sha256"}:
            return value["sha256"]
        return {key: _canonical(item) for key, item in value.items()}
    return [_canonical(item) for item in value] if isinstance(value, list | tuple) else value


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps([_SALT, _canonical(value)], sort_keys=True).encode()).hexdigest()[:20]


def fingerprint(spec: RunSpec) -> str:
    return digest(spec.to_dict())


def family(spec: RunSpec) -> str:
    """The same for runs that differ only in their budget of steps."""
    return fingerprint(replace(spec, steps=None))


def differences(old: dict[str, Any], new: dict[str, Any], prefix: str = "") -> list[str]:
    """What sets two stored specs apart, in words."""
    found = []
    for key in sorted({*old, *new}):
        before, after = _canonical(old.get(key)), _canonical(new.get(key))
        if before == after:
            continue
        if key == "code_hash":
            found.append("your code changed")
        elif key in ("depends_on", "init_from"):
            found.append(f"the content of {key} changed")
        elif isinstance(before or {}, dict) and isinstance(after or {}, dict) and (before or after):
            found += differences(before or {}, after or {}, f"{prefix}{key}.")
        else:
            shown = ["default" if value is None else value for value in (before, after)]
            found.append(f"{prefix}{key}: {shown[0]} -> {shown[1]}")
    return found


@cache
def _file_hash(path: Path, _modified: int, _size: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def content_hash(path: Path) -> str:
    if path.is_dir():
        files = sorted(file for file in path.rglob("*") if file.is_file() and "__pycache__" not in file.parts)
        return digest([[file.relative_to(path).as_posix(), content_hash(file)] for file in files])
    status = path.stat()
    return _file_hash(path.resolve(), status.st_mtime_ns, status.st_size)


def file_reference(path: Path) -> dict[str, str]:
    return {"path": str(path), "sha256": content_hash(path)}


def normalisation_file(model: Path) -> Path:
    return model.with_suffix(".vecnormalize.pkl")


def model_reference(path: Path) -> dict[str, Any]:
    """A saved model, with the normalisation statistics that lie beside it."""
    statistics = normalisation_file(path)
    return {"model": file_reference(path)} | ({"normalize": file_reference(statistics)} if statistics.exists() else {})


def with_code_hash(spec: RunSpec) -> RunSpec:
    return replace(spec, code_hash=None if spec.code_version else code_hash(spec.import_paths()))


def require_unchanged_inputs(spec: RunSpec) -> None:
    """A queued job must not store the work of new code under the old code's fingerprint."""
    changed = ["your code"] if with_code_hash(spec).code_hash != spec.code_hash else []
    for file in [*spec.depends_on, *map((spec.init_from or {}).get, ("model", "normalize"))]:
        if file is not None:
            path = Path(file["path"])
            changed += [] if path.exists() and content_hash(path) == file["sha256"] else [file["path"]]
    if changed:
        raise UserError(
            f"{' and '.join(changed)} changed after this run was planned. Run snakemake again to train the new "
            "version, or undo the edit to go on with the old one."
        )
