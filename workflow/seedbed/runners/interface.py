"""What a runner does for the rest of Seedbed. What it can do and what the report says of it are on its spec.

Planning imports every runner's module. So that module imports torch and its like only inside the methods for jobs.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic

from seedbed.config.requests import EvaluationRequest
from seedbed.config.schema.common import Section
from seedbed.config.spec import RunSpec, SpecT
from seedbed.masking import ValueFinder

# The config and the store call runners, so these lie above this module.
if TYPE_CHECKING:
    from seedbed.config.layers import Layer
    from seedbed.config.schema.agents import AgentSettings
    from seedbed.runners.smoke_test import SmokeTester
    from seedbed.runners.video import EpisodeVideo
    from seedbed.store.guard import InputGuard
    from seedbed.store.result import EvaluationResult
    from seedbed.store.run import StoredRun

# Reads a checkpoint of any release, in place of the runner's own function. The entry points take it from `migrations`.
Restore = Callable[..., Any]


@dataclass(frozen=True)
class TrainingJob:
    """One process's turn at training a run. It holds the run's lock."""

    run: StoredRun
    # The Unix time at which the job is killed.
    deadline: float | None = None
    guard: InputGuard | None = None
    # The run pauses at its first chance from this step on.
    cut_at: int | None = None
    restore: Restore | None = None

    def confirm_inputs(self) -> None:
        """Call it before storing a checkpoint or a result. Raises UserError unless the run has used the code and the
        files that its fingerprint stands for."""
        self.run.require_sole_writer()
        if self.guard is not None:
            self.guard.confirm()
            self.run.record_imported(self.guard.snapshot)


class Runner(ABC, Generic[SpecT]):
    """Trains runs of one kind. A subclass needs only `spec_class` and `train`."""

    spec_class: type[SpecT]
    # The keys of an agent that it takes. Any other is refused in the agent's entry, and ignored where it is inherited.
    keys = frozenset({"algo", "seeds", "steps", "env_kwargs", "depends_on", "code_version", "resources"})
    # The keys that it adds to those of an agent. Each fills the spec's field of its name.
    own_keys: type[Section] = Section
    # Whether it can train the members of a game.
    trains_roles = False
    # The files in a run's published folder that a user's rule may ask for.
    file_names: tuple[str, ...] = ()

    def takes(self, key: str) -> bool:
        """Whether an agent's key means anything to it."""
        return key in self.keys

    def resolve(self, settings: AgentSettings, given: AgentSettings, layers: list[Layer], place: str) -> None:
        """Checks an agent's settings, and writes its defaults into them.

        :param given: the settings without what the Zoo and a preset have added
        :param layers: the levels of the config that they come from
        :param place: the agent's entry in the config, for a ConfigError
        """
        return

    def complete_spec(self, spec: SpecT, settings: AgentSettings, place: str) -> SpecT:
        """Fills in the fields that the spec's class adds to `RunSpec`."""
        return replace(spec, **self.own_keys.model_validate(settings.runner_keys).model_dump())

    def with_stored_files(self, spec: SpecT, store: Path) -> SpecT:
        """The spec with a file in this store for each `RunReference` in it."""
        return spec

    def modules_to_preload(self, spec: SpecT) -> list[str]:
        """The slow imports of its jobs, which a process makes once for all its forks."""
        return []

    @abstractmethod
    def train(self, job: TrainingJob) -> None:
        """Trains the run, and ends it with `job.run.finish` and a result that lists the files it made.

        It logs with a `SegmentWriter` and tells its progress to a `ProgressReporter`. A runner that pauses raises
        PausedError once it has checkpointed.
        """

    def smoke_tester(self) -> SmokeTester[SpecT] | None:
        """What tries its runs for the precheck and `seedbed try`. Making it must import no heavy library."""
        return None

    def is_intact(self, spec: SpecT, file: Path) -> bool:
        """Whether one of the files that a result lists is there and undamaged."""
        return file.is_file()

    def files_with(self, file: Path) -> list[Path]:
        """A file that a spec names, and those beside it that a run reads with it."""
        return [file]

    def remove_secrets(self, file: Path, finder: ValueFinder) -> bool:
        """Puts a variable in place of each secret in an archive's file. False for a format that is not its own."""
        return False


class PolicyRunner(Runner[SpecT]):
    """A runner whose runs save policies that can be played."""

    @abstractmethod
    def policy_file(self, which: str | int) -> str:
        """The path from a run's folder to its "final" or "best" policy, or to that of a step."""

    def saved_steps(self, folder: Path) -> list[int]:
        """The steps at which `save_every` has kept a policy."""
        return []

    def missing_steps(self, spec: SpecT, folder: Path, save_every: int | None, last_step: int) -> list[int]:
        """The steps up to `last_step` at which `save_every` asks for a policy, and the run has none."""
        return []

    @abstractmethod
    def policy_digest(self, file: Path) -> str:
        """The digest of the result whose final policy this is."""

    @abstractmethod
    def evaluate(self, spec: SpecT, file: Path, request: EvaluationRequest, may_probe: bool) -> EvaluationResult:
        """Plays a final evaluation or a test, in a process that has imported none of the user's code.

        :param may_probe: whether the env may take steps that serve only to learn about it
        """

    @abstractmethod
    def record_video(self, spec: SpecT, file: Path) -> EpisodeVideo:
        """Films a typical episode of a policy, in a process that has imported none of the user's code."""

    @abstractmethod
    def load(self, spec: SpecT, file: Path, keep_code: Callable[..., None]) -> tuple[Any, Any]:
        """The policy and an env for it, for `seedbed.load`.

        :param keep_code: takes an object, and the names of its methods that will need the run's own code
        """

    def starting_files(self, file: Path) -> dict[str, Any]:
        """The `init_from` of a spec that starts from a saved policy. A runner that takes that key overrides it."""
        raise NotImplementedError

    def why_cannot_start_from(self, earlier: RunSpec, spec: SpecT) -> str | None:
        """Ends a sentence about an earlier stage, if the specs show that this agent cannot act as that one did."""
        return None
