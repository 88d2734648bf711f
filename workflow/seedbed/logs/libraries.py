"""What is known of each RL library's logs. An earlier name goes before a later one, also from library to library."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache

from seedbed.logs.column_names import SB3_STEPS, first_named
from seedbed.metrics import EPISODE_TAG, RETURN_TAG, RETURN_TAGS, ROLLOUT_TAG


@dataclass(frozen=True)
class Library:
    """A row of the table in docs/import-formats.md."""

    name: str
    # Its logs have a tag for each of these patterns. Only then do its returns and its `counter` count. A library whose
    # names speak for themselves has none.
    signs: tuple[str, ...] = ()
    # The names of its tables that are neither CSV nor JSON Lines, or that go before others of their folder.
    files: tuple[str, ...] = ()
    hidden_folder: str | None = None
    # Columns that can only mean the env steps of training so far.
    steps: tuple[str, ...] = ()
    # What its step counts, if not env steps.
    counter: str | None = None
    # If the steps of the first sign are further apart than this, they were converted to env steps.
    widest_gap: float = float("inf")
    # The mean return of an evaluation, that of the latest training episodes, and that of a single one.
    evaluation: tuple[str, ...] = ()
    rollout: tuple[str, ...] = ()
    episode: tuple[str, ...] = ()
    # Tags that are by env steps even where those rise by one, as they do if each episode is one step long.
    by_env_steps: tuple[str, ...] = ()
    # Tags of the episodes that it plays after training, and logs by their index.
    final_episodes: tuple[str, ...] = ()
    # The start of the tags that it logs by the number of the evaluation.
    numbered_evaluations: tuple[str, ...] = ()
    # It logs a value again under its tag and each of these endings, by this axis.
    copies: tuple[tuple[str, str], ...] = ()

    def has_signs_in(self, tags: Collection[str]) -> bool:
        return all(any(re.fullmatch(sign, tag) for tag in tags) for sign in self.signs)

    def names_of(self, own_tag: str) -> tuple[str, ...]:
        """Its names for one of Seedbed's tags of the return."""
        return {RETURN_TAG: self.evaluation, ROLLOUT_TAG: self.rollout, EPISODE_TAG: self.episode}[own_tag]


