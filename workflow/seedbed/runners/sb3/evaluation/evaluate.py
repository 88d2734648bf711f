"""Plays whole episodes with a policy, on fresh envs with seeds of their own."""

import copy
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sb3_contrib.common.maskable.utils import get_action_masks
from stable_baselines3.common.vec_env import VecEnv

from seedbed.config.requests import EvaluationRequest
from seedbed.config.spec import split_call
from seedbed.info_keys import Reductions, with_flags
from seedbed.runners.sb3.envs.building import EnvPurpose, evaluation_envs, training_envs
from seedbed.runners.sb3.envs.core import core_of, layers
from seedbed.runners.sb3.evaluation.seed_probe import evaluation_copies
from seedbed.runners.sb3.evaluation.transfer import outline, require_playable, stats_for_test, without_critic_state
from seedbed.runners.sb3.files import MODELS
from seedbed.runners.sb3.model.agents import TrainedModel, algorithm_class, load_trained, plain_class, uses_masks
from seedbed.runners.sb3.model.state_critic import drop_state
from seedbed.runners.sb3.randomness import derived_seed, own_generators
from seedbed.runners.sb3.recording.episodes import Episode, column_means
from seedbed.runners.sb3.spec import Sb3Spec
from seedbed.runners.stats import ignoring_stats
from seedbed.store.result import CUT_SHARE, EvaluationResult
from seedbed.usercode.importing import import_object
from seedbed.usercode.modules import own_modules


class EvalResult(NamedTuple):
    # As the envs gave them, so one may lack a flag that another has.
    episodes: list[Episode]
    reductions: Reductions
    # How many of them `max_episode_steps` ended.
    cut: int


def evaluate_policy(
    spec: Sb3Spec,
    trained: TrainedModel,
    episodes: int,
    purpose: str,
    on_frame: Callable[[VecEnv, list[Episode]], bool] | None = None,
) -> EvalResult:
    """Plays whole episodes, on seeds that follow from the purpose and the run's seed.

    Each env plays a fixed share of the episodes, since taking the first to end would favour short ones.
    `on_frame` sees the envs and the first one's ended episodes before each step, and ends the play by returning False.
    """
    model = trained.model
    seed = derived_seed(purpose, spec.seed)
    n_envs = min(episodes, spec.eval_n_envs)
    shares = [len(range(index, episodes, n_envs)) for index in range(n_envs)]
    played: list[list[Episode]] = [[] for _ in shares]
    remaining = episodes
    cut = 0
    reductions: Reductions = {}
    use = EnvPurpose.EVALUATION if on_frame is None else EnvPurpose.VIDEO
    masked = uses_masks(model)
    with (
        _leaving_no_trace(model, seed),
        getattr(model, "left_alone", nullcontext)(),
        closing(evaluation_envs(spec, n_envs, seed, trained.statistics, trained.wrapper_stats, use)) as env,
    ):
        _introduce(model, env)
        core = core_of(env)
        core.builds_infos = bool(spec.vec_wrappers)
        observations = env.reset()
        core.check_seen(observations)
        state = None
        dones = np.ones(env.num_envs, bool)
        while remaining:
            if on_frame is not None and not on_frame(env, played[0]):
                break
            masks = {"action_masks": get_action_masks(env)} if masked else {}
            actions, state = model.predict(observations, state, dones, spec.eval_deterministic, **masks)
            observations, _, dones, infos = env.step(actions)
            core.check_seen(observations, infos)
            for events in core.take_events():
                for ended in events.episodes:
                    if len(played[ended.env_index]) < shares[ended.env_index]:
                        played[ended.env_index].append(ended.row)
                        reductions = ended.reductions | reductions
                        cut += ended.was_cut
                        remaining -= 1
                        if len(played[ended.env_index]) == shares[ended.env_index]:
                            core.retire(ended.env_index)
    return EvalResult([episode for share in played for episode in share], reductions, cut)


