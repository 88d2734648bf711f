"""Tries each env and agent in another process, since the process that parses the Snakefile imports no torch."""

import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from seedbed.bundle import script_command
from seedbed.config.spec import Call, RunSpec
from seedbed.errors import UserError
from seedbed.files import write_file
from seedbed.plan.plan import Plan
from seedbed.records import Record, write_record
from seedbed.selfplay.game import Game
from seedbed.store.fingerprint import digest


class AgentCheck(Record, frozen=True, tag=True):
    """One agent on one env. The places are those in the config, for messages."""

    env_place: str
    agent_place: str
    spec: RunSpec
    writers: list[Call]
    # The env's arguments in each test.
    tests: dict[str, dict[str, Any]]

    def digest(self) -> str:
        return digest({"spec": self.spec.to_dict(), "writers": self.writers, "tests": self.tests})


class GameCheck(Record, frozen=True, tag=True):
    game: Game

    def digest(self) -> str:
        return digest([self.game.settings_digest(), [role.options.writers for role in self.game.roles]])


class Checks(Record, frozen=True):
    checks: list[AgentCheck | GameCheck]
    # Gets the message of the first check that fails.
    failure_file: str


def precheck(plan: Plan) -> None:
    """Raises at the first mistake. What has passed is noted in the store, and is not tried again."""
    passed = plan.experiment.store / "checked"
    checks = {check.digest(): check for check in _checks(plan)}
    checks = {key: check for key, check in checks.items() if not (passed / key).exists()}
    if not checks:
        return
    with tempfile.TemporaryDirectory() as folder:
        request, failure = Path(folder, "checks.json"), Path(folder, "failure.txt")
        write_record(request, Checks(list(checks.values()), str(failure)))
        command = [*script_command("precheck"), str(request)]
        ran = subprocess.run(command, capture_output=True, text=True, errors="replace", stdin=subprocess.DEVNULL)
        if failure.exists():
            raise UserError(f"{plan.experiment.source}: {failure.read_text(encoding='utf-8')}")
    if ran.returncode:
        raise UserError(
            f"{plan.experiment.source}: building the envs and agents ended with code {ran.returncode}.\n"
            f"{ran.stderr[-2000:]}"
        )
    for key in checks:
        write_file(passed / key, b"")


def _checks(plan: Plan) -> list[AgentCheck | GameCheck]:
    """Only what is still to train, so that finished results can be drawn on a machine that lacks their envs."""
    checks: list[AgentCheck | GameCheck] = []
    seen = set()
    for run in plan.trained:
        pairing = run.name.env, run.name.agent
        # Each seed may start from a file of its own.
        if (pairing in seen and run.spec.init_from is None) or not plan.needs_training(run):
            continue
        seen.add(pairing)
        check = AgentCheck(
            env_place=f"envs.{run.name.env}",
            agent_place=f"{run.place}: on {run.name.env}",
            spec=replace(run.spec, seed=0, steps=None),
            writers=run.options.writers,
            tests={name: test.kwargs for name, test in run.requests.tests.items()},
        )
        checks.append(check)
    one_seed_each = {each.game.name: each.game for each in plan.games if not each.is_published(plan.layout)}
    return checks + [GameCheck(game) for game in one_seed_each.values()]
