"""Plays whole episodes with a policy, on fresh envs with seeds of their own."""

import copy
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from sb3_contrib.common.maskable.utils import get_action_masks
from stable_baselines3.common.vec_env import VecEnv

from seedbed.config.spec import EvaluationRequest, RunSpec
from seedbed.training.agents import Trained, algorithm_class, load_trained, uses_masks
from seedbed.training.envs.building import ended_episodes, layers, playing_envs
from seedbed.training.randomness import derived_seed, own_generators
from seedbed.training.recording.stats import ignoring_stats

Episode = dict[str, float]


@contextmanager
def _leaving_no_trace(model: Any, seed: int) -> Iterator[None]:
    # DQN explores with its action space's generator.
    actions, model.action_space = model.action_space, copy.deepcopy(model.action_space)
    model.action_space.seed(seed)
    try:
        with own_generators(seed), ignoring_stats():
            yield
    finally:
        model.action_space = actions


def play(
    spec: RunSpec,
    trained: Trained,
    episodes: int,
    purpose: str,
    on_frame: Callable[[VecEnv], bool] | None = None,
) -> list[Episode]:
    """Each env plays a fixed share of the episodes, since taking the first to end would favour short ones.

    `on_frame` sees the envs before each step, and ends the play by returning False.
    """
    model, seed, count = trained.model, derived_seed(purpose, spec.seed), min(episodes, spec.eval_n_envs)
    shares = [len(range(index, episodes, count)) for index in range(count)]
    played: list[list[Episode]] = [[] for _ in shares]
    masked = uses_masks(model)
    with (
        _leaving_no_trace(model, seed),
        closing(playing_envs(spec, count, seed, trained.statistics, for_video=on_frame is not None)) as env,
    ):
        core, observations, state, dones = layers(env)[-1], env.reset(), None, np.ones(count, bool)
        while episodes and (on_frame is None or on_frame(env)):
            masks = {"action_masks": get_action_masks(env)} if masked else {}
            actions, state = model.predict(observations, state, dones, spec.eval_deterministic, **masks)
            observations, _, dones, infos = env.step(actions)
            for index, episode in ended_episodes(core, infos, dones):
                if len(played[index]) < shares[index]:
                    played[index].append(episode)
                    episodes -= 1
    return [episode for share in played for episode in share]


def column_means(episodes: list[Episode]) -> dict[str, float]:
    """Each column's mean over the episodes that have it."""
    columns = dict.fromkeys(column for episode in episodes for column in episode)
    return {name: float(np.mean([episode[name] for episode in episodes if name in episode])) for name in columns}


def final_evaluation(spec: RunSpec, folder: Path, request: EvaluationRequest) -> dict[str, float]:
    """Plays the saved model in `folder`, on seeds that had no part in choosing the best model."""
    with own_generators(spec.seed):
        trained = load_trained(
            algorithm_class(spec), folder / ("best_model.zip" if request.model == "best" else "model.zip")
        )
    changed = replace(spec, env_kwargs=spec.env_kwargs | request.kwargs, eval_deterministic=request.deterministic)
    return column_means(play(changed, trained, request.episodes, "final"))
