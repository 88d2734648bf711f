"""Where the config names no tag, finds the tag of the return that all runs have."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from seedbed.metrics import EPISODE_TAG, LAST_EPISODES, RETURN_TAG, RETURN_TAGS, ROLLOUT_TAG, Measure
from seedbed.stats.runs.measuring import Measurement, measure, return_tag
from seedbed.stats.runs.run_data import RunData

# In the order of preference. Both tags of the last are of training episodes, and each run gives the one that it has.
_CHOICES = ((RETURN_TAG,), (ROLLOUT_TAG,), (EPISODE_TAG,), (ROLLOUT_TAG, EPISODE_TAG))


def common_tags(tags_of_runs: Sequence[Collection[str]]) -> tuple[str, ...]:
    """The first choice of which each run has a tag. Empty if there is none."""
    for choice in _CHOICES:
        if all(any(tag in tags for tag in choice) for tags in tags_of_runs):
            return choice
    return ()


def values_by_tag(run: RunData, how: Measure, own: Measurement) -> dict[str, Measurement]:
    """What a run has to offer: its `own` value, and its values by the less preferred tags of the return."""
    own_tag = own.source.return_tag if own.source else None
    if own_tag is None or own.value is None:
        return {}
    values = {own_tag: own}
    for tag in filter(run.has_curve, _after(own_tag)):
        by_tag = replace(how, tag=tag)
        # Seedbed logs every episode, whereas a run's last running mean can be some episodes old.
        if how == Measure() and (tag == EPISODE_TAG or not run.has_foreign_logs):
            by_tag = LAST_EPISODES
        found = measure(run, by_tag)
        if found.value is not None:
            values[tag] = found
    return values


def curve_tags(run: RunData) -> list[str]:
    """The tags under which a run has a curve of its return."""
    own_tag = return_tag(run, as_curve=True)
    if own_tag is None or own_tag not in RETURN_TAGS:
        return []
    return [own_tag, *filter(run.has_curve, _after(own_tag))]


def _after(tag: str) -> tuple[str, ...]:
    return RETURN_TAGS[RETURN_TAGS.index(tag) + 1 :]