SECOND = "Second"
LIBRARIES = (
    Library("SB3", steps=(SB3_STEPS, "total_timesteps"), by_env_steps=RETURN_TAGS),
    Library(
        "Spinning Up",
        files=("progress.txt",),
        steps=("TotalEnvInteracts",),
        evaluation=("AverageTestEpRet",),
        rollout=("AverageEpRet",),
    ),
    Library(
        "rlkit",
        steps=("exploration/num steps total", "expl/num steps total", "Number of env steps total"),
        evaluation=(
            "evaluation/Average Returns",
            "eval/Average Returns",
            "evaluation/Returns Mean",
            "eval/Returns Mean",
            "Test Returns Mean",
        ),
        rollout=("exploration/Average Returns", "expl/Average Returns"),
    ),
    Library(
        "garage, rllab",
        steps=("TotalEnvSteps",),
        evaluation=("Average/AverageReturn", "Evaluation/AverageReturn"),
        rollout=("AverageReturn",),
    ),
    Library(
        "softlearning",
        steps=("total-samples",),
        evaluation=("evaluation/return-average", "evaluation/episode-reward-mean"),
    ),
    Library(
        "Dreamer",
        files=("metrics.jsonl",),
        evaluation=("eval_return", "eval_episode/score"),
        episode=("episode/score", "train_return"),
    ),
    Library(
        "RLlib",
        files=("result.json",),
        steps=("num_env_steps_sampled_lifetime", "timesteps_total", "num_env_steps_sampled"),
        evaluation=(
            "evaluation/env_runners/episode_return_mean",
            "evaluation/env_runners/episode_reward_mean",
            "evaluation/episode_reward_mean",
        ),
        rollout=(
            "env_runners/episode_return_mean",
            "env_runners/episode_reward_mean",
            "episode_reward_mean",
            "episode_return_mean",
        ),
    ),
    Library(
        "PyMARL, EPyMARL",
        files=("metrics.json", "info.json"),
        steps=("t_env",),
        evaluation=("test_return_mean", "test_total_return_mean"),
        rollout=("return_mean", "total_return_mean"),
    ),
    Library(
        "OpenAI Baselines",
        files=("progress.json",),
        steps=("misc/total_timesteps", "TimestepsSoFar", "total/steps"),
        evaluation=("eval_eprewmean", "eval/return"),
        rollout=("EpRewMean", "ep_reward_mean", "mean 100 episode reward", "rollout/return"),
    ),
    Library(
        "Tianshou",
        steps=("env_step",),
        evaluation=("test/return", "test/returns_stat/mean", "test/reward", "test_reward"),
    ),
    Library(
        "DrQ, DrQ-v2, TD-MPC2",
        steps=("true_step",),
        evaluation=("eval/episode_reward", "eval/episode_return"),
        episode=("train/return", "train/episode_reward"),
    ),
    Library(
        "CleanRL",
        evaluation=("eval/episodic_return",),
        episode=("charts/episodic_return",),
        by_env_steps=("charts/episodic_return",),
        final_episodes=("eval/episodic_return", "eval/episodic_length"),
    ),
    Library("TorchRL", evaluation=("eval/reward", "eval_reward")),
    Library("ML-Agents", rollout=("Environment/Cumulative Reward",)),
    Library("MAPPO", evaluation=("eval_average_episode_rewards",), rollout=("average_episode_rewards",)),
    Library(
        "rsl_rl",
        signs=("Train[/_]mean_reward|Perf/total_fps",),
        counter="Iteration",
        widest_gap=100,
        rollout=("Train/mean_reward", "Train_mean_reward"),
        copies=(("time", SECOND),),
    ),
    # It counts a step of all its envs as one.
    Library("skrl", signs=("Reward / .*",), counter="Vector step", rollout=("Reward / Total reward (mean)",)),
    Library(
        "rl_games",
        rollout=("rewards/step", "rewards/frame", "rewards0/frame"),
        copies=(("time", SECOND), ("iter", "Iteration")),
    ),
    Library("Sample Factory", signs=("reward/reward",), hidden_folder=".summary", rollout=("reward/reward",)),
    Library(
        "Stoix, Mava",
        evaluation=("evaluator/episode_return/mean", "eval/mean_episode_return"),
        rollout=("actor/episode_return/mean",),
        numbered_evaluations=("evaluator/",),
    ),
    Library(
        "JaxMARL",
        evaluation=("test_returned_episode_returns",),
        rollout=("returned_episode_returns",),
    ),
    Library(
        "pfrl",
        signs=("(eval/)?median", "(eval/)?stdev", "elapsed|extras/meanplusstdev"),
        files=("scores.txt",),
        evaluation=("mean", "eval/mean"),
    ),
    Library(
        "d3rlpy",
        signs=("metrics/(environment|evaluation|rollout_return|time_algorithm_update)",),
        counter="Epoch",
        widest_gap=1,
        evaluation=("metrics/environment", "metrics/evaluation"),
        rollout=("metrics/rollout_return",),
    ),
)
ENV_STEPS = (
    *(name for library in LIBRARIES for name in library.steps),
    *("env_steps", "environment_steps", "num_env_steps", "num_timesteps"),
)


def return_aliases(tags: Collection[str]) -> dict[str, str]:
    """For each of Seedbed's tags of the return that a log lacks, the log's tag that means the same."""
    libraries = [library for library in LIBRARIES if library.has_signs_in(tags)]
    aliases = {}
    for own_tag in RETURN_TAGS:
        names = [name for library in libraries for name in library.names_of(own_tag)]
        if own_tag not in tags and (found := first_named(names, tags)):
            aliases[own_tag] = found
    return aliases


@cache
def own_return_tag(tag: str) -> str | None:
    """Seedbed's tag of the return that this is, be it by another library's name."""
    for own_tag in RETURN_TAGS:
        for library in LIBRARIES:
            names = library.names_of(own_tag)
            # Without the rest of the log, a name that needs signs counts only as the library spells it.
            if tag in (own_tag, *names) or (not library.signs and first_named(names, [tag])):
                return own_tag
    return None
