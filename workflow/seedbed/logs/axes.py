"""Tells what the steps of each tag count. Few logs say so, and one file may hold several axes."""

import re
from collections.abc import Iterator

import numpy as np

from seedbed.logs.column_names import COUNTERS, FINAL_EPISODE, LOG_CALL, PLAIN_RETURNS, first_named
from seedbed.logs.libraries import ENV_STEPS, LIBRARIES, SECOND, return_aliases
from seedbed.logs.points import Points, StepColumn

# By tag, what its steps count, such as "Iteration". Tags by env steps are left out.
Counters = dict[str, str]

_EVALUATION = "Evaluation"
_COPY_ENDINGS = dict(copy for library in LIBRARIES for copy in library.copies)
_FINAL_EPISODES = tuple(tag for library in LIBRARIES for tag in library.final_episodes)
_NUMBERED_EVALUATIONS = tuple(start for library in LIBRARIES for start in library.numbered_evaluations)
_BY_ENV_STEPS = tuple(tag for library in LIBRARIES for tag in library.by_env_steps)
# What rsl_rl calls a copy in a tracker.
_RSL_RL_ALIAS = re.compile(r"^(Train[/_]mean_\w+)_time$")
_OF_EPISODES = re.compile(r"(reward|return|score|length|success)(s|es)?\d*([/_ ]mean)?$", re.IGNORECASE)
_SINGLE_TEST_EPISODES = re.compile(r"(eval|test|final).*episod(e|ic)[_/ ](return|reward|length)s?", re.IGNORECASE)
# The others may be the reward of one step.
_PLAIN_EPISODE_RETURNS = tuple(name for name in PLAIN_RETURNS if name.startswith(("episod", "return")))
_ENOUGH_RETURNS = 10
_FEWEST_INDICES = 3


class _Tags:
    """A run's points, by tag."""

    def __init__(self, points: Points) -> None:
        self.points = points
        self.rows = points.rows_by_tag()

    def steps(self, tag: str) -> np.ndarray:
        return self.points.step[self.rows[tag]]

    def values(self, tag: str) -> np.ndarray:
        return self.points.value[self.rows[tag]]

    def times(self, tag: str) -> np.ndarray:
        return self.points.wall_time[self.rows[tag]]

    def is_numbered(self, tag: str) -> bool:
        """Whether its steps number its points from 0 or 1. They may go back, as at a resume."""
        steps = self.steps(tag)
        changes = np.diff(steps)
        return bool(steps[0] in (0, 1) and (changes <= 1).all() and 2 * (changes == 1).sum() >= len(changes))


def find_counters(points: Points, column: StepColumn | None) -> tuple[str | None, Counters]:
    """What the log's own step counts (None for env steps), and the tags that have another axis than that.

    :param points: all of a run's points, with their steps as they were logged.
    :param column: the step column, if they come from tables.
    """
    tags = _Tags(points)
    others = dict(_copies(tags, is_table=column is not None))
    if column and column.counter in COUNTERS.values():
        return column.counter, others
    others |= _numbered_tags(tags, [tag for tag in tags.rows if tag not in others])
    if column and column.names_env_steps:
        return None, others
    own = [tag for tag in tags.rows if tag not in others]
    counter = _library_counter(tags, own)
    if counter is None and not (column and column.is_given):
        counter = _evident_counter(tags, own)
    if counter is None and column:
        counter = column.counter
    return counter, others


def convertible_axis(own: str | None, others: Counters) -> str | None:
    """The counter that `steps_per` converts: that of the evaluations if they are only numbered, else `own`.

    :param own: what the log's steps count, or None for env steps.
    :param others: the same for the tags that count something else.
    """
    for tag, counter in others.items():
        if counter == _EVALUATION or (counter == LOG_CALL and _OF_EPISODES.search(tag)):
            return counter
    return own


