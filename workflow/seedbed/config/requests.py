"""An evaluation that a trained run gets when it has ended."""

from dataclasses import dataclass, replace
from typing import Any

from seedbed.config.spec import Call, RunSpec, SpecT
from seedbed.metrics import Measure


@dataclass(frozen=True)
class Player:
    """How to play a run whose spec says nothing of that, so that a change here trains nothing again."""

    # The import path of the user's `load_policy(folder, env)`.
    loader: str
    # The fields of `RunSpec` that describe the env and its evaluation.
    fields: dict[str, Any]

    def applied_to(self, spec: SpecT) -> SpecT:
        """A spec that has the capability `plays`. It is never trained or stored."""
        changes: dict[str, Any] = {**self.fields, "policy": self.loader}
        return replace(spec, **changes)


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
    # For a team, the other PettingZoo env.
    entry_point: str | None = None
    wrappers: list[Call] | None = None
    # For a run that saves no policy of Seedbed's: the loader of what it has trained.
    player: Player | None = None

    def is_played(self, spec: RunSpec) -> bool:
        """Whether a run of this spec has a policy for it."""
        return spec.capabilities.plays or self.player is not None

    @property
    def is_other_task(self) -> bool:
        """Whether more than the env's arguments differs from training."""
        return bool(self.id or self.entry_point or self.wrappers)

    def env_keys(self) -> list[str]:
        """The keys by which its env differs from that of training."""
        return [key for key in ("id", "entry_point", "kwargs", "wrappers") if getattr(self, key)]

    @property
    def has_own_code(self) -> bool:
        """Whether it may reach code of the user's that training does not."""
        return bool(self.player or self.env_keys())

    def applied_to(self, spec: SpecT) -> SpecT:
        """A run's spec with the env that this evaluation plays on."""
        if self.player:
            spec = self.player.applied_to(spec)
        if self.entry_point and spec.team:
            spec = replace(spec, team=self.entry_point, env_kwargs={})
        elif self.id or self.entry_point:
            spec = replace(spec, env_id=self.id, entry_point=self.entry_point, env_kwargs={})
        wrappers = [*spec.env_wrappers, *(self.wrappers or [])]
        return replace(spec, env_kwargs=spec.env_kwargs | self.kwargs, env_wrappers=wrappers)

    def import_paths(self) -> list[str]:
        if self.player is None:
            return self.applied_to(RunSpec("")).import_paths()
        env = replace(self, player=None).applied_to(RunSpec("", **self.player.fields))
        return [*env.import_paths(), self.player.loader]


@dataclass(frozen=True)
class ScoreSource:
    """How a trained run's score is taken, and the evaluation that it reads if it reads one."""

    measure: Measure
    request: EvaluationRequest
