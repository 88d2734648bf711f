"""What an experiment's runs were made with, for its report."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from typing import TypeVar

from seedbed.config.algorithms.ancestry import Modules, reading
from seedbed.config.engines import REVISION_NAME
from seedbed.config.spec import RunSpec
from seedbed.stats.grouping import grouped
from seedbed.stats.runs.run_data import RunData
from seedbed.status import Status

T = TypeVar("T")


@dataclass
class Provenance:
    """Each distinct value that the runs have, in the order in which it first appears."""

    # The version that made the report. Those that trained the runs are in `versions`.
    seedbed_version: str
    versions: dict[str, list[str]] = field(default_factory=dict)
    # By agent, those of the runs that another program trained, perhaps in another Python.
    script_versions: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    hardware: dict[str, list[str]] = field(default_factory=dict)
    git: dict[str, list[str]] = field(default_factory=dict)
    fast_agents: list[str] = field(default_factory=list)
    # The episodes of each kind, and whether its actions were deterministic.
    final_evaluations: list[tuple[int, bool | None]] = field(default_factory=list)
    # A sentence for each, and the agents on envs whose runs outlived it.
    accepted_edits: dict[str, list[str]] = field(default_factory=dict)
    # By env and agent, with the seed set to 0. There are several only if seeds start from unlike models.
    specs: dict[tuple[str, str], list[RunSpec]] = field(default_factory=dict)
    # The days, in UTC, on which runs logged their first and their last point.
    trained_on: set[date] = field(default_factory=set)
    imports_logged_on: set[date] = field(default_factory=set)
    # By env and agent, the other experiments that trained its runs.
    imported_from: dict[tuple[str, str], list[str]] = field(default_factory=dict)
    # By env and agent.
    modules: dict[tuple[str, str], Modules] = field(default_factory=dict)

    def add(self, run: RunData) -> None:
        """Adds what is new in a run."""
        days = self.imports_logged_on if run.status == Status.IMPORTED else self.trained_on
        days.update(datetime.fromtimestamp(time, UTC).date() for time in run.points.first_and_last_time)
        if run.modules:
            self.modules.setdefault((run.env, run.agent), run.modules)
        if run.imported_from is not None:
            _add_once(self.imported_from.setdefault((run.env, run.agent), []), run.imported_from)
        if run.spec is not None:
            _add_once(self.specs.setdefault((run.env, run.agent), []), replace(run.spec, seed=0))
        for edit in run.accepted_edits:
            _add_once(self.accepted_edits.setdefault(edit, []), f"{run.agent} on {run.env}")
        if run.origin is not None:
            versions = dict(run.origin.versions)
            if run.spec is not None and run.spec.program_words():
                own = {name: versions.pop(name) for name in run.origin.versions if name != "seedbed"}
                _add_each(self.script_versions.setdefault(run.agent, {}), own)
            _add_each(self.versions, versions)
            _add_each(self.hardware, run.origin.hardware)
            _add_each(self.git, run.origin.git)
        if (run.fingerprint or run.imported_from) and run.origin and REVISION_NAME in run.origin.versions:
            _add_once(self.fast_agents, run.agent)
        if run.final_episodes is not None:
            _add_once(self.final_evaluations, (run.final_episodes, run.final_deterministic))

    def reading_code_of(self, spec: RunSpec) -> AbstractContextManager[None]:
        """Within the block, one of `specs` gives the defaults that its runs had, whatever the project's code is now."""
        owners = (pair for pair in self.modules if any(each is spec for each in self.specs[pair]))
        return reading(next((self.modules[pair] for pair in owners), {}))

    def imports_by_experiment(self) -> dict[str, list[tuple[str, str]]]:
        """The envs and agents whose runs each other experiment trained."""
        return grouped((name, pair) for pair, names in self.imported_from.items() for name in names)

    def agents_by_packages(self) -> dict[str, list[str]]:
        """`script_versions` as texts, each with the agents that have it."""
        return grouped(
            (", ".join(f"{name} {' or '.join(found)}" for name, found in versions.items()), agent)
            for agent, versions in self.script_versions.items()
            if versions
        )


def _add_each(known: dict[str, list[str]], found: dict[str, str]) -> None:
    for name, value in found.items():
        _add_once(known.setdefault(name, []), value)


def _add_once(values: list[T], value: T) -> None:
    if value not in values:
        values.append(value)
