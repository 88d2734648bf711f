"""One metric on one env: each run's value, from a source that all have, with diverged runs at the floor."""

from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np

from seedbed.errors import truncated_list
from seedbed.metrics import LAST_EPISODES, RETURN_TAG, RETURN_TAGS, Measure, Metric, Scale
from seedbed.stats.runs.comparability import DefaultScoreSource, TrainingFacts
from seedbed.stats.runs.measuring import Measurement, is_of_a_flag, measure, score_of_run, untrained_value
from seedbed.stats.runs.return_tags import common_tags, values_by_tag
from seedbed.stats.runs.run_data import RunData
from seedbed.stats.runs.value_source import SourceKind, ValueSource
from seedbed.stats.study import ImportedScore
from seedbed.status import Status, StopReason


@dataclass(frozen=True)
class _Reading:
    """What is kept of a run."""

    seed: int | str
    status: Status
    # Its value, were it alone on the env.
    own: Measurement
    # The values to choose from, by tag of the return.
    by_tag: dict[str, Measurement] = field(default_factory=dict)
    # Whether its import or its `logs` has a score of its own, which stands.
    has_own_score: bool = False
    has_foreign_logs: bool = False

    def value_by(self, tags: tuple[str, ...]) -> Measurement:
        return next((self.by_tag[tag] for tag in tags if tag in self.by_tag), self.own)


@dataclass(frozen=True)
class EnvValues:
    """What a metric came to on an env."""

    # As the runs have settled it: with its source, its bounds and what was seen.
    metric: Metric
    # That of the metric, without bounds that the values pass.
    scale: Scale
    # By agent, in the order in which the runs were added.
    values: dict[str, list[Measurement]]
    training: dict[str, TrainingFacts]
    floor: float | None
    # Whether more than final scores tell how low a failed run can end: a bound, a range or an untrained policy.
    knows_failure: bool
    warnings: list[str]


