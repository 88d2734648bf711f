"""The bounds of returns on Gymnasium's own envs."""

from typing import NamedTuple

from seedbed.config.schema.envs import Env
from seedbed.config.spec import RunSpec


class StockEnv(NamedTuple):
    # An end is left open unless policies come near it: a far-off bound would only widen intervals.
    low: float | None
    high: float | None
    # The steps in its longest episode.
    time_limit: int


STOCK_ENVS = {
    "Acrobot-v1": StockEnv(-500.0, 0.0, 500),
    "CarRacing-v3": StockEnv(None, 1000.0, 1000),
    "CartPole-v0": StockEnv(0.0, 200.0, 200),
    "CartPole-v1": StockEnv(0.0, 500.0, 500),
    "FrozenLake-v1": StockEnv(0.0, 1.0, 100),
    "FrozenLake8x8-v1": StockEnv(0.0, 1.0, 200),
    "InvertedDoublePendulum-v4": StockEnv(0.0, 10_000.0, 1000),
    "InvertedDoublePendulum-v5": StockEnv(0.0, 10_000.0, 1000),
    "InvertedPendulum-v4": StockEnv(0.0, 1000.0, 1000),
    "InvertedPendulum-v5": StockEnv(0.0, 1000.0, 1000),
    "MountainCar-v0": StockEnv(-200.0, 0.0, 200),
    "MountainCarContinuous-v0": StockEnv(None, 100.0, 999),
    "Pendulum-v1": StockEnv(None, 0.0, 200),
    "Pusher-v4": StockEnv(None, 0.0, 100),
    "Pusher-v5": StockEnv(None, 0.0, 100),
    "Reacher-v4": StockEnv(None, 0.0, 50),
    "Reacher-v5": StockEnv(None, 0.0, 50),
    "Taxi-v3": StockEnv(None, 20.0, 200),
    "Taxi-v4": StockEnv(None, 20.0, 200),
}


def stock_env(name: str, env: Env, specs: list[RunSpec]) -> StockEnv | None:
    """None for any other env, and if its entry or one of the specs that train on it changes the task."""
    stock = STOCK_ENVS.get(env.id or name)
    if stock is None or env.entry_point or env.team:
        return None
    changes = [(env.kwargs, env.wrappers), *((spec.env_kwargs, spec.env_wrappers) for spec in specs)]
    if any(kwargs.keys() - {"render_mode"} or wrappers for kwargs, wrappers in changes):
        return None
    if any(spec.eval_max_episode_steps < stock.time_limit for spec in specs):
        return None
    return stock