def run_counter(points: Points, counters: Counters) -> str | None:
    """The axis that stands for the run: env steps if any tag has them, else the one with the most points."""
    sizes: dict[str, int] = {}
    for tag, rows in points.rows_by_tag().items():
        if tag not in counters:
            return None
        sizes[counters[tag]] = sizes.get(counters[tag], 0) + len(rows)
    return max(sizes, key=lambda counter: (counter not in (SECOND, FINAL_EPISODE), sizes[counter]), default=None)


def _copies(tags: _Tags, is_table: bool) -> Iterator[tuple[str, str]]:
    """The tags whose ending names their axis. In `train/time`, it names the value."""
    for tag in tags.rows:
        stem, _, ending = _RSL_RL_ALIAS.sub(r"\1/time", tag).rpartition("/")
        if ending not in _COPY_ENDINGS:
            continue
        twins = [name for name in (stem, f"{stem}/step", f"{stem}/frame") if name in tags.rows]
        if is_table and any(np.array_equal(tags.steps(twin), tags.steps(tag)) for twin in twins):
            continue  # They share their rows, and so their step.
        if _OF_EPISODES.search(stem) or any(np.array_equal(tags.values(twin), tags.values(tag)) for twin in twins):
            yield tag, _COPY_ENDINGS[ending]


def _numbered_tags(tags: _Tags, among: list[str]) -> Counters:
    """The tags whose steps only number their points, while training has an axis of its own."""
    numbered = [tag for tag in among if tags.is_numbered(tag)]
    training = [tag for tag in among if tag not in _FINAL_EPISODES and not tag.startswith(_NUMBERED_EVALUATIONS)]
    highest = max((tags.steps(tag).max() for tag in training), default=np.inf)
    counters = {}
    for tag in numbered:
        steps = tags.steps(tag)
        if tag in _FINAL_EPISODES and steps[0] == 0 and steps.max() + 1 < highest:
            counters[tag] = FINAL_EPISODE
        elif 2 * steps.max() >= highest or tag in _BY_ENV_STEPS:
            continue
        elif tag.startswith(_NUMBERED_EVALUATIONS):
            counters[tag] = _EVALUATION
        elif len(steps) >= _FEWEST_INDICES:
            counters[tag] = FINAL_EPISODE if _follows_training(tags, tag, set(training) - set(numbered)) else LOG_CALL
    return counters


def _follows_training(tags: _Tags, tag: str, training: set[str]) -> bool:
    """Whether it holds single episodes of a test, the first of which came after the last point of training."""
    if not training or not _SINGLE_TEST_EPISODES.fullmatch(tag):
        return False
    return all(tags.times(tag)[0] > tags.times(other).max() for other in training)


def _library_counter(tags: _Tags, own: list[str]) -> str | None:
    """What the step counts, if these are the tags of a library that does not log by env steps."""
    for library in LIBRARIES:
        if library.counter and library.has_signs_in(own):
            signs = [tag for tag in own if re.fullmatch(library.signs[0], tag)]
            if min(_smallest_gap(tags.steps(tag)) for tag in signs) <= library.widest_gap:
                return library.counter
    return None


def _evident_counter(tags: _Tags, own: list[str]) -> str | None:
    """A name for the step, if the log has more env steps than it counts, or if it counts one for each episode."""
    if any(tag in _BY_ENV_STEPS for tag in own):
        return None
    env_steps = first_named((*ENV_STEPS, "eval/frame", "train/frame"), own)
    if env_steps and tags.values(env_steps).max() > 1.5 * tags.steps(env_steps).max():
        return "Logged step"
    returns = first_named((*return_aliases(own).values(), *_PLAIN_EPISODE_RETURNS), own)
    if returns and len(tags.rows[returns]) >= _ENOUGH_RETURNS and tags.is_numbered(returns):
        return LOG_CALL
    return None


def _smallest_gap(steps: np.ndarray) -> int:
    gaps = np.diff(np.unique(steps))
    return int(gaps.min()) if len(gaps) else int(steps[0])