def import_as_in_training(spec: Sb3Spec) -> None:
    """Imports the user's modules with the global generators as training had them, since a module may draw from them.

    Call it in a process that has imported none of those modules.
    """
    has_own_modules = any(next(own_modules(path), None) for path in spec.import_paths())
    with own_generators(spec.seed):
        # An env may import more as it is made, and may draw before the next module is imported.
        if has_own_modules and not spec.own_process:
            in_this_process = spec if spec.vec_env == "dummy" else replace(spec, vec_env="dummy", n_envs=1)
            training_envs(in_this_process).close()
        for path in [*spec.env_import_paths(), *(split_call(call)[0] for call in spec.callbacks), *spec.import_paths()]:
            import_object(path)


def load_with_env(spec: Sb3Spec, file: Path, keep_code: Callable[..., None]) -> tuple[Any, VecEnv]:
    """A plain SB3 model, and a vector env of one env that is wrapped and normalised as in training."""
    import_as_in_training(spec)
    with own_generators(spec.seed):
        trained = load_trained(plain_class(spec.algo), file)
    return trained.model, env_for(spec, trained, keep_code)


def env_for(spec: Sb3Spec, trained: TrainedModel, keep_code: Callable[..., None]) -> VecEnv:
    """The env that `seedbed.load` gives with a model."""
    vec_env = evaluation_envs(spec, 1, derived_seed("load", spec.seed), trained.statistics, trained.wrapper_stats)
    keep_code(layers(vec_env)[-1], "reset", "step_wait", "get_images")
    _introduce(trained.model, vec_env)
    return vec_env


def _introduce(model: Any, env: VecEnv) -> None:
    """A scripted policy must know whose turn it is."""
    if hasattr(model, "plays_on"):
        model.plays_on(env)


def final_evaluation(spec: Sb3Spec, folder: Path, request: EvaluationRequest) -> dict[str, float]:
    """The means of `evaluate_saved`."""
    return evaluate_saved(spec, folder / MODELS[request.model], request, may_probe=True).means


def evaluate_saved(spec: Sb3Spec, file: Path, request: EvaluationRequest, may_probe: bool) -> EvaluationResult:
    """See `evaluate_trained`."""
    with own_generators(spec.seed):
        trained = load_trained(algorithm_class(spec), file)
    return evaluate_trained(spec, trained, request, may_probe)


def evaluate_trained(
    spec: Sb3Spec, trained: TrainedModel, request: EvaluationRequest, may_probe: bool
) -> EvaluationResult:
    """Plays a request, and returns the mean of each column of its episodes.

    Its seeds had no part in choosing the best model.

    :param may_probe: whether the env may take steps that serve only to learn about it.
    """
    # A team's arguments may change its number of players.
    if request.is_other_task or (spec.team and request.kwargs):
        with own_generators(spec.seed), ignoring_stats():
            own, tested = outline(spec), outline(spec, request)
        require_playable(own, tested, request)
        wrapper_stats = stats_for_test(trained.wrapper_stats, own, tested)
        trained = replace(trained, statistics=drop_state(trained.statistics), wrapper_stats=wrapper_stats)
        spec = without_critic_state(spec)
    changed = replace(request.applied_to(spec), eval_deterministic=request.deterministic)
    changed = replace(changed, eval_n_envs=evaluation_copies(changed, request.episodes, may_probe))
    played = evaluate_policy(changed, trained, request.episodes, "final")
    means = column_means([with_flags(episode, played.reductions) for episode in played.episodes])
    if played.cut:
        means[CUT_SHARE] = played.cut / request.episodes
    return EvaluationResult(means, played.reductions)


@contextmanager
def _leaving_no_trace(model: Any, seed: int) -> Iterator[None]:
    # DQN explores with its action space's generator.
    action_space = model.action_space
    model.action_space = copy.deepcopy(action_space)
    model.action_space.seed(seed)
    try:
        with own_generators(seed), ignoring_stats():
            yield
    finally:
        model.action_space = action_space
