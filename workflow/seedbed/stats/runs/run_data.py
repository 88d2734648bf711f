"""One run's numbers, as the analysis takes them."""

from dataclasses import dataclass, field, fields
from functools import cached_property

import numpy as np

from seedbed.config.spec import RunSpec
from seedbed.logs.column_names import FINAL_EPISODE, RETURNS, first_named
from seedbed.logs.points import Points
from seedbed.metrics import Measure
from seedbed.stats.curves.joining import Curve, run_curve
from seedbed.stats.runs.reductions import InfoTags
from seedbed.status import Status, StopReason


@dataclass(frozen=True)
class Origin:
    """The software and the machine that trained a run."""

    versions: dict[str, str]
    hardware: dict[str, str]
    # `commit` and `dirty`. Empty for a run that was trained outside a repository.
    git: dict[str, str]


@dataclass(frozen=True)
class RunOutline:
    """What a run's curves need beside its points."""

    seed: int | str
    status: Status
    steps: int | None
    budget: int | None
    fingerprint: str | None
    final_episodes: int | None
    wall_spans: list[tuple[float, float]]
    info_tags: InfoTags
    counter: str | None
    tag_counters: dict[str, str]


@dataclass
class RunData:
    """A run as it stands: trained, imported, or only as far as it has got."""

    env: str
    agent: str
    seed: int | str
    status: Status
    points: Points
    steps: int | None = None
    # The steps that the run was given. For an import, those that it took.
    budget: int | None = None
    seconds: float | None = None
    stop_reason: StopReason | None = None
    fingerprint: str | None = None
    # An import's score. A trained run's follows from its evaluations and its points.
    score: float | None = None
    score_source: str | None = None
    # True for another tool's log, which does not say how long the run was meant to be.
    may_have_broken_off: bool = False
    # What the config asked an import's score to be.
    score_measure: Measure = field(default_factory=Measure)
    # The mean of each column of the episodes that the final model played, and the best model if a metric asks for it.
    final: dict[str, float] | None = None
    best: dict[str, float] | None = None
    # For each test, the mean of each column of its episodes, "return" among them.
    tests: dict[str, dict[str, float]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    # The wall times at which each segment of an import began and ended.
    wall_spans: list[tuple[float, float]] = field(default_factory=list)
    origin: Origin | None = None
    # In sentences.
    accepted_edits: list[str] = field(default_factory=list)
    engine: str | None = None
    # None for an import, and for a run that is not published yet.
    spec: RunSpec | None = None
    # How the final evaluation is played. An import has none.
    final_episodes: int | None = None
    final_deterministic: bool = True
    # `points` has had these applied.
    info_tags: InfoTags = field(default_factory=InfoTags)
    # The name of the reduction of each tag that `final`, `best` and `tests` can have from `info`.
    evaluation_reductions: dict[str, str] = field(default_factory=dict)
    # How many episodes `max_episode_steps` ended, by the words for each kind of evaluation.
    cut_episodes: dict[str, int] = field(default_factory=dict)
    # Of an imported table: where its steps come from, in words, and what they count if that is not env steps.
    steps_from: str | None = None
    counter: str | None = None
    # What the steps count, for each tag of an import that is not by env steps.
    tag_counters: dict[str, str] = field(default_factory=dict)

    def outline(self) -> RunOutline:
        return RunOutline(**{each.name: getattr(self, each.name) for each in fields(RunOutline)})

    @property
    def is_fixed(self) -> bool:
        """Whether it is a policy that was only evaluated, at step 0."""
        return self.budget == 0 and self.fingerprint is not None

    @property
    def has_ended_well(self) -> bool:
        return self.status in (Status.FINISHED, Status.IMPORTED)

    @cached_property
    def _own_rows_by_tag(self) -> dict[str, np.ndarray]:
        return self.points.rows_by_tag()

    @cached_property
    def stand_ins(self) -> dict[str, str]:
        """For each tag of the return that an import lacks, its library's name for the same."""
        if self.status != Status.IMPORTED:
            return {}
        own = self._own_rows_by_tag
        return {tag: found for tag, names in RETURNS.items() if tag not in own and (found := first_named(names, own))}

    @cached_property
    def _rows_by_tag(self) -> dict[str, np.ndarray]:
        own = self._own_rows_by_tag
        return own | {tag: own[name] for tag, name in self.stand_ins.items()}

    @property
    def tags(self) -> list[str]:
        """The tags that have at least one value."""
        return list(self._rows_by_tag)

    def has_logged(self, tag: str) -> bool:
        """Whether the tag has at least one value."""
        return tag in self._rows_by_tag

    def reduction_of(self, measure: Measure) -> str | None:
        """How the run's value is reduced over an episode, if it comes from a key of `info`."""
        by_tag = self.evaluation_reductions if measure.is_of_an_evaluation else self.info_tags.reductions
        return by_tag.get(measure.tag or "")

    def counter_of(self, tag: str) -> str | None:
        """What a tag's steps count, such as "Epoch". None for env steps."""
        return self.tag_counters.get(self.stand_ins.get(tag, tag), self.counter)

    def has_curve(self, tag: str) -> bool:
        """Whether the tag was logged in the course of training."""
        return self.has_logged(tag) and self.counter_of(tag) != FINAL_EPISODE

    def points_on_own_axis(self) -> Points:
        """The points whose steps count what the run's do."""
        if not self.tag_counters:
            return self.points
        is_own = np.array([self.counter_of(tag) == self.counter for tag in self.points.tags])
        return self.points.take(is_own[self.points.tag])

    def series(self, tag: str) -> Curve:
        """The steps and values of a tag, as they were logged. The run must have logged the tag."""
        rows = self._rows_by_tag[tag]
        return Curve(self.points.step[rows], self.points.value[rows])

    @cached_property
    def clock(self) -> Curve | None:
        """Training time at each step, without the time between segments. None if the logs have no times."""
        if self.has_logged("time/train_seconds"):
            return run_curve(*self.series("time/train_seconds"))
        if self.wall_spans:
            return self._clock_from_wall_times()
        if self.has_logged("time/time_elapsed"):
            return run_curve(*self.series("time/time_elapsed"))
        return None

    def _clock_from_wall_times(self) -> Curve:
        points = self.points_on_own_axis()
        timed = points.take(points.wall_time > 0)
        elapsed = np.zeros(len(timed))
        for start, end in self.wall_spans:
            elapsed += np.clip(timed.wall_time - start, 0, end - start)
        steps, seconds = run_curve(timed.step, elapsed)
        return Curve(steps, np.maximum.accumulate(seconds))

    def curve(self, tag: str, x: str = "step", smooth: int = 1) -> Curve | None:
        """A tag's values by "step" or by "seconds". None if the run lacks the tag, or the times."""
        if not self.has_curve(tag):
            return None
        by_step = run_curve(*self.series(tag), smooth)
        if x == "step" or self.is_fixed:
            return by_step
        if self.clock is None or self.counter_of(tag) != self.counter:
            return None
        return run_curve(np.interp(by_step.x, *self.clock), by_step.values)
