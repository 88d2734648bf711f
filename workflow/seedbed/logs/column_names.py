"""The usual names of columns, beside those in `libraries.py`. In each list, an earlier name goes before a later one."""

import re
from collections.abc import Iterable

SB3_STEPS = "time/total_timesteps"
# Names of env steps that are also used for other things, such as updates or the length of an episode.
STEPS = (
    "frame",  # DrQ-v2, whose `step` counts actions that are each repeated
    "global_step",
    "trainer/global_step",
    "step",
    "total_steps",
    "total_step",
    "timesteps",
    "timestep",
    "steps",
    "num_steps",
    "total_frames",
    "num_frames",
    "frames",
)
# Such a column is in millions of steps, if its values are small.
STEPS_IN_MILLIONS = ("true_step",)
# A tracker's own step. It counts calls to log, unless the code gave a step with each.
TRACKER_STEP = "_step"
LOG_CALL = "Log call"
# The axis of a tracker's step that may count either.
TRACKER_AXIS = "Tracker step"
# The axis of the episodes that were played after training. They give a score, and no curve.
FINAL_EPISODE = "Final episode"
# Columns that count something other than env steps, with the name of their axis.
COUNTERS = {
    "training_iteration": "Iteration",
    "iteration": "Iteration",
    "iterations": "Iteration",
    "itr": "Iteration",
    "iter": "Iteration",
    "epoch": "Epoch",
    "epochs": "Epoch",
    "update": "Update",
    "updates": "Update",
    "nupdates": "Update",
    "generation": "Generation",
    "episode": "Episode",
    "episodes": "Episode",
}

WALL_TIMES = ("wall_time", "_timestamp")
# The column of values in a CSV that TensorBoard downloads.
TENSORBOARD_VALUE = "Value"
# A table with one of these and a column `value` has a row for each point.
TAGS = ("tag", "metric", "key", "variable")

# The columns that say which run a row belongs to.
RUN_NAMES = {
    "env": ("env", "env_id", "env_name", "environment", "task", "game"),
    "agent": ("agent", "agent_name", "algorithm", "algo", "alg", "method"),
    "seed": ("seed", "random_seed"),
    "run": ("run", "run_name", "run_id", "dir_name"),
}
FINAL_SCORES = ("score", "final_score", "return", "final_return", "reward", "mean_reward", "episode_reward", "value")

# Names that do not tell evaluation from training. They give a run its score, and stand in for no tag.
PLAIN_RETURNS = (
    *("episode_reward", "episode_return", "episodic_return", "return", "returns", "reward", "rewards", "rew", "score"),
    *("mean_reward", "reward_mean", "mean_return", "average_return", "return-average", "total_reward", "success"),
)
# What Ray and Dreamer put before each name in their event files.
_EVENT_PREFIXES = re.compile(r"^(ray/tune|scalars)/")
_SUMMARY = re.compile(r"(mean|median|average|avg|iqm|total|sum|std|min|max)( .*)?|.*[-_ ](std|sd|ci|err|error)")


def is_summary(name: str) -> bool:
    """Whether a row or a column of this name sums up others."""
    return _SUMMARY.fullmatch(name.casefold()) is not None


def column_key(name: str) -> str:
    """The form in which names are compared, so that `Global Step` is `global_step`. `_step` is not `step`."""
    name = name.strip().casefold()
    return name[:1] + re.sub(r"[\s_-]+", "", name[1:])


def first_named(names: Iterable[str], among: Iterable[str]) -> str | None:
    """Finds a column by any of its usual names, however it is spelt.

    :param names: in the order of preference.
    :param among: the columns or tags that a log has.
    """
    by_key: dict[str, str] = {}
    for each in among:
        by_key.setdefault(column_key(_EVENT_PREFIXES.sub("", each)), each)
    return next((by_key[key] for key in map(column_key, names) if key in by_key), None)
