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
from seedbed.errors import UserError
from seedbed.masking import ValueFinder

# The config and the store call runners, so these lie above this module.
if TYPE_CHECKING:
    from seedbed.config.experiment import Experiment, Pairing
    from seedbed.config.layers import Layer
    from seedbed.config.schema.agents import AgentSettings
    from seedbed.logs.points import Points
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
    # A run that resumes exactly pauses at its first chance from this step on. Any other may stop, as a `StoppedTrial`.
    cut_at: int | None = None
    restore: Restore | None = None

    def confirm_inputs(self) -> None:
        """Call it before storing a checkpoint or a result. Raises UserError unless the run has used the code and the
        files that its fingerprint stands for."""
        self.run.require_sole_writer()
        if self.guard is not None:
            self.guard.confirm()
            self.run.record_imported(self.guard.snapshot)


@dataclass(frozen=True)
class ExportedPolicy:
    """An ONNX file that has taken its policy's actions."""

    content: bytes
    # Each with its name, type and shape.
    inputs: list[str]
    outputs: list[str]
    # What else its user must know.
    notes: list[str]
    # How many actions were compared.
    checked: int


class Runner(ABC, Generic[SpecT]):
    """Trains runs of one kind. A subclass needs only `spec_class` and `train`."""

    spec_class: type[SpecT]
    # The keys of an agent that it takes. Any other is refused in the agent's entry, and ignored where it is inherited.
    keys = frozenset({"algo", "seeds", "steps", "env_kwargs", "depends_on", "code", "code_version", "resources"})
    # The keys that it adds to those of an agent. Each fills the spec's field of its name.
    own_keys: type[Section] = Section
    # Whether it can train the members of a game.
    trains_roles = False
    # The files in a run's published folder that a user's rule may ask for.
    file_names: tuple[str, ...] = ()
    # Whether a result's `digest` stands for the weights, and so tells more than the logs do.
    hashes_weights = True

    def takes(self, key: str) -> bool:
        """Says whether it uses one of an agent's keys.

        :param key: a top-level key of an agent's entry, such as "wrappers".
        :return: False for a key that is refused in the agent's entry, and ignored where it is inherited.
        """
        return key in self.keys

    def why_refused(self, key: str, algo: str) -> str:
        """Explains a key that it does not take.

        :param key: a top-level key of an agent's entry.
        :param algo: the agent's.
        :return: the message after the key's place, with the fix.
        """
        return f"means nothing for `algo: {algo}`. Remove it."

    def resolve(self, settings: AgentSettings, given: AgentSettings, layers: list[Layer], place: str) -> None:
        """Checks an agent's settings, and writes its defaults into them.

        :param settings: merged from all levels of the config. They are changed in place.
        :param given: the settings without what the Zoo and a preset have added.
        :param layers: the levels of the config that they come from.
        :param place: the agent's entry in the config, for a ConfigError.
        """
        return

    def complete_spec(self, spec: SpecT, settings: AgentSettings, place: str) -> SpecT:
        """Fills in the fields that the spec's class adds to `RunSpec`.

        :param spec: has the fields that all runners share.
        :param settings: as `resolve` has left them.
        :param place: the agent's entry in the config, for a ConfigError.
        :return: the spec with its own fields too.
        """
        return replace(spec, **self.own_keys.model_validate(settings.runner_keys).model_dump())

    def check_experiment(self, own: list[Pairing], experiment: Experiment) -> None:
        """Raises ConfigError for a mistake that shows only beside the rest of the config.

        :param own: its agents on their envs.
        :param experiment: has all agents.
        """
        return

    def with_stored_files(self, spec: SpecT, store: Path) -> SpecT:
        """Turns a spec's references to other runs into references to their files.

        :param spec: may hold a `RunReference` at any depth.
        :param store: the folder that holds those runs.
        :return: a spec without any `RunReference`.
        """
        return spec

    def modules_to_preload(self, spec: SpecT) -> list[str]:
        """Names the slow imports of its jobs, which the fork server makes once for all of them.

        :param spec: of a run that is about to train.
        :return: the modules' dotted names.
        """
        return []

    @abstractmethod
    def train(self, job: TrainingJob) -> None:
        """Trains the run, and ends it with `job.run.finish` and a result that lists the files it made.

        It logs with a `SegmentWriter` and tells its progress to a `ProgressReporter`. A runner that pauses raises
        PausedError once it has checkpointed.

        :param job: the run, whose lock the caller holds, and the limits of this process.
        """

    def gpus_of(self, spec: SpecT, resources: dict[str, Any]) -> int:
        """Says how many of a machine's GPUs a run is to see. It gets the least used ones.

        :param spec: the run's.
        :param resources: the agent's.
        :return: 0 leaves it all that its job sees.
        """
        return 1 if spec.device == "cuda" else 0

    def repeatable(self, points: Points) -> Points:
        """Selects what a second training of a run must log alike. Tags under `time/` never count.

        :param points: all that a run has logged.
        :return: those that do not depend on the clock, in an order that does not either.
        """
        return points

    def smoke_tester(self) -> SmokeTester[SpecT] | None:
        """Makes what checks its runs for the precheck and `seedbed try`. It must import no heavy library.

        :return: None if its runs are not checked.
        """
        return None

    def is_intact(self, spec: SpecT, file: Path) -> bool:
        """Checks a file that a result lists.

        :param spec: of the run that made the file.
        :param file: its path, which may not exist.
        :return: whether it is there and undamaged.
        """
        return file.is_file()

    def files_with(self, file: Path) -> list[Path]:
        """Lists the files that a run reads together.

        :param file: one that a spec names, such as a model.
        :return: that file and its companions, such as the model's normalisation.
        """
        return [file]

    def remove_secrets(self, file: Path, finder: ValueFinder) -> bool:
        """Puts an environment variable in place of each secret in a file.

        :param file: a copy in an archive, which is changed in place.
        :param finder: finds the secrets in a text.
        :return: False if the file's format is not this runner's.
        """
        return False


