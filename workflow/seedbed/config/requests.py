"""An evaluation that a trained run gets when it has ended."""

from dataclasses import dataclass, replace
from typing import Any

from seedbed.config.spec import Call, RunSpec, SpecT
from seedbed.metrics import Measure


@dataclass(frozen=True)
class EvaluationRequest:
    """One evaluation of a trained run: the final one, or a test. Its fields name the file that stores its result."""

    # Replace these arguments of the env. With `id` or `entry_point`, they are all of its arguments.
    kwargs: dict[str, Any]
    episodes: int
    # "final" or "best".
    model: str
    deterministic: bool
    # Of the user's modules that only this evaluation reaches.
    code_hash: str | None = None
    # A field that is None stays out of the file's name, so new ones must have that default.
    id: str | None = None
    entry_point: str | None = None
    wrappers: list[Call] | None = None

    @property
    def is_other_task(self) -> bool:
        """Whether more than the env's arguments differs from training."""
        return bool(self.id or self.entry_point or self.wrappers)

    def env_keys(self) -> list[str]:
        """The keys by which its env differs from that of training."""
        return [key for key in ("id", "entry_point", "kwargs", "wrappers") if getattr(self, key)]

    def applied_to(self, spec: SpecT) -> SpecT:
        """A run's spec with the env that this evaluation plays on."""
        if self.id or self.entry_point:
            spec = replace(spec, env_id=self.id, entry_point=self.entry_point, env_kwargs={})
        wrappers = [*spec.env_wrappers, *(self.wrappers or [])]
        return replace(spec, env_kwargs=spec.env_kwargs | self.kwargs, env_wrappers=wrappers)

    def import_paths(self) -> list[str]:
        return self.applied_to(RunSpec("")).import_paths()


@dataclass(frozen=True)
class ScoreSource:
    """How a trained run's score is taken, and the evaluation that it reads if it reads one."""

    measure: Measure
    request: EvaluationRequest
