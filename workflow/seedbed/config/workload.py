"""Adds up what a config asks for before it is expanded, and refuses one that could not be planned."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from seedbed.config.schema.agents import Agent
from seedbed.config.schema.common import DEFAULT_SEEDS, MAX_RUNS, BudgetKeys
from seedbed.config.schema.envs import Env
from seedbed.config.schema.experiment import Config, GameConfig
from seedbed.config.schema.tuning import Tune
from seedbed.config.sizes import VALUE_SIZE, size_of
from seedbed.config.sweeps import count_combinations
from seedbed.config.validation import ConfigError
from seedbed.config.zoo.files import read_zoo_file

MAX_STAGES = 100
# Most trials stop at the cut, so a search trains up to about this many for each run of its budget.
_TRIALS_PER_RUN = 3
# Sections whose entries may have `seeds`.
_SECTIONS = ("envs", "agents", "games", "per_env", "roles", "ablate")
# Keys of a level that its runs do not hold. Those that multiply are counted by themselves.
_NOT_IN_A_RUN = (*_SECTIONS, "seeds", "sweep", "only", "imports", "analysis", "paper")


class Limit(NamedTuple):
    most: int
    # With a placeholder for the limit, in units or in MB.
    problem: str

    def error(self, place: str) -> ConfigError:
        return ConfigError(f"{place}: {self.problem.format(count=self.most, mb=self.most // 1_000_000)}")


ENVS = Limit(MAX_RUNS, "asks for over {count:,} envs. Use a smaller sweep.")
RUNS = Limit(
    MAX_RUNS,
    "asks for over {count:,} runs, with those of `tune` and `decide`. "
    "Use fewer seeds or rounds, a smaller sweep or a smaller `budget`.",
)
SCORES = Limit(1_000_000, "asks for over {count:,} scores, one for each run and test or metric. Use fewer of these.")
PAYOFFS = Limit(1_000_000, "asks for over {count:,} payoff cells. Use fewer seeds, rounds or members.")
COMPARISONS = Limit(100_000, "would compare over {count:,} pairs of agents. Set `analysis.baseline`.")
SETTINGS_SIZE = Limit(
    20_000_000,
    "the settings are over {mb} MB when written out for each agent and env. "
    "Put long data in a file, or use a smaller sweep.",
)
SPECS_SIZE = Limit(
    200_000_000,
    "the settings are over {mb} MB when written out for each run. Put long data in a file, or use fewer runs.",
)


def refuse_many_seeds(raw: dict[str, Any]) -> None:
    """Call this before validation, which makes a list of each count of seeds."""
    total = sum(_seed_count(level["seeds"]) for level in _levels(raw) if "seeds" in level)
    # A count that a more specific level replaces asks for no runs, so this leaves room.
    if total > 10 * MAX_RUNS:
        raise RUNS.error("seeds")


def refuse_large_workload(raw: dict[str, Any], config: Config) -> None:
    """Raises ConfigError if `config`, which was validated from `raw`, is past a limit."""
    workload = _Workload(raw, config)
    for name, agent in config.agents.items():
        workload.add_agent(name, agent)
    for name, game in config.games.items():
        workload.add_game(name, game)


@dataclass(frozen=True)
class _Level:
    """One level of the config. Where it has a sweep, the size and the seeds are means over the combinations."""

    combinations: int = 1
    size: float = 0
    # How many, if it sets them.
    seeds: float | None = None

    @property
    def size_with_seeds(self) -> float:
        return self.size + VALUE_SIZE * (self.seeds or 0)


class _Workload:
    """Running totals. The addition that passes a limit raises the error, which also bounds the time to count."""

    def __init__(self, raw: dict[str, Any], config: Config) -> None:
        self._raw = raw
        self._config = config
        self._totals: Counter[Limit] = Counter()
        self._agents_on_env: Counter[str] = Counter()
        self._zoo_size = cache(_zoo_size)
        self._top = _level("", raw, config)
        self._envs = {name: self._add_env(name, env) for name, env in config.envs.items()}

    def _add(self, limit: Limit, amount: float, place: str) -> None:
        self._totals[limit] += round(amount)
        if self._totals[limit] > limit.most:
            raise limit.error(place)

    def _add_env(self, name: str, env: Env) -> _Level:
        """A swept env is written out even if no agent trains on it."""
        place = f"envs.{name}.sweep" if env.sweep else f"envs.{name}"
        level = _level(name, entry_of(self._raw, "envs", name), env)
        label = self._config.analysis.labels.get(name)
        label_size = size_of(label.model_dump()) if label else 0
        self._add(ENVS, level.combinations, place)
        self._add(SETTINGS_SIZE, level.combinations * (level.size_with_seeds + label_size), place)
        return level

    def add_agent(self, name: str, agent: Agent) -> None:
        config, place = self._config, f"agents.{name}"
        raw_agent = entry_of(self._raw, "agents", name)
        own = _level(name, raw_agent, agent)
        trials = _trial_count(agent.tune) if agent.tune else 0
        variants = own.combinations * (1 + len(agent.ablate))
        ablated_size = size_of(agent.ablate) / len(agent.ablate) if agent.ablate else 0
        ablated_seeds = [_seed_count(changes["seeds"]) for changes in agent.ablate.values() if "seeds" in changes]
        swept_zoo_size = None
        if "zoo" in agent.sweep:
            swept_zoo_size = fmean(self._zoo_size(str(zoo), place) for zoo in agent.sweep["zoo"])
        # A name that is no env's is refused later.
        unknown = _Level()
        per_env = {}
        for env_name, settings in agent.per_env.items():
            per_env[env_name] = _level(env_name, entry_of(raw_agent, "per_env", env_name), settings)
            copies = self._envs.get(env_name, unknown).combinations
            self._add(SETTINGS_SIZE, copies * per_env[env_name].size_with_seeds, f"{place}.per_env")

        for env_name in agent.only or config.envs:
            env, override = self._envs.get(env_name, unknown), per_env.get(env_name, unknown)
            pairings = variants * env.combinations
            seeds = override.seeds or own.seeds or env.seeds or self._top.seeds or len(DEFAULT_SEEDS)
            if "seeds" in agent.sweep:
                seeds = own.seeds or seeds
            seeds = max([seeds, *ablated_seeds])
            most_seeds = max(seeds, config.decide.max_seeds) if config.decide else seeds
            runs = pairings * most_seeds + own.combinations * env.combinations * trials
            self._add(RUNS, runs, place)

            tests = config.envs[env_name].tests if env_name in config.envs else {}
            self._add(SCORES, pairings * most_seeds * (1 + len(tests) + len(config.metrics)), place)
            self._add_comparisons(env_name, variants, env.combinations)

            zoo = getattr(agent.per_env.get(env_name), "zoo", False) or agent.zoo
            size = self._top.size + env.size + own.size + override.size + ablated_size
            size += swept_zoo_size or self._zoo_size(str(zoo), place)
            self._add(SETTINGS_SIZE, pairings * (size + VALUE_SIZE * seeds), place)
            self._add(SPECS_SIZE, runs * size, place)

    def _add_comparisons(self, env_name: str, agents: int, envs: int) -> None:
        """Without a baseline, `decide` plans a test for each pair of agents on an env."""
        if self._config.decide and not self._config.analysis.baseline:
            pairs = agents * self._agents_on_env[env_name] + agents * (agents - 1) // 2
            self._agents_on_env[env_name] += agents
            self._add(COMPARISONS, envs * pairs, "decide")

    def add_game(self, name: str, game: GameConfig) -> None:
        place = f"games.{name}"
        raw_game = entry_of(self._raw, "games", name)
        seeds = len(game.seeds or ())
        members = (game.rounds + 1) * (game.population or 1)
        runs = 2 * members * seeds
        self._add(RUNS, runs, place)
        self._add(PAYOFFS, seeds * _payoff_cells(game), place)
        size = self._top.size + size_of(name) + size_of(raw_game | {"seeds": None})
        size += sum(self._zoo_size(str(role.zoo), f"{place}.roles.{key}") for key, role in game.roles.items())
        self._add(SETTINGS_SIZE, size, place)
        self._add(SPECS_SIZE, runs * size, place)


def entry_of(raw: dict[str, Any], section: str, name: str) -> dict[str, Any]:
    """An entry as the user wrote it. It is empty where the section is only a list of names."""
    entries = raw.get(section)
    if not isinstance(entries, dict):
        return {}
    return entries.get(name) or {}


def _level(name: str, raw: dict[str, Any], validated: BudgetKeys) -> _Level:
    sweep: dict[str, list[Any]] = getattr(validated, "sweep", {})
    size: float = size_of(name) + size_of({key: value for key, value in raw.items() if key not in _NOT_IN_A_RUN})
    # A swept value stands in the settings, and in the name.
    size += 2 * sum(size_of(key) + size_of(values) / len(values) for key, values in sweep.items())
    seeds: float | None = len(validated.seeds) if validated.seeds else None
    if "seeds" in sweep:
        seeds = fmean(map(_seed_count, sweep["seeds"]))
    # The product itself may be too large for a float.
    return _Level(min(count_combinations(sweep), MAX_RUNS + 1), size, seeds)


def _levels(raw: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The top level and each entry below it, of a config that has not been validated."""
    yield raw
    for section in _SECTIONS:
        if isinstance(raw.get(section), dict):
            for entry in raw[section].values():
                if isinstance(entry, dict):
                    yield from _levels(entry)


