"""The methods' sentences on how the score and each metric were taken from a run."""

from collections.abc import Iterator

from seedbed.reporting.text.definitions import sources
from seedbed.reporting.text.formatting import number
from seedbed.reporting.text.wording import capitalised, join_labels, join_names, on_envs
from seedbed.stats.findings import Findings
from seedbed.stats.grouping import grouped
from seedbed.stats.runs.value_source import SourceKind
from seedbed.status import Status, StopReason

_BEST_MODEL = "the one with the highest mean return in the periodic evaluations"


def each_metric(findings: Findings) -> list[Findings]:
    """The findings of the score, and then those of each other metric."""
    return [findings, *map(findings.for_metric, findings.metrics)]


def on_metrics(findings: Findings) -> Iterator[str]:
    """The source of each metric, and then how diverged runs count."""
    views = each_metric(findings)
    for view in views:
        yield from _on_sources(view)
        yield from _on_direction(view)
    yield from _on_measures(views)
    yield from _on_diverged_runs(views)


def _title(findings: Findings) -> str:
    return "the score" if findings.metric is None else f"the metric {findings.label(findings.metric)}"


def _on_sources(findings: Findings) -> Iterator[str]:
    name = "score" if findings.metric is None else f"value of {_title(findings)}"
    for words, where in sources(findings).items():
        subject = f"{capitalised(where)}, a run's" if where else "A run's"
        yield f"{subject} {name} is the {words}."


def _on_measures(views: list[Findings]) -> Iterator[str]:
    """What holds for several metrics is said once."""
    scores = views[0].scores
    measures = [view.metric_on(env).measure for view in views for env in view.sets.by_env]
    trained = [view.metric_on(env).measure for view in views for env in view.trained_scores["env"].unique()]
    used = [view.trained_scores["score_source"].dropna() for view in views]
    if any(source.kind in (SourceKind.FINAL_EVALUATION, SourceKind.BEST_MODEL) for own in used for source in own):
        yield "Final evaluations used environment seeds that served neither for training nor to choose a model."
    if any(measure.area for measure in measures):
        yield "Areas are by the trapezoid rule."
        if (scores["stop_reason"] == StopReason.THRESHOLD).any():
            yield "A run that stopped at the threshold keeps its last value up to its budget."
    if any(measure.at for measure in measures):
        yield "Between two logged points, a curve's value was interpolated linearly, without smoothing."
    if any(measure.model == "best" for measure in trained):
        yield f"A run's best model is {_BEST_MODEL}."
    elif any(measure.test for measure in trained):
        yield f"A test played the final policy, unless it asked for the best model, {_BEST_MODEL}."


def _on_direction(findings: Findings) -> Iterator[str]:
    envs = [env for env in findings.sets.by_env if findings.metric_on(env).scale.lower_is_better]
    if envs:
        yield f"For {_title(findings)}{on_envs(findings, envs)}, lower is better."


def _on_diverged_runs(views: list[Findings]) -> Iterator[str]:
    scores = views[0].scores
    diverged = scores[scores["status"] == Status.DIVERGED]
    if diverged.empty:
        return
    yield f"Of the {len(scores):,} runs, {len(diverged):,} diverged."
    for view in views:
        yield from _on_floors(view)
    if any(mask.any() for view in views for mask in view.sets.diverged.values()):
        yield (
            "An environment's floor is the worse of its bounds or, where that is unknown, the worst of its reference "
            "range and of all its final and untrained scores. In curves, a run counts at the floor from the step at "
            "which it diverged, and in the probability of improvement it loses to every run that did not."
        )


def _on_floors(findings: Findings) -> Iterator[str]:
    diverged = findings.scores[findings.scores["status"] == Status.DIVERGED]
    envs_by_value = grouped((number(row.score), row.env) for row in diverged[diverged["score"].notna()].itertuples())
    if envs_by_value:
        values = join_names(f"{value} on {join_labels(findings, envs)}" for value, envs in envs_by_value.items())
        yield f"For {_title(findings)}, a diverged run counts at the floor: {values}."
    if len(left_out := diverged.loc[diverged["score"].isna(), "env"]):
        yield f"For {_title(findings)}, it is left out on {join_labels(findings, left_out)}, where no floor is known."
