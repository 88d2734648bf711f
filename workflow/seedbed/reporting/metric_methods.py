"""The methods' sentences on how the score and each metric were taken from a run."""

from collections.abc import Iterator

from seedbed.analysis.findings import Findings
from seedbed.analysis.measuring import FINAL_EVALUATION, FLOOR
from seedbed.errors import some
from seedbed.metrics import RETURN_TAG, Measure, Metric
from seedbed.reporting.typeset import number
from seedbed.reporting.wording import joined, listed
from seedbed.status import Status, StopReason

_BEST_MODEL = "the one with the highest mean return in the periodic evaluations, whatever metric it is then judged by"


def each_metric(findings: Findings) -> list[Findings]:
    """The findings of the score, and then those of each other metric."""
    return [findings, *map(findings.for_metric, findings.metrics)]


def on_metrics(findings: Findings) -> Iterator[str]:
    """For trained and for imported runs, and then how diverged runs count."""
    views = each_metric(findings)
    for view in views:
        yield from _on_trained_runs(view)
        yield from _on_imported_runs(view)
        yield from _on_direction(view)
    measures = [view.metric_on(env).measure for view in views for env in _trained_envs(view)]
    if any(measure.model == "best" for measure in measures):
        yield f"A run's best model is {_BEST_MODEL}."
    elif any(measure.test for measure in measures):
        yield f"A test plays the final policy, unless it asks for the best model, {_BEST_MODEL}."
    yield from _on_diverged_runs(views)


def _title(findings: Findings) -> str:
    return "the score" if findings.metric is None else f"the metric {findings.label(findings.metric)}"


def _trained_envs(findings: Findings) -> list[str]:
    scores = findings.scores
    return list(scores.loc[scores["fingerprint"].notna(), "env"].unique())


def _on_trained_runs(findings: Findings) -> Iterator[str]:
    scores = findings.scores
    measured = scores[(scores["status"] == Status.FINISHED) & scores["score"].notna()]
    envs_by_wording: dict[str, list[str]] = {}
    for env, source in measured[["env", "score_source"]].drop_duplicates().itertuples(index=False):
        wording = _how_taken(findings, findings.metric_on(env).measure, source)
        if reduction := findings.reduction_on(env):
            wording += f" ({reduction} per episode)"
        envs_by_wording.setdefault(wording, []).append(env)
    name = "score" if findings.metric is None else f"value of {_title(findings)}"
    for wording, envs in envs_by_wording.items():
        subject = "A run's" if len(envs_by_wording) == 1 else f"On {listed(findings, envs)}, a run's"
        yield f"{subject} {name} is {wording}."


def _how_taken(findings: Findings, measure: Measure, source: str) -> str:
    """Only the run's `score_source` tells whether a tag was in the final evaluation, or was taken from the logs."""
    tag = measure.tag or RETURN_TAG
    quantity = "return" if tag == RETURN_TAG else tag
    if measure.test:
        return f"its mean {quantity} in the test {findings.label(measure.test)}"
    if measure.model == "best" or source.startswith(FINAL_EVALUATION):
        player = "its best model" if measure.model == "best" else "its final policy"
        return (
            f"the mean {quantity} of {player} over {' or '.join(findings.provenance.final_evaluations)}, "
            "on environment seeds used neither in training nor to choose a model"
        )
    # A return that the config gives no tag for is taken from whichever tag the run has.
    logged = measure.tag or source.partition(" (")[0]
    if measure.area:
        area = f"the area under its curve of {logged}, by the trapezoid rule, divided by the steps that it spans"
        if (findings.scores["stop_reason"] == StopReason.THRESHOLD).any():
            area += "; a run that stopped at the threshold keeps its last value up to its budget"
        return area
    if measure.last and measure.last > 1:
        return f"the mean of its last {measure.last} logged values of {logged}"
    return f"its last logged value of {logged}"


def _on_imported_runs(findings: Findings) -> Iterator[str]:
    imported = findings.scores[findings.scores["status"] == Status.IMPORTED]
    if imported.empty:
        return
    sources = some(imported["score_source"].dropna().unique())
    if findings.metric is None:
        runs = "1 run" if len(imported) == 1 else f"{len(imported):,} runs"
        yield f"We imported {runs} from existing results, with scores from {sources or 'none of the logs'}."
    elif sources:
        yield f"For imported runs, {_title(findings)} is taken from {sources}."
    is_area = imported["score_source"].dropna().str.endswith("(area)").any()
    if is_area:
        yield "That area is the curve's mean over the steps, by the trapezoid rule."


def _on_direction(findings: Findings) -> Iterator[str]:
    envs = [env for env in findings.sets.by_env if findings.metric_on(env).scale.lower_is_better]
    if envs:
        where = "" if len(envs) == len(findings.sets.by_env) else f" on {listed(findings, envs)}"
        yield f"For {_title(findings)}{where}, lower is better."


def _on_diverged_runs(views: list[Findings]) -> Iterator[str]:
    scores = views[0].scores
    diverged = scores[scores["status"] == Status.DIVERGED]
    if diverged.empty:
        return
    yield f"{len(diverged)} of {len(scores)} runs diverged, and curves leave them out."
    for view in views:
        yield from _on_floors(view)
    if any(mask.any() for view in views for mask in view.sets.diverged.values()):
        yield "In the probability of improvement, a run at the floor loses to every run that did not diverge."


def _on_floors(findings: Findings) -> Iterator[str]:
    diverged = findings.scores[findings.scores["status"] == Status.DIVERGED]
    envs_by_wording: dict[str, list[str]] = {}
    sources = diverged["score_source"].where(diverged["score"].notna(), "")
    for env, source in dict.fromkeys(zip(diverged["env"], sources, strict=True)):
        envs_by_wording.setdefault(_floor_text(findings.metric_on(env), source), []).append(env)
    if envs_by_wording:
        clauses = [f"{wording} on {listed(findings, envs)}" for wording, envs in envs_by_wording.items()]
        yield f"For {_title(findings)}, such a run {joined(clauses)}."


def _floor_text(metric: Metric, source: str) -> str:
    if source == FLOOR and metric.scale.floor is not None:
        return f"counts as {number(metric.scale.floor)}"
    if source.startswith(FLOOR):
        return "counts as its own evaluation at step 0"
    if source:
        return "counts as its imported score"
    return "is left out, for lack of a floor,"
