"""What a runner offers for a run's smoke test, before it is trained. `seedbed.smoke_test` has the callers."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic

from seedbed.config.requests import EvaluationRequest, Player
from seedbed.config.spec import RunSpec, SpecT
from seedbed.errors import UserError
from seedbed.records import Record
from seedbed.runners.registry import AnySpec, runner_for
from seedbed.store.guard import InputGuard
from seedbed.store.run import RunOptions, StoredRun


class AgentCheck(Record, frozen=True):
    """One agent on one env. The places are those in the config, for messages."""

    env_place: str
    agent_place: str
    spec: AnySpec
    options: RunOptions
    # Those that change the env.
    tests: dict[str, EvaluationRequest]
    player: Player | None = None


@dataclass(frozen=True)
class CostEstimate:
    """What a short run has shown, and what follows for a whole one."""

    # Of the short run. 0 for an agent that does not train.
    steps: int
    # With the updates.
    step_seconds: float
    start_seconds: float
    # Of a whole run, after its start.
    run_seconds: float
    peak_bytes: int
    # What a replay buffer adds by the end of a whole run. None without one.
    buffer_bytes: float | None
    warnings: list[str]
    # The same run with `engine: fast`, if it could move there.
    fast_spec: RunSpec | None = None
    # What else the short run has shown, for the terminal.
    lines: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class SmokeTester(Generic[SpecT]):
    """This one finds no mistake and measures nothing. Equal testers get the checks of an env together."""

    def check(self, checks: list[AgentCheck], store: Path) -> None:
        """Raises UserError, with the place, at the first mistake. It runs in a process that ends afterwards.

        :param checks: all on one env.
        :param store: may keep what the runs need not find out again.
        """

    def follows_seed(self, spec: SpecT) -> bool:
        """Says whether the env repeats under one seed. Call it before the user's code is imported.

        :param spec: the run's spec, with its env and its wrappers.
        :return: False only if the env was seen to differ.
        """
        return True

    def short_spec(self, spec: SpecT, options: RunOptions, steps: int | None) -> SpecT:
        """Makes the spec of a short run, which must write to no file of a real one.

        :param spec: that of the whole run.
        :param options: those of the whole run.
        :param steps: how many it trains. None stands for a few seconds.
        :return: the spec of the run that `measure` gets.
        """
        return spec

    def measure(self, run: StoredRun, guard: InputGuard, whole_spec: SpecT, whole_options: RunOptions) -> CostEstimate:
        """In a new process, trains a run of `short_spec` up to its options' `stop_at_step`, and evaluates it.

        :param run: the short run, in a scratch store.
        :param guard: checks that it uses the code and the files that were planned.
        :param whole_spec: that of the run whose cost is asked for.
        :param whole_options: that run's options, such as how often it writes a checkpoint.
        :return: the time and the memory that the whole run would take.
        """
        raise UserError("its runner has no short runs, so there is no estimate.")


def tester_for(spec: RunSpec) -> SmokeTester[Any]:
    return runner_for(spec.algo).smoke_tester() or SmokeTester()
