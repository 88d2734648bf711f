"""The live page, and the data that `assets/live.js` asks for."""

import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from seedbed.config.fingerprint import digest
from seedbed.config.secrets import Masker
from seedbed.console import warn
from seedbed.errors import UserError, truncated_list
from seedbed.hashing import FileStatus
from seedbed.plan.plan import Plan
from seedbed.records import Record, as_plain
from seedbed.reporting.html.charts import Chart, Thinning, charts
from seedbed.reporting.html.page import TEMPLATES, PageEnv, PageIndex, asset, script_with
from seedbed.reporting.html.runs import Run, run_curves, run_title
from seedbed.results.lock import current_holder
from seedbed.stats.findings import Findings
from seedbed.stats.grouping import grouped
from seedbed.stats.runs.run_data import RunData
from seedbed.status import Status
from seedbed.store.status import format_duration, short_number
from seedbed.watch.study import LiveStudy

PLOTLY_URL = "plotly.js"
# Only planning finds out whether an import's files have grown.
_SECONDS_BETWEEN_PLANS = 60
_POINTS_OF_SINGLE_RUNS = 60_000
_LISTED_FIRST = (Status.STALLED, Status.RUNNING, Status.FAILED, Status.PAUSED)


class PageState(Record, frozen=True):
    # The page must load again when this changes.
    version: str
    # HTML, by the id of its element.
    parts: dict[str, str]


class LivePage:
    """Gives the page's content for one request at a time.

    :param load_plan: reads the config and plans it.
    :param config_files: their change makes it plan again.
    """

    def __init__(self, load_plan: Callable[[], Plan], config_files: list[Path]) -> None:
        self._load_plan = load_plan
        self._config_files = config_files
        self._follow(LiveStudy(load_plan()))
        self._planned_for: object = None
        self._planned_at = 0.0
        self._config_notice = ""

    def _follow(self, study: LiveStudy) -> None:
        self.study = study
        self._curves: dict[str, tuple[Findings, list[RunData]]] = {}
        blank = study.blank
        names = enumerate(study.plan.study.envs)
        envs = [PageEnv(env, blank.label(env), f"charts-{number}", f"runs-{number}") for number, env in names]
        self._index = as_plain(PageIndex.of(blank, envs, PLOTLY_URL, None))
        self._version = digest([blank.name, self._index])

    def _plan_again_if_due(self) -> None:
        """An edited config is followed only once the command that runs the earlier one has ended."""
        plan = self.study.plan
        holder = current_holder(plan.layout)
        # A whole command may have come and gone since the last request.
        now = (*map(FileStatus.of, [*self._config_files, plan.layout.lock_holder]), holder)
        is_old = plan.imported and time.monotonic() > self._planned_at + _SECONDS_BETWEEN_PLANS
        if now == self._planned_for and not is_old:
            return
        self._planned_for, self._planned_at, self._config_notice = now, time.monotonic(), ""
        try:
            present = self._load_plan()
        except UserError as error:
            warn(str(error))  # It may quote a secret, which only a valid config would make known.
            self._config_notice = (
                "The config now has an error, which the terminal shows. This page is of the one before."
            )
            return
        if holder and holder.plan == plan.digest() != present.digest():
            self._config_notice = "The config or the code has been edited. This page is of the command that still runs."
            return
        if (holder := current_holder(present.layout)) and holder.plan != present.digest():
            self._config_notice = "A command with another config is running. To watch its runs, give that config."
        self._follow(LiveStudy(present, self.study))

    def is_finished(self) -> bool:
        """Refreshes the runs' states, unless the finished report takes the page's place."""
        self._plan_again_if_due()
        if self.study.is_finished():
            return True
        self.study.refresh()
        self._curves = {}
        return False

    def html(self) -> str:
        if self.is_finished():
            return self.study.plan.layout.report.read_text("utf-8")
        return TEMPLATES.get_template("live.html.jinja").render(
            name=self.study.blank.name,
            index=self._index,
            version=self._version,
            style=asset("report.css"),
            script=script_with("live.js"),
        )

    def state(self) -> PageState:
        if self.is_finished():
            return PageState("finished", {})
        study, layout = self.study, self.study.plan.layout
        counts = Counter(row.status.state for row in study.rows)
        is_running = current_holder(layout) is not None or Status.RUNNING in counts
        parts = TEMPLATES.get_template("live_parts.html.jinja").make_module(
            {
                "counts": counts,
                "is_running": is_running,
                "has_report": not is_running and layout.report.exists(),
                "config_notice": self._config_notice,
                "notices": study.blank.warnings,
                "failures": self._failures(),
                "rows": sorted(study.rows, key=lambda row: row.status.state not in _LISTED_FIRST),
                "label": study.blank.label,
                "has_curves": study.has_curves,
                "duration": format_duration,
                "number": short_number,
            }
        )
        names = ("summary", "failures", "rows", "notices")
        return PageState(self._version, {f"live-{name}": str(getattr(parts, f"{name}_part")()) for name in names})

    def _failures(self) -> list[tuple[str, str, str]]:
        """Each cause once: the runs that have it, the cause, and the stack of the first."""
        mask = Masker(self.study.plan.study.secrets).message
        failed = grouped((row.status.error, row) for row in self.study.rows if row.status.error)
        return [
            (truncated_list(row.name.key for row in rows), mask(cause), mask(rows[0].status.stack or ""))
            for cause, rows in failed.items()
        ]

    def _curves_on(self, number: int) -> tuple[Findings, list[RunData]]:
        env = list(self.study.plan.study.envs)[number]
        if env not in self._curves:
            self._curves[env] = self.study.curves_on(env)
        return self._curves[env]

    def charts(self, number: int) -> list[Chart]:
        """Of the env with this number."""
        return charts(self._curves_on(number)[0], is_live=True)

    def runs(self, number: int) -> list[Run]:
        """The single runs of the env with this number."""
        findings, runs = self._curves_on(number)
        tags = sum(map(len, findings.curves.values()))
        thinning = Thinning.sharing(_POINTS_OF_SINGLE_RUNS, tags * len(runs))
        found = []
        for run in runs:
            title = run_title(findings, run.env, run.agent, run.seed)
            outcome = f"Status: {run.status}." + (f" Steps: {run.steps:,}." if run.steps else "")
            curves = list(run_curves(findings, run, thinning))
            found.append(Run(run.agent, str(run.seed), run.status, title, outcome, curves, record="", files=[]))
        return found
