"""An experiment as it stands now: each run's state, and the curves so far."""

from dataclasses import replace

from seedbed.plan.graph import JobGraph
from seedbed.plan.jobs import Report
from seedbed.plan.plan import Plan
from seedbed.plan.publishing import publishing_jobs
from seedbed.plan.runs import PlannedRun, RunName, TrainedRun
from seedbed.plan.statuses import StatusRow, member_rows, trial_rows, waiting_rows
from seedbed.reporting.figures.colour_places import kept_places
from seedbed.reporting.masking import masked_findings
from seedbed.stats.aggregation import aggregate
from seedbed.stats.curves.collector import CurveCollector
from seedbed.stats.findings import Findings
from seedbed.stats.grouping import grouped
from seedbed.stats.runs.metric_collector import MetricCollector
from seedbed.stats.runs.reductions import EnvReductions
from seedbed.stats.runs.run_data import RunData
from seedbed.watch.following import FollowedImport, FollowedRun


class LiveStudy:
    """Follows one plan.

    :param earlier: that of the plan before, whose runs are not read again.
    """

    def __init__(self, plan: Plan, earlier: "LiveStudy | None" = None) -> None:
        self.plan = plan
        study = plan.study
        blank = masked_findings(aggregate(replace(study, imported_scores=[]), [], [], 0), study.secrets)
        # Names, labels and colours. It has no score, so nothing drawn from it can give a verdict.
        self.blank = replace(blank, colour_places=kept_places(blank, plan.layout))
        self.rows: list[StatusRow] = []
        self._report = publishing_jobs(plan).report
        self._runs: dict[RunName, FollowedRun | FollowedImport] = {}
        if earlier and earlier.plan.study.analysis.x == study.analysis.x:
            self._runs = earlier._runs

    def refresh(self) -> None:
        """Looks at the state of each run, and finds those that decisions have added."""
        plan = self.plan
        planned: list[PlannedRun] = [*plan.trained_so_far(), *plan.imported]
        self._runs = {run.name: self._followed(run) for run in planned}
        rows = [*(run.refresh(plan) for run in self._runs.values()), *trial_rows(plan), *waiting_rows(plan)]
        self.rows = rows + [row for game in plan.games for row in member_rows(plan, game)]

    def _followed(self, run: PlannedRun) -> FollowedRun | FollowedImport:
        known = self._runs.get(run.name)
        if known and known.run == run:
            return known
        with_times = self.plan.study.analysis.x == "seconds"
        return FollowedRun(run, with_times) if isinstance(run, TrainedRun) else FollowedImport(run, with_times)

    def has_curves(self, name: RunName) -> bool:
        """Trials and games' members have none."""
        return name in self._runs

    def is_finished(self) -> bool:
        """Whether `report.html` is the whole and current one. The graph is made only if the stamp says so."""
        return self._report.is_done() and not JobGraph(self.plan).nodes[Report.rule, ""].due

    def curves_on(self, env: str) -> tuple[Findings, list[RunData]]:
        """Reads what is new in the logs of an env's runs. Gives findings with only its curves, and the runs."""
        study = self.plan.study
        followed = [run for name, run in self._runs.items() if name.env == env]
        reductions = [run.reductions() for run in followed]
        shared = EnvReductions.of(reductions, [])
        runs = [run.data(own, shared) for run, (_, own) in zip(followed, reductions, strict=True)]
        by_agent = grouped((run.agent, run) for run in runs)
        groups = [by_agent[agent] for agent in study.agents if agent in by_agent]
        # Bands need the env's bounds and floor.
        metrics = MetricCollector(study, [])
        for group in groups:
            metrics.add(group)
        envs = {env: metrics.settle_env(env)}
        curves = CurveCollector(study.analysis, envs, [])
        for group in groups:
            curves.add_live(group)
        curves.separate_axes()
        return replace(self.blank, envs=envs, curves=curves.shown, reductions=curves.reductions), runs
