"""Env steps per CPU second on one thread, at equal settings, seeds and evaluation, without the time of imports.

Each contender has its own process. They take short turns on one core, so that the machine's drift falls on all alike.
"""

import argparse
import contextlib
import io
import itertools
import json
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from functools import partial
from importlib.util import find_spec
from threading import Barrier, BrokenBarrierError, Event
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
# The kernel's own turns are so short that refilling the caches would cost some contenders a quarter of their speed.
TURN_SECONDS = 0.25


def _model(package: str, algo: str, env: str, n_envs: int, params: dict[str, Any], seed: int) -> Any:
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.utils import LinearSchedule

    params = {k: LinearSchedule(float(v[4:]), 0, 1) if isinstance(v, str) else v for k, v in params.items()}
    return getattr(__import__(package), algo.upper())("MlpPolicy", make_vec_env(env, n_envs, seed), seed=seed, **params)


def _learn(model: Any, env: str, steps: int, seed: int) -> None:
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy

    evaluate_policy(model, make_vec_env(env, seed=seed), EPISODES)
    evaluate_policy(model.learn(steps), make_vec_env(env, seed=seed), EPISODES)


def plain(algo: str, env: str, n_envs: int, steps: int, params: dict[str, Any], seed: int) -> None:
    _learn(_model("stable_baselines3", algo, env, n_envs, params, seed), env, steps, seed)


def compiled_sbx(algo: str, env: str, n_envs: int, steps: int, params: dict[str, Any], seed: int) -> Callable[[], None]:
    """JAX compiles anew for each model, so this takes the model's first updates, and gives the run to be timed."""
    model = _model("sbx", algo, env, n_envs, params, seed)
    _learn(model, env, getattr(model, "learning_starts", 0) + 2 * getattr(model, "n_steps", 1) * n_envs, seed)
    return partial(_learn, model, env, steps, seed)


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
    from seedbed.plan.plan import plan_experiment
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


CONTENDERS: dict[str, Callable[..., None]] = {
    "plain": plain,
    "zoo": zoo,
    "sb3": partial(seedbed, "sb3"),
    "fast": partial(seedbed, "fast"),
    "env": env_alone,
}


def contend(
    name: str, work: str, repeats: int, start: Barrier, plain_ends: Sequence[Event], timed: list[int]
) -> list[float]:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    algo, env, n_envs, steps, params = WORKS[work]
    found = []
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            if name != "sbx":  # A short warm-up takes the lazy imports.
                CONTENDERS[name](algo, env, n_envs, 16, params | {"n_steps": 64}, 0)
            for seed in range(repeats):
                arguments = (*WORKS[work], seed)
                run = compiled_sbx(*arguments) if name == "sbx" else partial(CONTENDERS[name], *arguments)
                start.wait()
                timed.append(os.getpid())
                started, runs = time.process_time(), 0
                # The quick ones go again, to span the same time as plain SB3.
                while not runs or (name in ("fast", "env") and not plain_ends[seed].is_set()):
                    run()
                    runs += 1
                found.append(runs * steps / (time.process_time() - started))
                timed.remove(os.getpid())
                if name == "plain":
                    plain_ends[seed].set()
                start.wait()
    except BaseException:
        start.abort()
        for end in plain_ends:
            end.set()
        raise
    return found


def give_turns(timed: list[int], running: Collection[Future]) -> None:
    for turn in itertools.count():
        if all(each.done() for each in running):
            return
        workers = sorted(timed[:])
        paused = [pid for index, pid in enumerate(workers) if index != turn % len(workers)]
        try:
            for pid in paused:
                os.kill(pid, signal.SIGSTOP)
            time.sleep(TURN_SECONDS)
        finally:
            for pid in paused:
                os.kill(pid, signal.SIGCONT)


def rates(work: str, repeats: int) -> dict[str, list[float]]:
    names = [name for name in CONTENDERS if name != "zoo" or find_spec("rl_zoo3")]
    names += ["sbx"] if find_spec("sbx") and WORKS[work][0] != "a2c" else []
    with multiprocessing.Manager() as manager, ProcessPoolExecutor(len(names)) as pool:
        signals = manager.Barrier(len(names)), [manager.Event() for _ in range(repeats)]
        timed = manager.list()
        running = {name: pool.submit(contend, name, work, repeats, *signals, timed) for name in names}
        give_turns(timed, running.values())
        for each in running.values():
            if not isinstance(each.exception(), BrokenBarrierError):  # That only follows another's failure.
                each.result()
        return {name: each.result() for name, each in running.items()}


def one_run(engine: str) -> None:
    work = WORKS["PPO, CartPole, RL Zoo's settings"]
    plain(*work, 0) if engine == "plain" else seedbed(engine, *work, 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", default="", help="only works whose name holds this text")
    arguments = parser.parse_args()
    print_header("Work", "Plain SB3, steps/s", "RL Zoo", "SBX", "`engine: sb3`", "`engine: fast`", "Env alone")
    for work in (work for work in WORKS if arguments.only in work):
        found = in_new_process(rates, work, arguments.repeats).answer
        ratios = {
            name: [ours / theirs for ours, theirs in zip(each, found["plain"], strict=True)]
            for name, each in found.items()
        }
        forms = {
            "zoo": ".2f",
            "sbx": ".2f",
            "sb3": ".2f",
            "fast": ".1f" if min(ratios["fast"]) > 3 else ".2f",
            "env": ".0f",
        }
        cells = (spread(ratios[name], form) if name in ratios else "–" for name, form in forms.items())
        print_row(work, spread(found["plain"], ",.0f", ""), *cells)
    peaks = {engine: in_new_process(one_run, engine).peak_mb for engine in ("plain", "sb3", "fast")}
    print_header("Peak memory, PPO on CartPole", "MB", "Against plain SB3")
    for engine, peak in peaks.items():
        print_row(engine, f"{peak:.0f}", f"{peak / peaks['plain']:.2f}×")
