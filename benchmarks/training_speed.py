"""Env steps per CPU second on one thread, at equal settings, seeds and evaluation, without the time of imports."""

import argparse
import contextlib
import io
import json
import sys
import time
from importlib.util import find_spec
from typing import Any

from common import in_new_process, print_header, print_row, scratch, spread

TUNED = {"n_steps": 32, "batch_size": 256, "gae_lambda": 0.8, "gamma": 0.98, "n_epochs": 20}
# Algorithm, env, envs, steps and params.
WORKS = {
    "PPO, CartPole, RL Zoo's settings": (
        "ppo",
        "CartPole-v1",
        8,
        20_480,
        TUNED | {"learning_rate": "lin_0.001", "clip_range": "lin_0.2"},
    ),
    "PPO, CartPole, defaults": ("ppo", "CartPole-v1", 1, 8192, {}),
    "PPO, Hopper, defaults": ("ppo", "Hopper-v5", 1, 6144, {}),
    "A2C, CartPole, 8 envs": ("a2c", "CartPole-v1", 8, 30_000, {}),
    "SAC, Pendulum": ("sac", "Pendulum-v1", 1, 800, {}),
}
# Seedbed always evaluates at the start and the end, so the others do as much: twice, one episode.
EPISODES = 1


def library(package: str, algo: str, env: str, n_envs: int, steps: int, params: dict[str, Any], seed: int) -> None:
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.utils import LinearSchedule

    params = {k: LinearSchedule(float(v[4:]), 0, 1) if isinstance(v, str) else v for k, v in params.items()}
    model = getattr(__import__(package), algo.upper())(
        "MlpPolicy", make_vec_env(env, n_envs, seed), seed=seed, **params
    )
    evaluate_policy(model, make_vec_env(env, seed=seed), EPISODES)
    evaluate_policy(model.learn(steps), make_vec_env(env, seed=seed), EPISODES)


def zoo(algo: str, env: str, n_envs: int, steps: int, params: dict[str, Any], seed: int) -> None:
    from rl_zoo3.train import train

    with scratch() as folder:
        (folder / "settings.yml").write_text(
            json.dumps({env: {"policy": "MlpPolicy", "n_envs": n_envs, "n_timesteps": steps} | params})
        )
        sys.argv = ["train", "--algo", algo, "--env", env, "--seed", str(seed), "--verbose", "0", "-f", str(folder)]
        sys.argv += [
            "--conf-file",
            str(folder / "settings.yml"),
            "--eval-freq",
            str(steps // 2),
            "--eval-episodes",
            str(EPISODES),
        ]
        train()


def seedbed(engine: str, algo: str, env: str, n_envs: int, steps: int, params: dict[str, Any], seed: int) -> None:
    from seedbed.config.experiment import expand
    from seedbed.pipeline.plan import plan_experiment
    from seedbed.store.run import StoredRun
    from seedbed.training.trainer import Trainer

    agent = {"engine": engine, "n_envs": n_envs, "params": params, "evaluation": {"every": 0, "episodes": EPISODES}}
    [run] = plan_experiment(
        expand({"name": "b", "seeds": [seed], "steps": steps, "envs": [env], "agents": {algo: agent}})
    ).runs
    with scratch() as folder:
        Trainer(StoredRun.create(folder, run.spec, run.options)).train()


def env_alone(_algo: str, env: str, _n_envs: int, steps: int, _params: Any, seed: int) -> None:
    import gymnasium

    made = gymnasium.make(env)
    made.reset(seed=seed)
    actions = [made.action_space.sample() for _ in range(50)]
    for step in range(steps):
        if any(made.step(actions[step % 50])[2:4]):
            made.reset()


def rates(work: str, repeats: int) -> dict[str, list[float]]:
    import torch

    algo, env, n_envs, steps, params = WORKS[work]
    contenders = {
        "plain": lambda *rest: library("stable_baselines3", *rest),
        "sb3": lambda *rest: seedbed("sb3", *rest),
        "fast": lambda *rest: seedbed("fast", *rest),
        "env": env_alone,
    }
    contenders |= {"zoo": zoo} if find_spec("rl_zoo3") else {}
    contenders |= {"sbx": lambda *rest: library("sbx", *rest)} if find_spec("sbx") and algo != "a2c" else {}
    found: dict[str, list[float]] = {name: [] for name in contenders}
    for seed in range(-1, repeats):
        for name, train in contenders.items():
            torch.distributions.Distribution.set_default_validate_args(True)  # Seedbed turns it off.
            started = time.process_time()
            with contextlib.redirect_stdout(io.StringIO()):
                # The first pass is a short warm-up that takes the lazy imports.
                train(
                    algo,
                    env,
                    n_envs,
                    16 if seed < 0 else steps,
                    params | ({"n_steps": 64} if seed < 0 else {}),
                    abs(seed),
                )
            found[name] += [steps / (time.process_time() - started)] * (seed >= 0)
    return found


def one_run(engine: str) -> None:
    work = WORKS["PPO, CartPole, RL Zoo's settings"]
    library("stable_baselines3", *work, 0) if engine == "plain" else seedbed(engine, *work, 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", default="", help="only works whose name holds this text")
    arguments = parser.parse_args()
    print_header("Work", "Plain SB3, steps/s", "RL Zoo", "SBX", "`engine: sb3`", "`engine: fast`", "Env alone")
    for work in (work for work in WORKS if arguments.only in work):
        found = in_new_process(rates, work, arguments.repeats).answer
        ratios = {
            name: [ours / plain for ours, plain in zip(each, found["plain"], strict=True)]
            for name, each in found.items()
        }
        forms = {
            "zoo": ".2f",
            "sbx": ".2f",
            "sb3": ".2f",
            "fast": ".1f" if min(ratios["fast"]) > 3 else ".2f",
            "env": ".0f",
        }
        cells = (spread(ratios[name], form) if name in ratios else "not run" for name, form in forms.items())
        print_row(work, spread(found["plain"], ",.0f", ""), *cells)
    peaks = {engine: in_new_process(one_run, engine).peak_mb for engine in ("plain", "sb3", "fast")}
    print_header("Peak memory, PPO on CartPole", "MB", "Against plain SB3")
    for engine, peak in peaks.items():
        print_row(engine, f"{peak:.0f}", f"{peak / peaks['plain']:.2f}×")
