"""One run's numbers, as the analysis takes them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property

import numpy as np

from seedbed.config.algorithms.ancestry import Modules
from seedbed.config.spec import RunSpec
from seedbed.logs.column_names import FINAL_EPISODE
from seedbed.logs.foreign import ForeignLogs
from seedbed.logs.libraries import return_aliases
from seedbed.logs.points import matches
from seedbed.metrics import Measure
from seedbed.stats.curves.joining import Curve, run_curve
from seedbed.stats.runs.comparability import EnvIdentity
from seedbed.stats.runs.reductions import InfoTags
from seedbed.stats.runs.series import Scalars, Series
from seedbed.status import Status, StopReason


@dataclass(frozen=True)
class RunOrigin:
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
    trains: bool
    fingerprint: str | None
    final_episodes: int | None
    wall_spans: list[tuple[float, float]]
    info_tags: InfoTags
    wrong_tags: list[str]
    counter: str | None
    tag_counters: dict[str, str]


@dataclass
class RunData:
    """A run as it stands: trained, imported, or only as far as it has got."""

    env: str
    agent: str
    seed: int | str
    status: Status
    points: Scalars
    steps: int | None = None
    # The steps that the run was given. For another tool's log, those that it took.
    budget: int | None = None
    # False for a policy that was only evaluated, at step 0.
    trains: bool = True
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
    origin: RunOrigin | None = None
    # In sentences.
    accepted_edits: list[str] = field(default_factory=list)
    # None for another tool's log, and for a run that is not published yet.
    spec: RunSpec | None = None
    env_identity: EnvIdentity | None = None
    # Its own code, if that holds its algorithm's defaults.
    modules: Modules = field(default_factory=dict)
    # The name of the other experiment that trained it.
    imported_from: str | None = None
    # How the final evaluation is played.
    final_episodes: int | None = None
    # None where the user's own code chooses the actions.
    final_deterministic: bool | None = True
    # Both are applied to `points` before any series is read from them. `wrong_tags` are globs of tags to leave out.
    info_tags: InfoTags = field(default_factory=InfoTags)
    wrong_tags: list[str] = field(default_factory=list)
    # The name of the reduction of each tag that `final`, `best` and `tests` can have from `info`.
    evaluation_reductions: dict[str, str] = field(default_factory=dict)
    # How many episodes `max_episode_steps` ended, by the words for each kind of evaluation.
    cut_episodes: dict[str, int] = field(default_factory=dict)
    # Of an imported table: where its steps come from, in words, and what they count if that is not env steps.
    steps_from: str | None = None
    counter: str | None = None
    # What the steps count, for each tag of an import that is not by env steps.
    tag_counters: dict[str, str] = field(default_factory=dict)
    # Of a run that Seedbed started, and that wrote its logs itself.
    foreign: ForeignLogs | None = None

    def with_foreign(self, foreign: ForeignLogs | None) -> "RunData":
        """A trained run whose logs are read as an import's, if `foreign` says that they are another tool's."""
        if foreign is None:
            return self
        return replace(
            self,
            foreign=foreign,
            steps=None if foreign.counter else self.steps,
            budget=None if foreign.counter else self.budget,
            counter=foreign.counter,
            tag_counters=foreign.tag_counters,
            steps_from=foreign.steps_from,
            wall_spans=foreign.wall_spans,
        )

    @property
    def has_foreign_logs(self) -> bool:
        return self.foreign is not None or self.status == Status.IMPORTED

    def outline(self) -> RunOutline:
        return RunOutline(**{each.name: getattr(self, each.name) for each in fields(RunOutline)})

    @property
    def has_ended_well(self) -> bool:
        return self.status in (Status.FINISHED, Status.IMPORTED)

    @cached_property
    def _own_series(self) -> dict[str, Series]:
        kept = {tag: series for tag, series in self.points.series.items() if not matches(tag, self.wrong_tags)}
        return self.info_tags.applied_to(kept)

    @cached_property
    def tag_aliases(self) -> dict[str, str]:
        """For each tag of the return that an import lacks, its library's name for the same."""
        if not self.has_foreign_logs:
            return {}
        return return_aliases(self._own_series)

    @cached_property
    def _series(self) -> dict[str, Series]:
        own = self._own_series
        return own | {tag: own[name] for tag, name in self.tag_aliases.items()}

    @property
    def tags(self) -> list[str]:
        """The tags that have at least one value."""
        return list(self._series)

    def has_logged(self, tag: str) -> bool:
        """Whether the tag has at least one value."""
        return tag in self._series

    def reduction_of(self, measure: Measure) -> str | None:
        """How the run's value is reduced over an episode, if it comes from a key of `info`."""
        by_tag = self.evaluation_reductions if measure.is_of_an_evaluation else self.info_tags.reductions
        return by_tag.get(measure.tag or "")

    def counter_of(self, tag: str) -> str | None:
        """What a tag's steps count, such as "Epoch". None for env steps."""
        return self.tag_counters.get(self.tag_aliases.get(tag, tag), self.counter)

    def has_curve(self, tag: str) -> bool:
        """Whether the tag was logged during training."""
        return self.has_logged(tag) and self.counter_of(tag) != FINAL_EPISODE

    @property
    def last_step(self) -> int:
        """The highest step of the tags whose steps count what the run's do."""
        own = [series for tag, series in self._own_series.items() if self.counter_of(tag) == self.counter]
        return max([0, *(series.summary.highest_step for series in own)])

    def series(self, tag: str) -> Series:
        """The points of a tag, which the run must have logged."""
        return self._series[tag]

    @cached_property
    def clock(self) -> Curve | None:
        """Training time at each step, without the time between segments. None if the logs have no times."""
        if self.has_logged("time/train_seconds"):
            return self.series("time/train_seconds").curve()
        if self.wall_spans:
            return self._clock_from_wall_times()
        if self.has_logged("time/time_elapsed"):
            return self.series("time/time_elapsed").curve()
        return None

    def _clock_from_wall_times(self) -> Curve | None:
        series = Series.read(self._elapsed_times)
        if series is None:
            return None
        steps, seconds = series.curve()
        return Curve(steps, np.maximum.accumulate(seconds))

    def _elapsed_times(self) -> Iterator[Curve]:
        """The training time at each point that has a wall time, and whose step counts what the run's do."""
        for block in self.points.blocks():
            is_on_own_axis = np.array([self.counter_of(tag) == self.counter for tag in block.tags], bool)
            timed = block.take(is_on_own_axis[block.tag] & (block.wall_time > 0))
            if len(timed):
                elapsed = np.zeros(len(timed))
                for start, end in self.wall_spans:
                    elapsed += np.clip(timed.wall_time - start, 0, end - start)
                yield Curve(timed.step, elapsed)

    def curve(self, tag: str, x: str = "step", smooth: int = 1) -> Curve | None:
        """A tag's values by "step" or by "seconds". None if the run lacks the tag, or the times."""
        if not self.has_curve(tag):
            return None
        by_step = self.series(tag).curve(smooth)
        if x == "step" or not self.trains:
            return by_step
        if self.clock is None or self.counter_of(tag) != self.counter:
            return None
        return run_curve(np.interp(by_step.x, *self.clock), by_step.values)
