"""A finished run's score, from the store. The terminal shows it before the tables exist."""

from seedbed.config.requests import ScoreSource
from seedbed.metrics import Measure
from seedbed.status import Status
from seedbed.store.evaluations import read_evaluation
from seedbed.store.reading import read_points
from seedbed.store.run import StoredRun


def stored_score(run: StoredRun, source: ScoreSource | None) -> float | None:
    """None until the evaluation that it needs has been played, and for a run without a score."""
    if source is None or (result := run.result()) is None:
        return None
    spec, options, evaluation = run.spec(), run.options(), read_evaluation(run, source.request)
    if evaluation is None and source.request.is_played(spec):
        return None
    if source.request.model == "best" and result.wrong_tags:
        return None
    means = evaluation.means if evaluation else None
    has_own_score = result.foreign_logs and result.foreign_logs.score
    if means and not has_own_score and source.measure == Measure(model=source.measure.model, test=source.measure.test):
        return means["return"]
    # These import SciPy and read all the logs, which the usual score does not need.
    from seedbed.stats.runs.measuring import score_of_run
    from seedbed.stats.runs.run_data import RunData
    from seedbed.stats.runs.series import Scalars

    data = RunData(
        options.env,
        options.agent,
        spec.seed,
        Status.FINISHED,
        Scalars.of(read_points(run).without(result.wrong_tags)),
        steps=result.steps,
        budget=spec.steps,
        trains=spec.capabilities.trains,
        stop_reason=result.stop_reason,
        fingerprint=run.fingerprint,
        final=means,
        best=means,
        tests={source.measure.test or "": means} if means else {},
    )
    return score_of_run(data.with_foreign(result.foreign_logs), source.measure).value
