"""Reads, merges, renames and scores one imported run, for the merge_events step."""

from dataclasses import dataclass
from pathlib import Path

from seedbed.errors import UserError
from seedbed.importers.sources import read_logs
from seedbed.importers.steps.originals import source_record
from seedbed.importers.tags import episode_rows, new_name, renamed
from seedbed.logs.axes import Counters, run_counter
from seedbed.logs.column_names import FINAL_EPISODE
from seedbed.logs.events.reader import Attachment
from seedbed.logs.merge import merge_logs
from seedbed.logs.points import Points
from seedbed.logs.segments import EpisodeTables
from seedbed.metrics import Measure
from seedbed.plan.runs import ImportedSource, RunName
from seedbed.results.record import ImportedRecord, RunRecord, TrainedRecord
from seedbed.stats.runs.measuring import Measurement, measure
from seedbed.stats.runs.run_data import RunData
from seedbed.stats.runs.series import Scalars
from seedbed.status import Status


@dataclass(frozen=True)
class ImportedContent:
    record: ImportedRecord
    points: Points
    attachments: list[Attachment]
    episodes: EpisodeTables


def read_imported(name: RunName, source: ImportedSource) -> ImportedContent:
    """Reads the run's files as one log."""
    original = source_record(source)
    files = [Path(file.path) for file in source.files]
    try:
        logs, evaluations = read_logs(files, source.options, source.labels, _known_counters(original))
        merged = merge_logs(logs, source.on_restart, source.attempt or 0)
        wrong_tags = original.wrong_tags if isinstance(original, TrainedRecord) else []
        points = renamed(merged.points.without(wrong_tags), source.renames)
    except UserError as error:
        raise UserError(f"{source.place}: {name.agent} on {name.env}, seed {name.seed}: {error}") from None
    column, warnings = merged.step_column, merged.warnings
    counters = merged.counters
    axes = original.foreign_logs if isinstance(original, TrainedRecord) else original
    if axes and axes.counter and not source.options.steps_per:
        counters = dict.fromkeys(merged.points.tags, axes.counter) | counters
    counters = {new_name(tag, source.renames): counter for tag, counter in counters.items()}
    counter = run_counter(points, counters)
    run = RunData(
        name.env, name.agent, name.seed, Status.IMPORTED, Scalars.of(points), counter=counter, tag_counters=counters
    )
    if len(points) and not counter:
        run.steps = run.last_step
    score = _score(run, source, original)
    if original:
        column, warnings = None, [*original.warnings, *warnings]
        if source.published is None and source.score == Measure() and isinstance(original, TrainedRecord):
            warnings.append("Its score is from its logs, and not its final evaluation. Import it with `results:`.")
    if score.warning:
        warnings = [*warnings, score.warning]
    record = ImportedRecord(
        env=name.env,
        agent=name.agent,
        seed=name.seed,
        status=Status.IMPORTED,
        steps=run.steps,
        segments=merged.segments,
        warnings=warnings,
        sources=[str(log.path) for log in logs],
        wall_spans=[(first, last) for first, last in merged.wall_spans],
        score=score.value,
        score_source=str(score.source) if score.source else None,
        source_sizes={file.path: file.size for file in source.files},
        step_column=column.name if column else None,
        steps_from=column.describe() if column else None,
        counter=counter,
        tag_counters=counters,
        reductions=original.reductions if original else {},
        is_complete=_is_complete(original),
    )
    episodes = {"episodes": episode_rows(points), "evaluations": evaluations}
    return ImportedContent(record, points, merged.attachments, episodes)


def _score(run: RunData, source: ImportedSource, original: RunRecord | None) -> Measurement:
    published = source.published
    if published is None:
        return measure(run, source.score)
    if _known_counters(original) is None and run.counter_of(published.source or "") == FINAL_EPISODE:
        return measure(run, Measure(tag=published.source))  # That experiment took the episodes for a curve.
    return Measurement.imported(published.value, published.source)


def _is_complete(original: RunRecord | None) -> bool:
    if isinstance(original, ImportedRecord):
        return original.is_complete
    return original is not None and original.status == Status.FINISHED


def _known_counters(original: RunRecord | None) -> Counters | None:
    if isinstance(original, ImportedRecord):
        return original.tag_counters
    if original and original.foreign_logs:
        return original.foreign_logs.tag_counters
    return {} if original else None
