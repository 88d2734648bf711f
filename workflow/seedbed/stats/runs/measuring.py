"""Takes a metric's value from one run."""

from dataclasses import dataclass, replace

import numpy as np

from seedbed.errors import suggest
from seedbed.info_keys import is_tag_of_a_flag
from seedbed.logs.column_names import PLAIN_RETURNS, first_named
from seedbed.logs.tags import evaluation_tags, info_alias
from seedbed.logs.unknown_returns import unknown_return_message
from seedbed.metrics import EPISODE_TAG, LAST_EPISODES, RETURN_TAG, RETURN_TAGS, Measure, TrainingPoint
from seedbed.stats.runs.run_data import RunData
from seedbed.stats.runs.value_source import SourceKind, ValueSource
from seedbed.status import Status, StopReason


@dataclass(frozen=True)
class Measurement:
    value: float | None = None
    source: ValueSource | None = None
    warning: str | None = None

    @classmethod
    def imported(cls, value: float | None, source: str | None) -> "Measurement":
        """From a record or a table, which has the source as text."""
        return cls(value, ValueSource.parse(source) if source else None)


def measure(run: RunData, how: Measure) -> Measurement:
    """The value of a run that has finished, or was imported. Any other run has none."""
    if not run.has_ended_well:
        return Measurement()
    if how.test or how.model == "best":
        return _from_other_evaluation(run, how)
    tag = how.tag or RETURN_TAG
    if not how.is_of_a_curve and (value := _mean_of(run, run.final, tag)) is not None:
        return _finite(value, ValueSource(SourceKind.FINAL_EVALUATION, tag))
    if how.is_of_an_evaluation and run.final is not None and tag in run.evaluation_reductions:
        # A point of its curve would be of another policy, or have another reduction.
        return Measurement(warning=f"Its final evaluation gave no {tag}.")
    if tag in run.info_tags.set_apart:
        return Measurement(warning=f"It has no value, as its curve is of {run.info_tags.set_apart[tag]}.")
    return _from_logs(run, how)


def score_of_run(run: RunData, how: Measure) -> Measurement:
    """A run's score. What the config says of the run's own logs goes before `how`, which holds for its env."""
    if run.status == Status.IMPORTED:
        return Measurement.imported(run.score, run.score_source)
    if run.foreign and run.foreign.score:
        return measure(replace(run, final=None), run.foreign.score)
    return measure(run, how)


def untrained_value(run: RunData, how: Measure) -> float | None:
    """The run's value at step 0, if it logged one."""
    tag = how.tag or RETURN_TAG
    # An untrained policy's evaluation also stands for its episodes in training.
    for name in (RETURN_TAG if tag in RETURN_TAGS else tag.replace("episode/", "eval/", 1), tag):
        if run.has_curve(name) and run.info_tags.reductions.get(name) == run.reduction_of(how):
            step, value = run.series(name).first()
            if step == 0 and np.isfinite(value):
                return value
    return None


def is_of_a_flag(run: RunData, how: Measure) -> bool:
    """Whether the run's value is a share of episodes, as that of a true-or-false key of `info` is."""
    if how.tag is None or run.reduction_of(how) == "sum":
        return False
    if run.has_foreign_logs and is_tag_of_a_flag(how.tag):
        return True
    return how.tag in run.info_tags.flags


def _from_other_evaluation(run: RunData, how: Measure) -> Measurement:
    means = run.tests.get(how.test) if how.test else run.best
    if means is None:
        return Measurement(warning="Only a run that Seedbed trained has a model to play.")
    tag = how.tag or RETURN_TAG
    value = _mean_of(run, means, tag)
    if value is None:
        tags = [tag for column in means for tag in evaluation_tags(column)]
        return Measurement(warning=f"Its episodes gave no {tag}. {suggest(tag, tags)}")
    kind = SourceKind.TEST if how.test else SourceKind.BEST_MODEL
    return _finite(value, ValueSource(kind, tag, how.test or ""))


def _mean_of(run: RunData, means: dict[str, float] | None, tag: str) -> float | None:
    """An evaluation's mean of the column that is logged under this tag."""
    for column, mean in (means or {}).items():
        if column in ("return", "length") or column.startswith("info/"):
            for usual in evaluation_tags(column):
                # The user's own code may have taken the usual tag first.
                is_taken = column.startswith("info/") and run.has_logged(info_alias(usual))
                if tag == (info_alias(usual) if is_taken else usual):
                    return mean
    return None


