"""What to tell a user whose logs have no tag that is known as the return."""

import json
import re
from collections.abc import Collection

from seedbed.errors import truncated_list

# The likelier first.
_RETURN_WORDS = ("return", "rew", r"(\b|_)ret(\b|_)", "score", "success|win|won")
_NO_RETURN = re.compile(r"loss|(\b|_)(std|stdev|var|min|max|len|length)(\b|_)|[/_](time|iter)$", re.IGNORECASE)
_EVALUATION = re.compile("eval|test", re.IGNORECASE)


def likely_returns(tags: Collection[str]) -> list[str]:
    """The tags whose names suggest a return, the likeliest first."""
    found = [tag for word in _RETURN_WORDS for tag in tags if re.search(word, tag, re.IGNORECASE)]
    found = [tag for tag in dict.fromkeys(found) if not _NO_RETURN.search(tag)]
    return sorted(found, key=lambda tag: not _EVALUATION.search(tag))


def unknown_return_message(tags: Collection[str], where: str) -> str:
    """Sentences that offer the likely tags, and the lines that choose one.

    :param tags: all that the run has logged.
    :param where: the place in the config that takes the keys of an import, such as "the import".
    """
    likely = likely_returns(tags)
    if likely:
        offer, tag = f"Likely ones are: {truncated_list(likely)}.", likely[0]
    else:
        offer, tag = f"It has: {truncated_list(tags, 30)}.", "TAG"
    own_tag = "eval/mean_reward" if _EVALUATION.search(tag) else "rollout/ep_rew_mean"
    if not re.fullmatch(r"[A-Za-z][\w/.-]*", tag):
        tag = json.dumps(tag, ensure_ascii=False)
    return (
        f"No tag is known as the return. {offer} In {where}, write `tags: {{{tag}: {own_tag}}}` to score and "
        f"draw it beside other agents, or `score: {{tag: {tag}}}` for the score alone."
    )
