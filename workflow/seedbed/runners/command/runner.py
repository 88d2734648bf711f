"""The runner of `command:`. Every job that reads a spec imports it, so methods import the rest."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seedbed.errors import UserError
from seedbed.runners.command.keys import CommandKeys
from seedbed.runners.command.spec import FILES, CommandSpec
from seedbed.runners.interface import PolicyRunner, TrainingJob

if TYPE_CHECKING:
    from seedbed.config.experiment import Experiment, Pairing
    from seedbed.config.layers import Layer
    from seedbed.config.requests import EvaluationRequest
    from seedbed.config.schema.agents import AgentSettings
    from seedbed.logs.points import Points
    from seedbed.runners.smoke_test import SmokeTester
    from seedbed.runners.video import EpisodeVideo
    from seedbed.store.result import EvaluationResult

# Why a key is refused. Any other is one of SB3's.
_REASONS = {
    "env_kwargs": "a script builds its own env. Pass it what it needs under `params`",
    "wrappers": "a script builds its own env. Wrap it there",
    "stop": "a script ends by itself. Remove it, and give it `{steps}`",
    "required_fields": "a script writes its own logs. Remove it",
    "save_every": "a script saves its own models, and all that it writes is kept. Remove it",
    "init_from": "a script loads its own models. Pass it the file under `params`, and list that in `depends_on`",
    "device": "a script chooses its own device. Pass that under `params`, and ask for a GPU under `resources`",
    "torch_threads": "a script has its own threads. Ask for cores with `resources: {threads: N}`",
}
_OF_SB3 = "it is a setting of SB3's agents. If the script has such a flag, move it under `params`"


class CommandRunner(PolicyRunner[CommandSpec]):
    spec_class = CommandSpec
    own_keys = CommandKeys
    keys = frozenset(
        {
            *("algo", "seeds", "steps", "params", "depends_on", "code_version", "resources", "writers", "checkpoint"),
            *("policy", "evaluation", "team", "code"),
        }
    )
    hashes_weights = False

    def why_refused(self, key: str, algo: str) -> str:
        return f"does not apply to a `command`: {_REASONS.get(key, _OF_SB3)}."

    def resolve(self, settings: AgentSettings, given: AgentSettings, layers: list[Layer], place: str) -> None:
        from seedbed.runners.command.settings import resolve_command

        resolve_command(settings, layers, place)

    def complete_spec(self, spec: CommandSpec, settings: AgentSettings, place: str) -> CommandSpec:
        from seedbed.runners.command.settings import with_command_fields

        return with_command_fields(spec, settings, place)

    def check_experiment(self, own: list[Pairing], experiment: Experiment) -> None:
        from seedbed.runners.command.checks import check_commands

        check_commands(own, experiment)

    def gpus_of(self, spec: CommandSpec, resources: dict[str, Any]) -> int:
        if (resources.get("pack") or 1) > 1:  # Its runs share the job's GPUs.
            return 1
        return resources["gpu"] if isinstance(resources.get("gpu"), int) else 0

    def repeatable(self, points: Points) -> Points:
        from seedbed.runners.command.timings import without_timings

        return without_timings(points)

    def modules_to_preload(self, spec: CommandSpec) -> list[str]:
        modules = ["seedbed.runners.command.training", "seedbed.importers.tabular.table_logs"]
        return [*modules, "seedbed.runners.command.playing"] if spec.policy else modules

    def smoke_tester(self) -> SmokeTester[CommandSpec]:
        from seedbed.runners.command.smoke_test import CommandTester

        return CommandTester()

    def train(self, job: TrainingJob) -> None:
        from seedbed.runners.command.training import train

        train(job)

    def is_intact(self, spec: CommandSpec, file: Path) -> bool:
        return file.exists()

    def policy_file(self, which: str | int) -> str:
        if which != "final":
            raise UserError("A script's `policy` loads only its final policy. Leave out `best` and `step`.")
        return FILES

    def evaluate(self, spec: CommandSpec, file: Path, request: EvaluationRequest, may_probe: bool) -> EvaluationResult:
        from seedbed.runners.command.playing import evaluate

        return evaluate(spec, file, request, may_probe)

    def record_video(self, spec: CommandSpec, file: Path) -> EpisodeVideo:
        from seedbed.runners.command.playing import record_video

        return record_video(spec, file)

    def load(self, spec: CommandSpec, file: Path, keep_code: Callable[..., None]) -> tuple[Any, Any]:
        from seedbed.runners.command.playing import load

        return load(spec, file, keep_code)