def _finite(value: float, source: ValueSource) -> Measurement:
    if np.isfinite(value):
        return Measurement(value, source)
    return Measurement(None, source, "Its value is not finite.")


def return_tag(run: RunData, as_curve: bool = False) -> str | None:
    """The tag that holds a run's return, or a curve of it. One of ours goes before another library's."""
    logged = list(filter(run.has_curve if as_curve else run.has_logged, RETURN_TAGS))
    own = [tag for tag in logged if tag not in run.tag_aliases]
    plain = first_named(PLAIN_RETURNS, run.tags) if run.has_foreign_logs else None
    return next(iter(own + logged), plain)


def _from_logs(run: RunData, how: Measure) -> Measurement:
    tag = how.tag or return_tag(run, as_curve=bool(how.area or how.at))
    if not run.tags:
        return Measurement(warning="It has no scalars.")
    if tag is None:
        where = "the import" if run.status == Status.IMPORTED else "the agent's `logs`"
        return Measurement(warning=f"It has no score. {unknown_return_message(run.tags, where)}")
    if not run.has_logged(tag):
        return Measurement(warning=f"It has no score, as it never logged {tag}. {suggest(tag, run.tags)}")
    if not run.has_curve(tag):
        if how.area or how.at:
            return Measurement(warning=f"It has no score, as {tag} holds final episodes and no curve.")
        how = replace(how, last=how.last or run.series(tag).count)
    if how == Measure() and tag == EPISODE_TAG:
        how = LAST_EPISODES
    tag = run.tag_aliases.get(tag, tag)
    if how.area:
        return _area(run, tag)
    if how.at:
        return _at(run, tag, how.at)
    return _last_points(run, tag, how.last or 1)


def _at(run: RunData, tag: str, at: TrainingPoint) -> Measurement:
    series = run.series(tag)
    first, last = series.summary.lowest_step, series.summary.highest_step
    counter = run.counter_of(tag)
    if counter and not at.is_share:
        return Measurement(warning=f"It has no value at {at}, as it counts {counter.lower()}s. Give it `steps_per`.")
    step = at.value
    if not run.trains:
        step = 0  # Its one point holds at every step.
    elif at.is_share and not run.has_foreign_logs:
        step *= run.budget or run.steps or 0
    elif at.is_share:
        step *= last  # An import's budget is not known, and a script's logs may end before it.
    if not first <= step <= last:
        return Measurement(warning=f"It has no value at {at}, as {tag} spans steps {first:,} to {last:,}.")
    return _finite(series.interpolated(step), ValueSource(SourceKind.AT, tag, str(at)))


def _area(run: RunData, tag: str) -> Measurement:
    """The mean height of the curve, whose points that are not finite are skipped."""
    area, finite, total = 0.0, 0, 0
    first_step = 0
    steps, values = np.zeros(0, np.int64), np.zeros(0)
    for piece in run.series(tag).pieces():
        known = np.isfinite(piece.values)
        # Each piece begins with the last point of the one before.
        steps, values = np.append(steps[-1:], piece.x[known]), np.append(values[-1:], piece.values[known])
        if finite == 0 and len(steps):
            first_step = steps[0]
        area += float(np.trapezoid(values, steps))
        finite += int(known.sum())
        total += len(known)
    source, warning = ValueSource(SourceKind.AREA, tag), _not_finite(finite, total)
    if finite == 0:
        return Measurement(None, source, warning)
    last_step = steps[-1]
    if run.stop_reason == StopReason.THRESHOLD and run.budget and last_step < run.budget:
        # Else the sooner a run met the threshold, the smaller the share of its curve that lies high.
        area += values[-1] * (run.budget - last_step)
        last_step = run.budget
    if last_step == first_step:
        return Measurement(float(values[-1]), source, warning)
    return Measurement(float(area / (last_step - first_step)), source, warning)


def _last_points(run: RunData, tag: str, count: int) -> Measurement:
    if count == 1:
        last = run.series(tag).values_at_last_step()  # Several episodes at the last step are all "the last".
        source = ValueSource(SourceKind.LAST_VALUE, tag)
    else:
        last = run.series(tag).last_values(count)
        source = ValueSource(SourceKind.LAST_VALUES, tag, str(count))
    finite = last[np.isfinite(last)]
    return Measurement(float(finite.mean()) if len(finite) else None, source, _not_finite(len(finite), len(last)))


def _not_finite(finite: int, total: int) -> str | None:
    if finite == total:
        return None
    return f"{total - finite} of the {total} values behind its score are not finite."
