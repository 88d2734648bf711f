"""Fingerprints: the names of runs in the store."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from seedbed.config.spec import RunReference, RunSpec

# Part of every digest. Changing it would rename every stored run, so it is not the version of any file.
_SALT = 1
CODE_CHANGED = "your code changed"

_recordings: list[dict[str, Any]] = []


def _canonical(value: Any) -> Any:
    """The value without what does not decide a run: where its files lie, and whether 1 was typed as 1.0."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, list | tuple):
        return [_canonical(item) for item in value]
    if not isinstance(value, dict):
        return value
    if set(value) == {"path", "sha256"}:
        return value["sha256"]
    if reference := RunReference.in_spec(value):
        return model_digest(reference)
    return {key: _canonical(item) for key, item in value.items()}


def digest(value: Any) -> str:
    """A hash of plain data, in 20 hexadecimal digits."""
    text = json.dumps([_SALT, _canonical(value)], sort_keys=True)
    name = hashlib.sha256(text.encode()).hexdigest()[:20]
    for values in _recordings:
        values[name] = value
    return name


@contextmanager
def recording_digests() -> Iterator[dict[str, Any]]:
    """Yields the value behind each digest that the block makes, so that it can be made again of a changed value."""
    _recordings.append({})
    try:
        yield _recordings[-1]
    finally:
        _recordings.pop()


def model_digest(reference: RunReference) -> str:
    """Stands in for the hash of another run's model file, since a zip also holds times."""
    return digest([reference.fingerprint, reference.digest])


def fingerprint(spec: RunSpec) -> str:
    """The name of the run in the store."""
    return digest(spec.to_dict())


def fingerprint_without_budget(spec: RunSpec) -> str:
    """A name that runs share if they differ only in their budget of steps."""
    return fingerprint(replace(spec, steps=None))


def describe_differences(old: dict[str, Any], new: dict[str, Any], prefix: str = "") -> list[str]:
    """A phrase for each setting in which two stored specs differ.

    :param prefix: goes before each key, as "params." does.
    """
    found = []
    for key in sorted({*old, *new}):
        before = _canonical(old.get(key))
        after = _canonical(new.get(key))
        if before == after:
            continue
        if key == "code_hash":
            found.append(CODE_CHANGED)
        elif key in ("depends_on", "init_from"):
            found.append(f"the content of {key} changed")
        elif isinstance(before or {}, dict) and isinstance(after or {}, dict) and (before or after):
            found += describe_differences(before or {}, after or {}, f"{prefix}{key}.")
        else:
            found.append(f"{prefix}{key}: {_shown(before)} -> {_shown(after)}")
    return found


def _shown(value: Any) -> Any:
    return "default" if value is None else value