def _seed_count(seeds: Any) -> int:
    """How many seeds a `seeds` that has not been validated stands for. One that validation will refuse counts as 1."""
    if seeds is None:
        return len(DEFAULT_SEEDS)
    if isinstance(seeds, list):
        return max(len(seeds), 1)
    if isinstance(seeds, str) and seeds.isdecimal():
        seeds = float(seeds)
    if isinstance(seeds, int | float) and 1 <= seeds <= MAX_RUNS:
        return int(seeds)
    return 1


def _trial_count(tune: Tune) -> int:
    """The runs that a search counts as on each env. Planning also makes a run's spec of each choice, to check it."""
    choices = sum(len(values) for values in tune.space.values() if isinstance(values, list))
    if tune.cut is None:
        return max(tune.budget, choices)
    return max(_TRIALS_PER_RUN * tune.budget, choices)


def _payoff_cells(game: GameConfig) -> int:
    """Each member meets all of the other role's. In a population, it meets those of its own and the adjacent rounds."""
    trained = (game.rounds + 1) * (game.population or 1)
    pools = [len(role.initial) + (0 if role.fixed else trained) for role in game.roles.values()]
    if game.population and not any(role.fixed for role in game.roles.values()):
        return max(pools) * (min(pools) - trained + 3 * game.population)
    return pools[0] * pools[1]


def _zoo_size(zoo: str, place: str) -> int:
    """The size of the largest entry, if an agent's `zoo` names a file. The entries of RL Zoo's own files are small."""
    if not os.path.isfile(zoo):
        return 0
    return max(map(size_of, read_zoo_file(Path(zoo), place).entries.values()), default=0)
