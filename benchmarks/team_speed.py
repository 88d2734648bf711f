"""The team example's env steps per CPU second on one thread, as a share of those of its PettingZoo env alone.

The env and the runs take turns, so that the machine's drift falls on all alike. Imports are not timed.
"""

import argparse
import importlib
import time
from functools import partial
from pathlib import Path

from common import in_new_process, print_header, print_row, scratch, spread

EXAMPLE = Path(__file__).parents[1] / "examples" / "team" / "config.yaml"
ALONE = "Env alone"


def env_alone(spec, steps: int) -> None:
    env = importlib.import_module(spec.team).parallel_env(**spec.env_kwargs)
    env.reset(seed=0)
    actions = [{player: env.action_space(player).sample() for player in env.agents} for _ in range(50)]
    for step in range(steps):
        env.step(actions[step % 50])
        if not env.agents:
            env.reset()


def train(planned) -> None:
    from seedbed.runners.interface import TrainingJob
    from seedbed.runners.sb3.training.trainer import Trainer
    from seedbed.store.run import StoredRun

    with scratch() as folder:
        Trainer(TrainingJob(StoredRun.create(folder, planned.spec, planned.options))).train()


def contenders(engine: str, steps: int) -> dict:
    from seedbed.config.experiment import expand, load_experiment
    from seedbed.plan.plan import plan_experiment

    example = load_experiment([EXAMPLE]).raw
    agents = {name: example["agents"][name] | {"engine": engine} for name in ("ippo", "mappo")}
    config = {"name": "b", "seeds": 1, "steps": steps, "envs": example["envs"], "agents": agents}
    runs = plan_experiment(expand(config | {"evaluation": {"every": 0, "episodes": 1}})).runs
    return {ALONE: partial(env_alone, runs[0].spec, steps)} | {run.name.agent: partial(train, run) for run in runs}


def rates(engine: str, steps: int, repeats: int) -> dict[str, list[float]]:
    for run in contenders(engine, 1).values():
        run()
    found: dict[str, list[float]] = {}
    for name, run in list(contenders(engine, steps).items()) * repeats:
        started = time.process_time()
        run()
        found.setdefault(name, []).append(steps / (time.process_time() - started))
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--steps", type=int, default=8000, help="a multiple of the example's n_envs × n_steps")
    parser.add_argument("--engines", nargs="+", default=["fast", "sb3"])
    arguments = parser.parse_args()
    print_header("Engine", f"{ALONE}, steps/s", "Independent PPO", "MAPPO")
    for engine in arguments.engines:
        found = in_new_process(rates, engine, arguments.steps, arguments.repeats).answer
        alone = found.pop(ALONE)
        shares = [[100 * ours / limit for ours, limit in zip(own, alone, strict=True)] for own in found.values()]
        print_row(f"`{engine}`", spread(alone, ",.0f", ""), *(spread(each, ".0f", "%") for each in shares))
