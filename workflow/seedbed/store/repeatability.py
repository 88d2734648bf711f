"""The store's notes on envs that do not repeat themselves under a seed. A resume never replays such an env."""

from pathlib import Path

from seedbed.config.spec import RunSpec
from seedbed.files import write_file
from seedbed.store.fingerprint import digest


def env_digest(spec: RunSpec) -> str:
    """A name that the runs on one env share, whatever their agents' settings."""
    env = [spec.env_id, spec.entry_point, spec.env_kwargs, spec.env_wrappers, spec.wrappers]
    return digest([env, spec.depends_on, spec.code_hash, spec.code_version])


def note_unrepeatable(store: Path, spec: RunSpec) -> None:
    write_file(_note(store, spec), b"")


def is_unrepeatable(store: Path, spec: RunSpec) -> bool:
    """False also for an env that the precheck has not tried."""
    return _note(store, spec).exists()


def _note(store: Path, spec: RunSpec) -> Path:
    return store / "checked" / "unrepeatable" / env_digest(spec)
