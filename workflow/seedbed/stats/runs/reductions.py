"""Makes the runs on an env compare in the tags that come from its `info`.

A flag is 0 where a run had not met it, and what a run reduced otherwise than the rest is set apart.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from seedbed.info_keys import IS_SUCCESS, Reductions
from seedbed.logs.tags import ROLLOUT_SUCCESS, episode_tag, evaluation_tags, info_alias
from seedbed.stats.curves.joining import Curve
from seedbed.stats.runs.series import Series

# By section: a tag that has a point wherever a flag's tag should have one.
_COMPLETE_TAGS = {"episode": "episode/length", "eval": "eval/mean_ep_length", "rollout": "rollout/ep_len_mean"}


@dataclass(frozen=True)
class EnvReductions:
    """The reductions that count on an env. A run's final evaluation may be newer than its curves."""

    curves: Reductions = field(default_factory=dict)
    evaluations: Reductions = field(default_factory=dict)
    # Whether the config asks for `is_success`, and no run has ever met it.
    assumes_failure: bool = False

    @classmethod
    def of(cls, runs: Iterable[tuple[int, Reductions]], evaluations: Iterable[Reductions]) -> "EnvReductions":
        """:param runs: the trainer's revision and the reductions of each run. The newest revision counts."""
        of_curves: Reductions = {}
        for _, reductions in sorted(runs, key=lambda run: run[0]):
            of_curves |= reductions
        of_evaluations = {key: each for reductions in evaluations for key, each in reductions.items()}
        return cls(of_evaluations | of_curves, of_curves | of_evaluations)


@dataclass(frozen=True)
class InfoTags:
    """What a run's logged tags from `info` are, and what they need to compare with those of other runs."""

    # The name of each tag's reduction. A tag that is set apart is not here.
    reductions: dict[str, str] = field(default_factory=dict)
    # The tags of flags.
    flags: list[str] = field(default_factory=list)
    # A new name for each tag that the run reduced otherwise.
    set_apart: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, logged: Collection[str], own: Reductions, shared: Reductions) -> "InfoTags":
        """:param logged: the tags that the run has."""
        found = cls()
        for key, reduction in shared.items():
            for tag in tags_of(key, reduction.rule, logged.__contains__):
                if key not in own and tag in logged:
                    continue  # The user's own code logged it.
                if key in own and own[key].name != reduction.name:
                    found.set_apart[tag] = f"{tag} ({own[key].name} per episode)"
                    continue
                found.reductions[tag] = reduction.name
                if own.get(key, reduction).is_flag:
                    found.flags.append(tag)
        return found

    def applied_to(self, series: dict[str, Series]) -> dict[str, Series]:
        return {self.set_apart.get(tag, tag): each for tag, each in with_zeros(series, self.flags).items()}


def tags_of(key: str, rule: str, has_logged: Callable[[str], bool]) -> list[str]:
    """The tags of a key of `info` in one run, whose own code may have taken the usual ones first.

    :param rule: how an episode reduces the key, such as "sum" or "last".
    :param has_logged: says whether the run has a tag.
    """
    column = f"info/{key}"
    tags = [episode_tag(column)]
    for usual in evaluation_tags(column):
        alias = info_alias(usual)
        tags.append(alias if has_logged(alias) else usual)
    if key == IS_SUCCESS and rule == "last":
        tags.append(ROLLOUT_SUCCESS)
    return tags


def with_zeros(series: dict[str, Series], flags: Iterable[str]) -> dict[str, Series]:
    """Adds a 0 to a boolean key's series for each episode or evaluation before the run first saw the key.

    :param series: a run's, by tag.
    :param flags: the tags of the boolean keys.
    """
    series = dict(series)
    for tag in flags:
        complete, own = series.get(_COMPLETE_TAGS[tag.partition("/")[0]]), series.get(tag)
        if complete and (own is None or own.count < complete.count):
            series[tag] = replace(complete, chunks=partial(_after_zeros, own, complete))
    return series


def _after_zeros(own: Series | None, complete: Series) -> Iterator[Curve]:
    for steps in complete.steps_before(own):
        yield Curve(steps, np.zeros(len(steps)))
    if own:
        yield from own.chunks()


def comparable_means(means: dict[str, float], own: Reductions, shared: Reductions) -> dict[str, float]:
    """Makes an evaluation's means comparable with other runs'.

    A boolean key that it never saw becomes 0, and a key that it reduced otherwise is dropped.

    :param means: by column of `evaluations.csv`.
    :param own: how this evaluation reduced each key of `info`.
    :param shared: how the env's runs do.
    """
    means = dict(means)
    for key, reduction in shared.items():
        column = f"info/{key}"
        if column not in means:
            if reduction.is_flag:
                means[column] = 0.0
        elif own.get(key, reduction).name != reduction.name:
            del means[column]
    return means
