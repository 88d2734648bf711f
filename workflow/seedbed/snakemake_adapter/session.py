"""What a real command shows from its first job to its last line."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial

from seedbed.console import PROGRESS_VARIABLE, info, notice
from seedbed.errors import truncated_list
from seedbed.plan.graph import JobGraph
from seedbed.plan.jobs import Aggregate
from seedbed.records import read_record_if_intact
from seedbed.results.conclusion import Conclusion
from seedbed.snakemake_adapter.adapter import CommandOutcome, Snakemake
from seedbed.snakemake_adapter.partial import report_without_paper, write_partial_report
from seedbed.snakemake_adapter.resources import work_of
from seedbed.terminal.ending import conclusion_text
from seedbed.terminal.progress import CommandProgress
from seedbed.terminal.tasks import Tasks


class Session:
    """Shows a command's progress, unless a flag asks for Snakemake's own output.

    :param warned: the warnings that were printed while planning.
    """

    def __init__(self, snakemake: Snakemake, warned: list[str]) -> None:
        self._snakemake = snakemake
        self._warned = warned
        self._progress: CommandProgress | None = None
        self._graph: JobGraph | None = None

    @contextmanager
    def running(self) -> Iterator[None]:
        """Wraps all of a real command."""
        snakemake = self._snakemake
        handler = snakemake.log_handler()
        # A Snakefile may hold several experiments, and the terminal has room for one view.
        if handler is None or handler.progress or snakemake.output_is_chosen:
            yield
            return
        self._progress = handler.progress = progress = CommandProgress(lambda: snakemake.is_interrupted)
        snakemake.before_jobs(lambda: progress.open(snakemake.outputs_to_make()))
        os.environ[PROGRESS_VARIABLE] = "1"
        try:
            yield
        finally:
            os.environ.pop(PROGRESS_VARIABLE, None)
            progress.close()

    def follow(self, graph: JobGraph) -> None:
        """Tells the plugins which jobs are this experiment's."""
        self._graph = graph
        self._snakemake.describe_cluster_jobs(cache(partial(work_of, graph)))
        if self._progress:
            self._progress.tasks = Tasks(graph)

    def finish(self, outcome: CommandOutcome) -> None:
        """Writes a partial report if one is called for, completes tracked runs, and says how the command ended."""
        assert self._graph is not None
        layout = self._graph.plan.layout
        if handler := self._snakemake.log_handler():
            handler.catch_up()
        if self._progress:
            if not self._progress.was_opened:
                notice("Nothing to be done.")
            self._progress.close()
        if outcome.interrupted and not outcome.succeeded:
            notice("Stopped. The same command carries on.")
            return
        is_partial = write_partial_report(self._graph, outcome)
        lacks_paper = report_without_paper(self._graph, outcome)
        if self._graph.plan.writers:
            from seedbed.trackers.sending import complete_tracked_runs  # Its imports take a while.

            complete_tracked_runs(self._graph.plan)
        if is_partial or outcome.has(self._graph.nodes[Aggregate.rule, ""].job.output):
            self._say_conclusion(self._graph)
        if not outcome.succeeded:
            notice(self._failures(self._graph, outcome))
        if is_partial:
            info(f"The report is partial. Open {layout.report}")
        elif lacks_paper:
            info(f"All else is written. Open {layout.report}")
        elif outcome.has(layout.report) and layout.report.exists():
            info(f"Done. Open {layout.report}" if outcome.succeeded else f"The report is whole. Open {layout.report}")
        elif outcome.succeeded:
            info("Done.")

    def _say_conclusion(self, graph: JobGraph) -> None:
        conclusion = read_record_if_intact(graph.plan.layout.conclusion, Conclusion)
        causes = self._progress.causes if self._progress else set()
        # Otherwise the aggregate job has printed its warnings itself.
        if conclusion and PROGRESS_VARIABLE in os.environ:
            info(conclusion_text(conclusion, [*self._warned, *causes]) + "\n")

    def _failures(self, graph: JobGraph, outcome: CommandOutcome) -> str:
        tasks = Tasks(graph)
        labels = sorted(task.label for output in outcome.failed if (task := tasks.of(output)))
        if not labels:
            return "Error: at least one job did not complete successfully, as said above."
        return f"Error: {truncated_list(labels)} did not finish, as said above. `seedbed status` shows each run."
