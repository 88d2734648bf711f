"""The aggregate step: from single runs to tables, and to the findings that figures are drawn from."""

import pickle
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from seedbed.analysis import aggregation
from seedbed.analysis.findings import Findings
from seedbed.analysis.run_data import RunData
from seedbed.console import aside
from seedbed.errors import UserError
from seedbed.files import replacing
from seedbed.plan.decisions import is_settled, known_rounds, published_runs
from seedbed.plan.jobs import Aggregate, RunJobs
from seedbed.records import write_record
from seedbed.reporting.tables import write_tables
from seedbed.reporting.tensorboard import write_bands
from seedbed.results.last_copies import remove_unplanned_runs
from seedbed.results.layout import RESULTS_FORMAT, Layout
from seedbed.results.record import ExperimentRecord
from seedbed.steps.conclusion import conclusion_of
from seedbed.steps.looks import decisions_so_far, keep_looks
from seedbed.steps.run_data import load_game, load_run

_MOST_WARNINGS_PRINTED = 20


def aggregate(job: Aggregate) -> Findings:
    """Writes `tables/` and `tensorboard/`, and removes the runs that have left the experiment."""
    layout = job.layout
    with job.stamping() as files:
        rounds_of = [(looks, known_rounds(looks, layout.folder)) for looks in job.looks]
        runs = list(job.runs)
        for looks, rounds in rounds_of:
            if not job.partial and not is_settled(looks, rounds):
                raise UserError(f"{looks.title}: is not as this command left it. Run the command again.")
            keep_looks(looks, layout, rounds)
            runs += [RunJobs.of(job.folder, job.store, run) for run in published_runs(rounds)]
        kept = remove_unplanned_runs(layout, Path(job.store), {run.merge.key for run in runs})
        study = replace(job.study, warnings=[*job.study.warnings, *kept])
        games = [seed for game in job.games if (seed := load_game(game, layout))]
        findings = aggregation.aggregate(study, _groups(job, runs), games, len(job.games), decisions_so_far(rounds_of))
        layout.report.unlink(missing_ok=True)  # It must not outlive its tables, should a later step fail.
        write_tables(layout.tables, findings)
        write_bands(layout.tensorboard, findings)
        write_record(layout.experiment_record, ExperimentRecord(study.name, bool(findings.partial)), RESULTS_FORMAT)
        with replacing(layout.findings(job.partial)) as file:
            pickle.dump(findings, file)
        write_record(layout.conclusion, conclusion_of(findings))
        files += [layout.experiment_record, layout.findings(job.partial), layout.conclusion]
        files += [*layout.tables.glob("*.*"), *layout.tables.glob("metrics/*/*"), *layout.tensorboard.glob("*/*/*/*")]
    _print_warnings([text for text in findings.warnings if text not in job.study.warnings])
    return findings


def load_findings(layout: Layout, partial: bool = False) -> Findings:
    """What the aggregate step found."""
    return pickle.loads(layout.findings(partial).read_bytes())


def _groups(job: Aggregate, runs: list[RunJobs]) -> Iterator[list[RunData]]:
    """One agent's runs on one env at a time, so that memory does not grow with the experiment."""
    groups: dict[tuple[str, str], list[RunJobs]] = {}
    for run in runs:
        groups.setdefault((run.merge.name.env, run.merge.name.agent), []).append(run)
    for env in job.study.envs:
        for agent in job.study.agents:
            if (env, agent) in groups:
                yield [load_run(run, job.layout, job.partial) for run in groups[env, agent]]


def _print_warnings(warnings: list[str]) -> None:
    for text in warnings[:_MOST_WARNINGS_PRINTED]:
        aside(f"Warning: {text}", sys.stderr)
    if len(warnings) > _MOST_WARNINGS_PRINTED:
        aside(f"The report lists {len(warnings) - _MOST_WARNINGS_PRINTED} more warnings.", sys.stderr)
