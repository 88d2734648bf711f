"""What the precheck tries, and the results that the store keeps of it."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import field

from seedbed.config.fingerprint import digest
from seedbed.config.spec import RunSpec
from seedbed.records import Record, as_plain, read_record_if_intact
from seedbed.runners.smoke_test import AgentCheck
from seedbed.selfplay.game import Game
from seedbed.store.repeatability import unseeded_warning
from seedbed.usercode.sources import SourceFile

if TYPE_CHECKING:  # The process of the checks would spend most of its time on importing the config's models.
    from seedbed.plan.plan import Plan
    from seedbed.plan.runs import TrainedRun

# Raise this when the checks grow, so that what passed the earlier ones is tried again.
_CHECKS_VERSION = 4
# Part of the name of the folder in which reports find a run's check results, so it cannot change.
_FOLDER_SALT = 2

Check = AgentCheck | Game


class CheckResult(Record, frozen=True):
    """What a check that passed has found."""

    # Whether two new copies of the env gave the same under one seed.
    repeats: bool = True
    # The user's modules outside the working directory that the checks have imported, for the snapshot.
    outside_modules: list[SourceFile] = field(default_factory=list)


def checks_of(plan: Plan) -> list[Check]:
    """Only what is still to train, so that finished results can be drawn on a machine that lacks their envs."""
    checks: list[Check] = []
    seen = set()
    for run in plan.runs_to_try():
        pairing = run.name.env, run.name.agent
        # Each seed may start from a file of its own.
        if (pairing not in seen or run.spec.init_from is not None) and plan.needs_training(run):
            seen.add(pairing)
            checks.append(check_of(run))
    one_seed_each = {each.game.name: each.game for each in plan.games if not each.is_published(plan.layout)}
    return [*checks, *one_seed_each.values()]


def check_of(run: TrainedRun) -> AgentCheck:
    return AgentCheck(
        env_place=f"envs.{run.name.env}",
        agent_place=f"{run.place}: on {run.name.env}",
        spec=replace(run.spec, steps=None),
        options=run.options,
        tests={name: test for name, test in run.requests.tests.items() if test.env_keys()},
        player=run.requests.final.player,
    )


def check_result_file(store: Path, check: Check) -> Path:
    """It exists once the check has passed."""
    if isinstance(check, Game):
        writers = [role.options.writers for role in check.roles]
        return store / "checked" / f"{digest([_CHECKS_VERSION, check.settings_digest(), writers])}.json"
    # The names fill the callbacks' placeholders.
    rest = [_CHECKS_VERSION, check.options.env, check.options.agent, check.options.writers, as_plain(check.tests)]
    if check.player:
        rest.append(as_plain(check.options.evaluations[0]))  # It has the hash of the loader's code.
    return _results_folder(store, check.spec) / f"{digest(rest)}.json"


def imported_in_precheck(plan: Plan) -> set[SourceFile]:
    """Modules of the runs to train that neither their source nor a search of the project leads to."""
    if not plan.code.present.files:
        return set()
    files = [check_result_file(plan.experiment.store, check) for check in checks_of(plan)]
    results = [
        read_record_if_intact(each, CheckResult) for file in files for each in file.parent.glob(f"{file.stem}*.json")
    ]
    return {file for result in results if result is not None for file in result.outside_modules}


def report_warnings(store: Path, spec: RunSpec, env_name: str) -> list[str]:
    """What the precheck found about a run."""
    results = [read_record_if_intact(file, CheckResult) for file in _results_folder(store, spec).glob("*.json")]
    if any(result is not None and not result.repeats for result in results):
        return [unseeded_warning(env_name)]
    return []


def _results_folder(store: Path, spec: RunSpec) -> Path:
    """One for all seeds and budgets."""
    return store / "checked" / digest([_FOLDER_SALT, replace(spec, seed=0, steps=None).to_dict()])
