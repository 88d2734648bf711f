"""The store's markers of how envs behave, and the wording of what keeps a run from being repeated."""

import re
from collections.abc import Iterable
from pathlib import Path

from seedbed.config.fingerprint import digest
from seedbed.config.spec import RunSpec
from seedbed.files import write_file

_INEXACT_RESUME = re.compile(r"The resume at step (\d+) is not exact")


def env_digest(spec: RunSpec) -> str:
    """A name that the runs on one env share, whatever their agents' settings."""
    env = [spec.env_id, spec.entry_point, spec.env_kwargs, spec.env_wrappers, spec.wrappers]
    if spec.batched:
        env.append("batched")
    if spec.team:
        env.append(spec.team)
    return digest([env, spec.depends_on, spec.code_hash, spec.code_version])


def record_unrepeatable(store: Path, spec: RunSpec) -> None:
    """Records that the env does not follow its seed. A resume never replays such an env."""
    write_file(_marker_file(store, "unrepeatable", spec), b"")


def is_unrepeatable(store: Path, spec: RunSpec) -> bool:
    """False also for an env that the precheck has not tried."""
    return _marker_file(store, "unrepeatable", spec).exists()


def record_own_world(store: Path, spec: RunSpec) -> None:
    """Records that two copies of the env in one process have left each other alone."""
    write_file(_marker_file(store, "own-world", spec), b"")


def has_own_world(store: Path, spec: RunSpec) -> bool:
    """False also for an env that has not been tried."""
    return _marker_file(store, "own-world", spec).exists()


def _marker_file(store: Path, kind: str, spec: RunSpec) -> Path:
    return store / "checked" / kind / env_digest(spec)


def unseeded_env_phrase(env_name: str) -> str:
    """The start of a sentence about an env that gives other observations or rewards for one seed and its actions."""
    return f"env {env_name} does not follow its seed"


def unseeded_warning(env_name: str) -> str:
    return (
        f"The {unseeded_env_phrase(env_name)}: the same seed and actions gave other observations or rewards. Its runs "
        "train, but cannot be repeated or verified. Call `super().reset(seed=seed)` and draw from `self.np_random`. "
        "Seed no other generator with None, which is the seed of every episode but the first."
    )


def inexact_resume_warning(step: int, reason: str) -> str:
    return f"The resume at step {step} is not exact: {reason}."


def first_inexact_resume(warnings: Iterable[str]) -> int:
    """The step of the first resume that a run's warnings call not exact, or 0 if they give none."""
    return min((int(found[1]) for text in warnings if (found := _INEXACT_RESUME.match(text))), default=0)
