"""Keeps PettingZoo's converters to the parallel API from dropping the rewards that a game gives through `last()`."""

from collections.abc import Iterator
from operator import attrgetter
from typing import Any


class RewardsFromLast:
    """Fills `rewards`, which is all that a converter reads, for a turn-based env that leaves it at 0."""

    # A converter reads these for each player and step, and `__getattr__` is several times slower.
    agents = property(attrgetter("env.agents"))
    agent_selection = property(attrgetter("env.agent_selection"))
    last = property(attrgetter("env.last"))
    observe = property(attrgetter("env.observe"))

    def __init__(self, env: Any) -> None:
        self.env = env

    def __getattr__(self, name: str) -> Any:
        if name == "env" or name.startswith("__"):  # Pickle asks for these before there is an env.
            raise AttributeError(name)
        return getattr(self.env, name)

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        self.env.reset(seed=seed, options=options)
        self.fills_rewards = False
        # What `last()` gave each player at its turns so far, and that plus what it would give now.
        self.collected = dict.fromkeys(self.env.possible_agents, 0.0)
        self.returns = dict(self.collected)
        self.rewards = self.env.rewards

    def step(self, action: Any) -> None:
        if not self.fills_rewards:
            self.collected[self.env.agent_selection] += self._waiting(self.env.agent_selection)
        self.env.step(action)
        self.rewards = self.env.rewards
        self.fills_rewards = self.fills_rewards or any(self.rewards.values())
        if self.fills_rewards:
            return
        returns = {player: collected + self._waiting(player) for player, collected in self.collected.items()}
        self.rewards = {player: returns[player] - self.returns[player] for player in returns}
        self.returns = returns

    def _waiting(self, player: Any) -> float:
        return float(getattr(self.env, "_cumulative_rewards", {}).get(player, 0.0))


def converters_in(env: Any) -> Iterator[Any]:
    """The converters from turn-based to parallel among an env's layers. Each holds its inner env as `aec_env`."""
    while env is not None:
        layer = getattr(env, "__dict__", {})
        if "aec_env" in layer:
            yield env
        env = layer.get("aec_env", layer.get("env"))
