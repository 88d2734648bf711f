"""The ways to train that `training_speed` compares. Each prepares a run of one work, and gives the part to be timed."""

import json
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.util import find_spec
from typing import Any

from common import scratch
from seedbed.runners.interface import TrainingJob

# Seedbed always evaluates at the start and the end, so the others do as much: twice, one episode.
EPISODES = 1

Run = Callable[[], None]


@dataclass(frozen=True)
class Work:
    algo: str
    env: str
    steps: int
    n_envs: int = 1
    normalize: bool = False
    # Seedbed then takes the id's own vector env. SB3 and its kin still have single envs.
    batched: bool = False
    params: dict[str, Any] = field(default_factory=dict)
    # The same work in RLtools' terms, where it has the algorithm for such actions.
    rltools: dict[str, Any] | None = None

    def shortened(self) -> "Work":
        """Just past the first update, to take the lazy imports."""
        if self.algo in ("ppo", "a2c"):
            return replace(self, steps=16, params=self.params | {"n_steps": 64})
        return replace(self, steps=self.params.get("learning_starts", 100) + 8)


def _model(package: str, work: Work, seed: int) -> Any:
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.utils import LinearSchedule
    from stable_baselines3.common.vec_env import VecNormalize

    params = {k: LinearSchedule(float(v[4:]), 0, 1) if isinstance(v, str) else v for k, v in work.params.items()}
    env = make_vec_env(work.env, work.n_envs, seed)
    algorithm = getattr(__import__(package), work.algo.upper())
    return algorithm("MlpPolicy", VecNormalize(env) if work.normalize else env, seed=seed, **params)


def _learn(model: Any, work: Work, seed: int) -> None:
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy

    evaluate_policy(model, make_vec_env(work.env, seed=seed), EPISODES)
    evaluate_policy(model.learn(work.steps), make_vec_env(work.env, seed=seed), EPISODES)


def plain(work: Work, seed: int) -> Run:
    return lambda: _learn(_model("stable_baselines3", work, seed), work, seed)


def sbx(work: Work, seed: int) -> Run:
    """JAX compiles anew for each model, so the model's first updates are not timed."""
    model = _model("sbx", work, seed)
    first_steps = getattr(model, "learning_starts", 0) + 8 + 2 * getattr(model, "n_steps", 1) * work.n_envs
    _learn(model, replace(work, steps=first_steps), seed)
    return partial(_learn, model, work, seed)


def rltools(work: Work, seed: int) -> Run:
    """It compiles the settings into C++, which is not timed. It neither logs nor evaluates here."""
    import gymnasium
    import rltools

    def make_env() -> Any:
        env = gymnasium.wrappers.RescaleAction(gymnasium.make(work.env), -1, 1)
        env.reset(seed=seed)
        return env

    limit = {"TOTAL_STEP_LIMIT" if work.algo == "ppo" else "STEP_LIMIT": work.steps}
    name = f"seedbed_{work.steps}"
    algorithm = getattr(rltools, work.algo.upper())
    module = algorithm(make_env, interface_name=name, enable_evaluation=False, **limit, **work.rltools)

    def run() -> None:
        state = module.State(seed)
        for _ in range(math.ceil(work.steps / work.rltools.get("ON_POLICY_RUNNER_STEPS_PER_ENV", 1))):
            state.step()

    return run


def rejax(work: Work, seed: int) -> Run:
    """JAX compiles the whole training with gymnax's env, which is not timed. It neither logs nor evaluates here."""
    import jax
    from rejax import PPO

    params = {"n_steps": 2048, "batch_size": 64, "n_epochs": 10} | work.params
    algorithm = PPO.create(
        env=work.env,
        total_timesteps=work.steps,
        eval_freq=work.steps,
        num_envs=work.n_envs,
        num_steps=params["n_steps"],
        num_minibatches=work.n_envs * params["n_steps"] // params["batch_size"],
        num_epochs=params["n_epochs"],
        agent_kwargs={"activation": "tanh"},
    ).replace(eval_callback=lambda *_: ())
    key = jax.random.PRNGKey(seed)
    train = jax.jit(algorithm.train).lower(key).compile()
    return lambda: jax.block_until_ready(train(key))


def zoo(work: Work, seed: int) -> Run:
    from rl_zoo3.train import train

    def run() -> None:
        settings = {
            "policy": "MlpPolicy",
            "n_envs": work.n_envs,
            "n_timesteps": work.steps,
            "normalize": work.normalize,
        }
        with scratch() as folder:
            (folder / "settings.yml").write_text(json.dumps({work.env: settings | work.params}))
            sys.argv = ["train", "--algo", work.algo, "--env", work.env, "--seed", str(seed), "--verbose", "0"]
            sys.argv += ["-f", str(folder), "--conf-file", str(folder / "settings.yml")]
            sys.argv += ["--eval-freq", str(work.steps // 2), "--eval-episodes", str(EPISODES)]
            train()

    return run


def seedbed(engine: str, work: Work, seed: int) -> Run:
    from seedbed.config.experiment import expand
    from seedbed.plan.plan import plan_experiment
    from seedbed.runners.sb3.training.trainer import Trainer
    from seedbed.store.run import StoredRun

    agent = {"engine": engine, "n_envs": work.n_envs, "normalize": work.normalize, "params": work.params}
    envs = {work.env: {"batched": True} if work.batched else {}}
    config = {"name": "b", "seeds": [seed], "steps": work.steps, "envs": envs, "agents": {work.algo: agent}}
    [planned] = plan_experiment(expand(config | {"evaluation": {"every": 0, "episodes": EPISODES}})).runs

    def run() -> None:
        with scratch() as folder:
            Trainer(TrainingJob(StoredRun.create(folder, planned.spec, planned.options))).train()

    return run


def env_alone(work: Work, seed: int) -> Run:
    import gymnasium

    def run() -> None:
        env = gymnasium.make(work.env)
        env.reset(seed=seed)
        actions = [env.action_space.sample() for _ in range(50)]
        for step in range(work.steps):
            if any(env.step(actions[step % 50])[2:4]):
                env.reset()

    def run_batched() -> None:
        env = gymnasium.make_vec(work.env, work.n_envs)
        env.reset(seed=seed)
        actions = [env.action_space.sample() for _ in range(50)]
        for step in range(work.steps // work.n_envs):
            env.step(actions[step % 50])

    return run_batched if work.batched else run


CONTENDERS: dict[str, Callable[[Work, int], Run]] = {
    "Plain SB3": plain,
    "RL Zoo": zoo,
    "SBX": sbx,
    "RLtools": rltools,
    "Rejax": rejax,
    "`engine: sb3`": partial(seedbed, "sb3"),
    "`engine: fast`": partial(seedbed, "fast"),
    "Env alone": env_alone,
}


def can_do(name: str, work: Work) -> bool:
    """Whether a contender is installed, and has the algorithm."""
    if name == "SBX":
        return find_spec("sbx") is not None and work.algo != "a2c"
    if name == "RLtools":
        return find_spec("rltools") is not None and work.rltools is not None
    if name == "Rejax":
        return find_spec("rejax") is not None and (work.algo, work.env) == ("ppo", "CartPole-v1")
    return name != "RL Zoo" or find_spec("rl_zoo3") is not None