class PolicyRunner(Runner[SpecT]):
    """A runner whose runs save policies that can be played."""

    @abstractmethod
    def policy_file(self, which: str | int) -> str:
        """Names the file of one of a run's policies.

        :param which: "final", "best", or a step of `saved_steps`.
        :return: its path from the run's folder.
        """

    def saved_steps(self, folder: Path) -> list[int]:
        """Lists the policies that `save_every` has kept.

        :param folder: the run's, in the store or in the results.
        :return: their steps, in rising order.
        """
        return []

    def missing_steps(self, spec: SpecT, folder: Path, save_every: int | None, last_step: int) -> list[int]:
        """Lists the policies that `save_every` asks for and a run lacks.

        :param spec: the run's.
        :param folder: the run's, in the store or in the results.
        :param save_every: the steps between two policies. None asks for none.
        :param last_step: how far the run has trained.
        :return: their steps, in rising order.
        """
        return []

    def policy_digest(self, file: Path) -> str:
        """Hashes a saved policy. A runner with `hashes_weights` overrides it.

        :param file: a run's final policy.
        :return: the `digest` that the run's result has.
        """
        raise NotImplementedError

    @abstractmethod
    def evaluate(self, spec: SpecT, file: Path, request: EvaluationRequest, may_probe: bool) -> EvaluationResult:
        """Runs a final evaluation or a test, in a process that has imported none of the user's code.

        :param spec: the run's spec, with its env and its wrappers.
        :param file: a saved policy, as `policy_file` names it.
        :param request: which episodes, and what a test changes in the env.
        :param may_probe: whether the env may take steps that serve only to learn about it.
        :return: what the episodes measured.
        """

    @abstractmethod
    def record_video(self, spec: SpecT, file: Path) -> EpisodeVideo:
        """Records a typical episode of a policy, in a process that has imported none of the user's code.

        :param spec: the run's spec, with its env and its wrappers.
        :param file: a saved policy, as `policy_file` names it.
        :return: the episode's frames and its return.
        """

    @abstractmethod
    def load(self, spec: SpecT, file: Path, keep_code: Callable[..., None]) -> tuple[Any, Any]:
        """Loads a policy for `seedbed.load`.

        :param spec: the run's spec, with its env and its wrappers.
        :param file: a saved policy, as `policy_file` names it.
        :param keep_code: takes an object, and the names of its methods that will need the run's own code.
        :return: the policy, and an env for it.
        """

    def export(self, spec: SpecT, file: Path, metadata: dict[str, str]) -> ExportedPolicy:
        """Converts a policy to ONNX, from the env's observations to its actions. Raises UserError where it cannot.

        :param spec: the run's spec, with its env and its wrappers.
        :param file: a saved policy, as `policy_file` names it.
        :param metadata: names the run, in the ONNX file.
        :return: the file, once it has acted as the policy does.
        """
        raise UserError("its policy is a script's or another runner's own. Only SB3's models can be exported.")

    def starting_files(self, file: Path) -> dict[str, Any]:
        """Describes a saved policy as the start of another run. A runner that takes `init_from` overrides it.

        :param file: a saved policy, as `policy_file` names it.
        :return: the spec's `init_from`, with a hash of each file.
        """
        raise NotImplementedError

    def why_cannot_start_from(self, earlier: RunSpec, spec: SpecT) -> str | None:
        """Checks, by the specs alone, that an agent can act as the one that it starts from did.

        :param earlier: the spec of the run whose policy it starts from.
        :param spec: its own.
        :return: None if it can, and else the end of a sentence whose subject is the earlier agent.
        """
        return None
