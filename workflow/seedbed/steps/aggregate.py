"""The aggregate step: from single runs to tables, and to the findings that figures are drawn from."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from seedbed.console import notice, warn
from seedbed.errors import UserError, truncated_list
from seedbed.plan.decisions import is_settled, known_rounds, published_runs
from seedbed.plan.jobs import Aggregate, Report, RunJobs
from seedbed.plan.runs import ImportedSource, RunName
from seedbed.plan.templates import known_runs
from seedbed.records import write_record
from seedbed.reporting.figures.colour_places import with_colour_places
from seedbed.reporting.masking import masked_findings
from seedbed.reporting.tables import write_tables
from seedbed.reporting.tensorboard import write_bands
from seedbed.results.findings import save_findings
from seedbed.results.last_copies import remove_unplanned_runs
from seedbed.results.layout import RESULTS_FORMAT
from seedbed.results.manifests import remove_written
from seedbed.results.record import ExperimentRecord, ImportedRecord, read_run_record
from seedbed.stats import aggregation
from seedbed.stats.findings import Findings
from seedbed.stats.runs.run_data import RunData
from seedbed.stats.runs.series import Scalars
from seedbed.status import Status
from seedbed.steps.conclusion import conclusion_of
from seedbed.steps.interim_analyses import decisions_so_far, record_analyses
from seedbed.steps.run_data import env_reductions, load_games, load_run
from seedbed.steps.unlike_code import warn_of_unlike_code
from seedbed.tuning.steps.export import with_searches, write_searches

_MOST_WARNINGS_PRINTED = 20


def aggregate(job: Aggregate) -> Findings:
    """Writes `tables/` and `tensorboard/`, and removes the runs that have left the experiment."""
    layout = job.layout
    with job.publishing() as staged:
        _require_imported_points(job)
        for search in job.searches:
            staged.follow(search.last_decision_file())
        rounds_of = [(test, known_rounds(test, layout.folder)) for test in job.sequential_tests]
        runs = list(job.runs)
        deferred = {run.name: run for run in known_runs(job.deferred, layout.folder)}
        runs += [RunJobs.of(job.folder, job.store, run) for run in deferred.values()]
        unknown = [
            template.name(seed)
            for template in job.deferred
            for seed in template.seeds
            if template.name(seed) not in deferred
        ]
        if unknown and not job.partial:
            raise UserError(f"{unknown[0].key}: is not as this command left it. Run the command again.")
        for test, rounds in rounds_of:
            if not job.partial and not is_settled(test, rounds):
                raise UserError(f"{test.title}: is not as this command left it. Run the command again.")
            record_analyses(test, layout, rounds)
            runs += [RunJobs.of(job.folder, job.store, run) for run in published_runs(rounds)]
        kept = remove_unplanned_runs(layout, Path(job.store), {run.merge.key for run in runs})
        study = replace(job.study, warnings=[*job.study.warnings, *kept])
        games = load_games(job.games, layout)
        findings = aggregation.aggregate(
            study, _groups(job, runs, unknown), games, len(job.games), decisions_so_far(rounds_of)
        )
        findings = masked_findings(with_searches(findings, job), [*study.secrets, *_imported_secrets(job)])
        out = staged.layout
        findings = with_colour_places(findings, layout, out)
        write_tables(out.tables, findings)
        write_searches(job, findings, out)
        write_bands(out.tensorboard, findings)
        write_record(out.experiment_record, ExperimentRecord(study.name, bool(findings.partial)), RESULTS_FORMAT)
        save_findings(out, findings, job.partial)
        write_record(out.conclusion, conclusion_of(findings))
        # The report must not outlive its tables, should a later step fail.
        remove_written(layout, layout.manifest(Report.rule))
    _print_warnings([text for text in findings.warnings if text not in job.study.warnings])
    return findings


def _groups(job: Aggregate, runs: list[RunJobs], unknown: list[RunName]) -> Iterator[list[RunData]]:
    """Yields one agent's runs on one env at a time, so that memory does not grow with the experiment.

    :param unknown: the runs that wait for a decision, and so have no jobs yet.
    """
    groups: dict[tuple[str, str], list[RunJobs]] = {}
    for run in runs:
        groups.setdefault((run.merge.name.env, run.merge.name.agent), []).append(run)
    for env, settings in job.study.envs.items():
        on_env = [run for agent in job.study.agents for run in groups.get((env, agent), [])]
        shared = env_reductions(on_env, job.layout, [settings.score, *settings.metrics.values()])
        for agent in job.study.agents:
            group = [load_run(run, job.layout, job.partial, shared) for run in groups.get((env, agent), [])]
            warn_of_unlike_code(groups.get((env, agent), []), group)
            for name in unknown:
                if (name.env, name.agent) == (env, agent):
                    group.append(RunData(env, agent, name.seed, Status.PENDING, Scalars.none()))
            if group:
                yield group


def _imported_secrets(job: Aggregate) -> list[str]:
    records = (read_run_record(job.layout.run(run.merge.key)) for run in job.runs if run.evaluate is None)
    return [secret for record in records if isinstance(record, ImportedRecord) for secret in record.secrets]


def _require_imported_points(job: Aggregate) -> None:
    """An empty run among others gets a warning. An import that has only such runs is a mistake."""
    keys_by_import: dict[str, list[str]] = {}
    for run in job.runs:
        if isinstance(run.merge.source, ImportedSource):
            keys_by_import.setdefault(run.merge.source.place, []).append(run.merge.key)
    for place, keys in keys_by_import.items():
        records = (read_run_record(job.layout.run(key)) for key in keys)
        if all(isinstance(each, ImportedRecord) and not each.segments for each in records):
            first = read_run_record(job.layout.run(keys[0]))
            assert isinstance(first, ImportedRecord)
            sentences = [f"{place}: found no points in {truncated_list(first.sources, 3)}.", *first.warnings[:-1]]
            raise UserError(" ".join([*sentences, "Correct the import, or remove it."]))


def _print_warnings(warnings: list[str]) -> None:
    for text in warnings[:_MOST_WARNINGS_PRINTED]:
        warn(text, log_only=True)
    if len(warnings) > _MOST_WARNINGS_PRINTED:
        notice(f"The report lists {len(warnings) - _MOST_WARNINGS_PRINTED} more warnings.", log_only=True)