class EnvMetric:
    """Takes one agent's runs at a time, and keeps a few numbers of each."""

    def __init__(self, env: str, metric: Metric, is_headline: bool, is_played_elsewhere: bool = False) -> None:
        """:param is_played_elsewhere: whether it is of a test on another env, of which a run's start says nothing."""
        self._env = env
        self._metric = metric
        self._is_headline = is_headline
        self._is_played_elsewhere = is_played_elsewhere
        self._readings: dict[str, list[_Reading]] = defaultdict(list)
        self._training: dict[str, TrainingFacts] = {}
        self._untrained: list[float] = []
        # The ends of imported curves, which may show that the env was not what its name says.
        self._extremes: list[float] = []
        self._is_of_a_flag = False

    def add_score(self, run: ImportedScore) -> None:
        self._readings[run.agent].append(
            _Reading(run.seed, run.status, Measurement.imported(run.score, run.score_source))
        )

    def add(self, runs: list[RunData]) -> None:
        how = self._metric.measure
        for run in runs:
            reading = self._read(run)
            self._readings[run.agent].append(reading)
            self._is_of_a_flag |= is_of_a_flag(run, how)
            if reading.has_own_score:
                continue
            if not self._is_played_elsewhere and (start := untrained_value(run, how)) is not None:
                self._untrained.append(start)
            if run.has_foreign_logs:
                self._extremes += _extremes(run, how)
        agent = runs[0].agent
        training = _training(runs)
        if how.at and not how.at.is_share and not any(each.has_own_score for each in self._readings[agent]):
            # Each value follows the same number of steps, however long its run went on.
            training = TrainingFacts(agent, never_updated=training.never_updated, envs=training.envs)
        self._training[agent] = training

    def _read(self, run: RunData) -> _Reading:
        how = self._metric.measure
        if self._is_headline:
            asked = run.score_measure if run.status == Status.IMPORTED else run.foreign and run.foreign.score
            own, has_own_score = score_of_run(run, how), asked not in (None, how)
        else:
            own, has_own_score = measure(run, how), False
        by_tag = {}
        # A fixed policy plays alike in training and in evaluation.
        if how.tag is None and run.trains:
            if not has_own_score:
                by_tag = values_by_tag(run, how, own)
            elif own.source and (tag := own.source.return_tag):
                by_tag = {tag: own}
        return _Reading(run.seed, run.status, own, by_tag, has_own_score, run.has_foreign_logs)

    def settle(self) -> EnvValues:
        """To be called when all runs are added."""
        readings = [reading for own in self._readings.values() for reading in own]
        shared = _common_tags(readings)
        values, training = {}, {}
        for agent, own in self._readings.items():
            tags = shared or _common_tags(own)
            values[agent] = [reading.value_by(tags) for reading in own]
            training[agent] = replace(self._training.get(agent, TrainingFacts(agent)), source=_source(own, tags))
        warnings = self._warnings(values)

        finals = [found.value for own in values.values() for found in own if found.value is not None]
        finals = [value for value in finals if np.isfinite(value)]
        metric = self._with_assumed_bounds(finals)
        if any(reading.value_by(shared) != reading.own for reading in readings):
            metric = replace(metric, measure=_taken_from(metric.measure, shared))
        scale = metric.scale
        if finals and scale.is_passed_by(min(finals), max(finals)):
            warnings.append(
                f"{self._env}: values from {min(finals):.6g} to {max(finals):.6g} pass the bounds, "
                "so intervals ignore them. Correct `bounds`."
            )
            scale = scale.without_bounds()

        floor = scale.floor_given(finals + self._untrained)
        if floor is not None:
            best = max([floor, *finals], key=lambda value: scale.sign * value)
            metric = replace(metric, seen=(floor, best))
        for agent, own in self._readings.items():
            for index, reading in enumerate(own):
                if reading.status == Status.DIVERGED and floor is not None:
                    values[agent][index] = Measurement(floor, ValueSource(SourceKind.FLOOR))
        knows_failure = scale.floor is not None or bool(self._untrained)
        return EnvValues(metric, scale, values, training, floor, knows_failure, warnings)

    def _with_assumed_bounds(self, finals: list[float]) -> Metric:
        """Bounds that the config does not give hold only as long as the runs keep within them."""
        metric, scale = self._metric, self._metric.scale
        if metric.has_given_bounds:
            return metric
        assumed = scale
        if self._is_of_a_flag:
            worse, better = (0.0, 1.0)[:: scale.sign]
            assumed = replace(scale, low=0.0, high=1.0, range=scale.range or (worse, better))
        seen = finals + self._extremes
        if seen and assumed.is_passed_by(min(seen), max(seen)):
            assumed = scale.without_bounds()
        return replace(metric, scale=assumed)

    def _warnings(self, values: dict[str, list[Measurement]]) -> list[str]:
        seeds_by_text = defaultdict(list)
        # Of the runs that have logs. A table of scores does not say how they were taken.
        sources: dict[ValueSource, None] = {}
        may_differ = False
        for agent, own in self._readings.items():
            for reading, found in zip(own, values[agent], strict=True):
                if found.warning:
                    seeds_by_text[agent, found.warning].append(reading.seed)
                if agent in self._training and found.value is not None and found.source:
                    sources[found.source] = None
                    may_differ |= reading.has_own_score or (reading.has_foreign_logs and not reading.by_tag)
        warnings = [
            f"{agent} on {self._env}, seed {truncated_list(seeds)}: {text}"
            for (agent, text), seeds in seeds_by_text.items()
        ]
        kinds = {source.return_tag or source for source in sources}
        is_default = self._is_headline and self._metric.measure == Measure()
        if may_differ and self._is_headline and len(kinds if is_default else sources) > 1:
            warnings.append(
                f"{self._env}: scores come from unlike sources ({truncated_list(sources)}), so they may not compare."
            )
        return warnings


def _common_tags(readings: list[_Reading]) -> tuple[str, ...]:
    return common_tags([reading.by_tag for reading in readings if reading.by_tag])


def _source(readings: list[_Reading], tags: tuple[str, ...]) -> DefaultScoreSource | None:
    if not tags or not any(reading.by_tag and not reading.has_own_score for reading in readings):
        return None
    return DefaultScoreSource.EVALUATION if RETURN_TAG in tags else DefaultScoreSource.TRAINING


def _taken_from(how: Measure, tags: tuple[str, ...]) -> Measure:
    """What a config would say to get the values of these tags of training episodes."""
    if how == Measure():
        return LAST_EPISODES
    return replace(how, tag=tags[-1])


def _extremes(run: RunData, how: Measure) -> list[float]:
    tags = filter(run.has_logged, [how.tag] if how.tag else RETURN_TAGS)
    return [value for tag in tags for value in run.series(tag).summary.extremes]


def _training(runs: list[RunData]) -> TrainingFacts:
    ended = [run for run in runs if run.has_ended_well and run.trains]
    imported = [(run.seed, run.steps) for run in ended if run.may_have_broken_off and run.steps]
    return TrainingFacts(
        runs[0].agent,
        steps=max((run.steps for run in ended if run.steps), default=None),
        budget=next((run.budget for run in ended if run.stop_reason == StopReason.STEPS), None),
        shortest_import=min(imported, key=lambda run: run[1], default=None),
        never_updated=bool(ended) and all(map(_never_updated, ended)),
        envs=frozenset(run.env_identity for run in runs if run.env_identity),
    )


def _never_updated(run: RunData) -> bool:
    if run.spec is None or run.stop_reason in (None, StopReason.THRESHOLD):
        return False
    if any(tag.startswith("train/") for tag in run.tags):
        return False
    return run.spec.logs_its_updates(run.steps or 0)
