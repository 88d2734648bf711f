"""How each key of an env's `info` is reduced over an episode."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase

from seedbed.records import Record

IS_SUCCESS = "is_success"
# In the `info` of a team's step: the raw reward and the new `info` of each player that has either, as a pair by name.
PLAYER_STEPS = "seedbed.players"

# These match a key's words, in lower case and joined by underscores.
_TOTAL = re.compile(
    r"(^|_)(totals?|cumulative|cumulated|cumul|cum|cumsum|accumulated|accum|sum|elapsed|so_?far)(_|$)"
    r"|^(episode|episodic|ep)_"
)
_FLAG = re.compile(r"^(is|has)_|(^|_)(success|successful|succeeded)$|^solved$")
# As in `reward_success` or `steps_to_success`.
_QUANTITY = re.compile(r"(^|_)(rewards?|rew|r|bonus|n|num|to|until|since)_")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")


class Reduction(Record, frozen=True):
    """How a run or an evaluation made one number an episode of a key."""

    rule: str
    # Whether the key is true or false, and so is 0 in an episode that lacks it.
    is_flag: bool = False
    # Whether it is true or false, and yet its means leave out the episodes that lack it.
    is_where_given: bool = False

    @property
    def name(self) -> str:
        """What figures and tables call it. Values compare only if this is the same."""
        if self.is_where_given:
            return f"{self.rule} where given"
        return self.rule


# By key of `info`.
Reductions = dict[str, Reduction]


def given_rule(rules: Mapping[str, str], key: str) -> str | None:
    """The key's rule among an env's `info:` rules. An exact name beats a glob, and a longer glob a shorter."""
    if key in rules:
        return rules[key]
    globs = [glob for glob in rules if fnmatchcase(key, glob)]
    if not globs:
        return None
    longest = max(globs, key=lambda glob: (len(glob), glob))
    return rules[longest]


def reduction_of(rules: Mapping[str, str], key: str, is_boolean: bool = False) -> Reduction:
    """The reduction of a key under an env's `info:` rules.

    :param is_boolean: whether its values have a boolean type. A number is a flag only by its name, since a cost of
        0 or 1 a step must add up.
    """
    words = "_".join(_WORD.findall(key)).lower()
    is_total = _TOTAL.search(words) is not None
    is_named_as_flag = _FLAG.search(words) is not None and not _QUANTITY.search(words) and not is_total
    is_flag = is_boolean or is_named_as_flag
    if rule := given_rule(rules, key):
        return Reduction(rule, is_flag)
    if key == IS_SUCCESS:
        return Reduction("last", is_flag=True)
    if is_flag:
        return Reduction("max", is_flag=True)
    if is_total:
        return Reduction("last")
    if key.endswith(("count", "amount")):
        return Reduction("mean")
    return Reduction("sum")


def is_tag_of_a_flag(tag: str) -> bool:
    """Whether a tag's name alone shows that it is of a key that is true or false."""
    section, _, key = tag.partition("/")
    return section in ("eval", "episode") and (key == "success_rate" or reduction_of({}, key).is_flag)


def with_flags(episode: dict[str, float], reductions: Reductions) -> dict[str, float]:
    """An episode's row, with 0 for each key that is true or false and that it lacks."""
    for key, reduction in reductions.items():
        if reduction.is_flag and f"info/{key}" not in episode:
            episode = episode | {f"info/{key}": 0.0}
    return episode
