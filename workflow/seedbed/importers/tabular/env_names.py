"""Tells the names of envs from those of agents, where a table of scores does not say which are which."""

import re
from collections.abc import Iterable

# Such as Hopper-v5, ALE/Pong-v5, dmc_walker_run or cheetah-run.
_LIKE_AN_ENV = re.compile(
    r".*-v\d+|(ale|atari|dmc|dmlab|minigrid)[-_/].*|.*[-_ ](run|walk|stand|swingup|easy|hard)"
    r"|ant|hopper|walker(2d)?|half.?cheetah|humanoid|swimmer|cartpole|pendulum|acrobot|lunar.?lander"
    r"|alien|amidar|asterix|boxing|breakout|freeway|pong|qbert|seaquest|space.?invaders",
    re.IGNORECASE,
)
_AGENT_WORDS = re.compile(
    r"[a-z]*(ppo|dqn|ddpg|trpo)|a[23]c|sac|td3|tqc|c51|iqn|der|spr|curl|drq|mpo|qmix|impala"
    r"|[a-z]*rainbow|dreamer(v\d)?|[a-z]*zero|ours|baseline|random|human"
)


def are_envs(names: Iterable[str], others: Iterable[str]) -> bool | None:
    """Whether `names` are the envs and `others` the agents. None if the names do not show it."""
    lead = _env_likeness(list(names)) - _env_likeness(list(others))
    return lead > 0 if lead else None


def _env_likeness(names: list[str]) -> float:
    """From -1, if all are like agents, to 1."""
    envs = sum(_LIKE_AN_ENV.fullmatch(name) is not None for name in names)
    agents = sum(any(map(_AGENT_WORDS.fullmatch, re.split(r"[\W_]+", name.lower()))) for name in names)
    return (envs - agents) / max(len(names), 1)
