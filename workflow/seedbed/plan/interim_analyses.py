"""`decide` on one env, as rounds. Each decision is an interim analysis, and its round has the next seeds."""

from pathlib import Path
from typing import Any

from seedbed.config.fingerprint import digest
from seedbed.metrics import Metric
from seedbed.plan.decisions import Round, RunAssignment, Slot
from seedbed.plan.runs import ImportedRun, Requests
from seedbed.plan.templates import RunTemplate, first_seeds
from seedbed.records import Record, as_plain, from_plain
from seedbed.results.finished import finished_run
from seedbed.results.layout import Layout
from seedbed.stats.inference.decisions import PairDecision, Verdict
from seedbed.stats.study import ImportedScore


class SequentialTest(Record, frozen=True, tag=True):
    """The Decider of an env's added seeds."""

    env: str
    store: str
    templates: list[RunTemplate]
    # All on the env. Their agents only came with so many runs.
    imported_runs: list[ImportedRun]
    imported_scores: list[ImportedScore]
    # Each is an agent and the other.
    pairs: list[tuple[str, str]]
    # How many seeds each interim analysis takes.
    seed_counts: list[int]
    # One pair's share of the chance of a false claim.
    alpha: float
    margin: float | None
    metric: Metric
    # Whether the score is of a test on another env.
    is_played_elsewhere: bool = False

    @property
    def title(self) -> str:
        return f"decide on {self.env}"

    @property
    def last_round(self) -> int:
        return len(self.seed_counts) - 1

    def settings_digest(self) -> str:
        # Of each run, only its evaluations are not in its fingerprint.
        agents = [[template.agent, _requests_in_digest(template.requests)] for template in self.templates]
        imported = [[[run.name, run.source] for run in self.imported_runs], self.imported_scores]
        # Stored decisions are named by this list, so the constant at its end must stay.
        design = [self.env, self.pairs, self.seed_counts, self.alpha, self.margin, self._metric_in_digest(), True]
        return digest(as_plain(["looks", agents, imported, design]))

    def _metric_in_digest(self) -> dict[str, Any]:
        """A floor that the config gives is named by the config's keys alone, as stored decisions have it."""
        scale = self.metric.scale
        if not self.metric.has_given_bounds:
            scale = scale.without_bounds()
        # Imported runs have a say in the source of all scores.
        if scale.floor is None or self.imported_runs or self.metric.measure.at:
            return as_plain(self.metric)
        measure = {key: value for key, value in as_plain(self.metric.measure).items() if key != "at"}
        return {"measure": measure, "scale": scale}

    def seeds(self, template: RunTemplate, analysis: int) -> list[int]:
        """All of an agent's seeds at an interim analysis."""
        return first_seeds(template.seeds, self.seed_counts[analysis])

    def _added_seeds(self, template: RunTemplate, number: int) -> list[int]:
        if number == self.last_round:
            return []
        return self.seeds(template, number + 1)[self.seed_counts[number] :]

    def slots(self, folder: Path, number: int) -> list[Slot]:
        return [
            template.slot(folder, seed) for template in self.templates for seed in self._added_seeds(template, number)
        ]

    def evidence(self, folder: Path, rounds: list[Round]) -> list[Any] | None:
        if rounds:
            return [rounds[-1].outcomes()] if rounds[-1].has_ended() else None
        found = []
        for run in (template.run(folder, seed) for template in self.templates for seed in template.seeds):
            finished = run and finished_run(run.stored, Layout(folder).run(run.name.key))
            if not run or not finished:
                return None
            found.append([run.stored.fingerprint, finished.outcome.digest])
        return found

    def decide(self, earlier: list[Round]) -> None:
        """An interim analysis needs the runs' scores, which are published only as a command goes."""
        return None

    def pairs_after(self, rounds: list[Round]) -> list[PairDecision]:
        if not rounds:
            return [PairDecision(self.env, *pair, Verdict.UNDECIDED, 0, None, None, None) for pair in self.pairs]
        return from_plain(rounds[-1].choice, list[PairDecision])

    def fill(self, folder: Path, earlier: list[Round], choice: Any) -> dict[str, RunAssignment]:
        wanted = open_agents(from_plain(choice, list[PairDecision]))
        templates = [template for template in self.templates if template.agent in wanted]
        runs = [
            template.run(folder, seed) for template in templates for seed in self._added_seeds(template, len(earlier))
        ]
        return {run.name.key: RunAssignment(run.spec) for run in runs if run}

    def is_over(self, rounds: list[Round]) -> bool:
        return not open_agents(self.pairs_after(rounds))


def open_agents(pairs: list[PairDecision]) -> set[str]:
    """The agents of the pairs that are undecided."""
    return {agent for pair in pairs if pair.verdict == Verdict.UNDECIDED for agent in (pair.agent, pair.other)}


def _requests_in_digest(requests: Requests) -> dict[str, Any]:
    """Only a request that has a `player` names it, as stored decisions have it."""
    plain = as_plain(requests)
    for request in filter(None, [plain["final"], plain["best"], *plain["tests"].values()]):
        if request["player"] is None:
            del request["player"]
    return plain
