"""The tags under which the columns of episodes are logged, and where a user's tag goes if it is one of them."""

from functools import cache

# SB3's mean of `is_success` over the latest episodes of training.
ROLLOUT_SUCCESS = "rollout/success_rate"
_EPISODE_TAGS = {"return": "episode/return", "length": "episode/length"}
_EVALUATION_TAGS = {"return": "eval/mean_reward", "length": "eval/mean_ep_length"}


@cache
def episode_tag(column: str) -> str:
    """The tag of a column of `episodes.csv`."""
    return _tag(column, "episode", _EPISODE_TAGS)


def evaluation_tags(column: str) -> list[str]:
    """The tags of the mean of a column of `evaluations.csv`."""
    tags = [_tag(column, "eval", _EVALUATION_TAGS)]
    if column == "info/is_success":
        tags.append("eval/success_rate")  # SB3's name for it.
    return tags


def info_alias(tag: str) -> str:
    """The tag that a key of `info` takes when its usual one is in use."""
    return tag.replace("/", "/info_", 1)


def _tag(column: str, section: str, fixed_tags: dict[str, str]) -> str:
    if column in fixed_tags:
        return fixed_tags[column]
    tag = f"{section}/{column.removeprefix('info/')}"
    if tag in fixed_tags.values():
        return info_alias(tag)
    return tag


class EvalTags:
    """Gives each `eval/*` tag to one side, Seedbed's evaluations or the user's code, so that no series mixes the two.

    A key of `info` may appear late, so a tag belongs to the side that uses it first.
    """

    def __init__(self) -> None:
        self.is_ours = dict.fromkeys(_EVALUATION_TAGS.values(), True)

    def claim(self, column: str) -> list[str]:
        """The tags for the mean of a column in Seedbed's evaluations."""
        return [tag if self.is_ours.setdefault(tag, True) else info_alias(tag) for tag in evaluation_tags(column)]

    def for_user(self, tag: str) -> str:
        """The tag for a value that the user's code logs as `tag`."""
        if tag.startswith("eval/") and self.is_ours.setdefault(tag, False):
            return f"callback_{tag}"
        return tag
