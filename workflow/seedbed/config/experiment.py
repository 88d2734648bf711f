"""Loads a config and expands it into agents on envs."""

import itertools
import json
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from seedbed.config.defaults import with_defaults
from seedbed.config.layers import DEFAULT_SEEDS, Layer, make_spec, merge, resolve
from seedbed.config.models import Agent, AgentSettings, Config, Env, Game, Role
from seedbed.config.sections import MAX_RUNS, Budget
from seedbed.config.spec import RunSpec
from seedbed.config.validation import ConfigError, check_names, validate
from seedbed.config.yaml_file import parse_overrides, read_yaml
from seedbed.errors import UserError, suggest
from seedbed.names import folder_name


@dataclass(frozen=True)
class Pairing:
    """One agent on one env (or one role in a game), for all its seeds."""

    env_name: str
    agent_name: str
    place: str
    env: Env
    settings: AgentSettings
    spec: RunSpec
    swept: dict[str, Any] = field(default_factory=dict)
    family: str = ""


@dataclass
class Experiment:
    source: str
    config: Config
    pairings: list[Pairing] = field(default_factory=list)
    roles: list[Pairing] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def folder(self) -> Path:
        return Path(self.config.results_dir).expanduser() / folder_name(self.config.name)

    @property
    def store(self) -> Path:
        return Path(self.config.store_dir).expanduser() if self.config.store_dir else self.folder.parent / ".store"


@contextmanager
def errors_in(source: str) -> Iterator[None]:
    """Starts each line of a ConfigError with the file that it is about."""
    try:
        yield
    except ConfigError as error:
        raise UserError("\n".join(f"{source}: {line}" for line in str(error).splitlines())) from None


def load_experiment(paths: Sequence[Path], overrides: dict[str, Any] | None = None) -> Experiment:
    raw = read_yaml(paths[0])
    for layer in [*map(read_yaml, paths[1:]), parse_overrides(overrides or {})]:
        for section in ("envs", "agents", "games"):
            if isinstance(layer.get(section), dict) and isinstance(raw.get(section), dict | list):
                # Here a null removes an entry that an earlier file gave; elsewhere it means "with defaults".
                removed = {name for name in map(str, raw[section]) if layer[section].get(name, {}) is None}
                raw[section] = {n: _entry(raw, section, n) for n in map(str, raw[section]) if n not in removed}
                layer[section] = {name: entry for name, entry in layer[section].items() if name not in removed}
        raw = merge(raw, layer, null_removes=False)
    return expand(raw, " + ".join([*map(str, paths), *(["--config"] if overrides else [])]))


def expand(raw: dict[str, Any], source: str = "config") -> Experiment:
    with errors_in(source):
        config = validate(Config, raw)
        check_names("name", [config.name])
        check_names("envs", config.envs, reserved="all")
        check_names("games", config.games)
        if not (config.agents or config.imports or config.games):
            raise ConfigError("agents: there is nothing to do. Add agents (with envs and steps), imports or games.")
        if config.agents and not config.envs:
            raise ConfigError("envs: the agents have no env. Add one, such as `envs: [CartPole-v1]`.")
        for name, env in config.envs.items():
            env.id = None if env.entry_point else env.id or name
        experiment = Experiment(source, config)
        _refuse_too_many_runs(config)
        for name, agent in config.agents.items():
            experiment.pairings += _pairings(experiment, raw, name, agent)
        _check_agent_names(experiment.pairings)
        for name, game in config.games.items():
            experiment.roles += _roles(experiment, raw, name, game)
        experiment.warnings = list(dict.fromkeys(experiment.warnings))
    return experiment


def _entry(raw: dict[str, Any], section: str, name: str) -> dict[str, Any]:
    entries = raw.get(section)
    return (entries.get(name) if isinstance(entries, dict) else None) or {}


def _pick(raw: dict[str, Any], model: type[Budget]) -> dict[str, Any]:
    return {key: value for key, value in raw.items() if key in model.model_fields}


def _refuse_too_many_runs(config: Config) -> None:
    """Counts before expanding, so that a huge sweep is refused at once."""
    total = 0
    for agent in config.agents.values():
        combinations = math.prod(len(values) for values in agent.sweep.values())
        for name in agent.only or config.envs:
            levels = [agent.per_env.get(name), agent, config.envs.get(name), config]
            seeds = next((level.seeds for level in levels if level and level.seeds), DEFAULT_SEEDS)
            total += combinations * len(seeds)
            if total > MAX_RUNS:
                raise ConfigError(f"agents: asks for over {MAX_RUNS:,} runs. Use fewer seeds or a smaller sweep.")
    for name, game in config.games.items():
        total += 2 * (game.rounds + 1) * (game.population or 1) * len(game.seeds or config.seeds or DEFAULT_SEEDS)
        if total > MAX_RUNS:
            raise ConfigError(f"games.{name}: asks for over {MAX_RUNS:,} runs. Use fewer seeds or rounds.")


def _pairings(experiment: Experiment, raw: dict[str, Any], name: str, agent: Agent) -> Iterator[Pairing]:
    envs, place, raw_agent = experiment.config.envs, f"agents.{name}", _entry(raw, "agents", name)
    for key, named in (("only", agent.only or []), ("per_env", agent.per_env)):
        for env_name in named:
            if env_name not in envs:
                raise ConfigError(f"{place}.{key}: {env_name} is not in envs. {suggest(env_name, envs)}")
    if agent.only == []:
        raise ConfigError(f"{place}.only: names no env. Name one, or remove the key.")
    for values in itertools.product(*agent.sweep.values()):
        swept = dict(zip(agent.sweep, values, strict=True))
        sweep_layer = _nest(swept)
        validate(AgentSettings, sweep_layer, f"{place}.sweep")
        for env_name, env in envs.items():
            if agent.only is not None and env_name not in agent.only:
                continue
            layers: list[Layer] = [
                ("", _pick(raw, Budget)),
                (f"envs.{env_name}", _pick(_entry(raw, "envs", env_name), Budget)),
                (place, _pick(raw_agent, AgentSettings)),
                (f"{place}.per_env.{env_name}", _entry(raw_agent, "per_env", env_name)),
                (f"{place}.sweep", sweep_layer),
            ]
            settings = resolve(layers, name, place, env, experiment.warnings)
            spec = make_spec(settings, env, place)
            yield Pairing(env_name, _swept_name(name, swept), place, env, settings, spec, swept, name)


def _nest(dotted: dict[str, Any]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in dotted.items():
        for part in reversed(key.split(".")):
            value = {part: value}
        result = merge(result, value, null_removes=False)
    return result


def swept_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def _swept_name(name: str, swept: dict[str, Any]) -> str:
    ends = [key.rpartition(".")[2] for key in swept]
    labels = [end if ends.count(end) == 1 else key for key, end in zip(swept, ends, strict=True)]
    return "-".join([name, *(f"{label}={swept_text(v)}" for label, v in zip(labels, swept.values(), strict=True))])


def _check_agent_names(pairings: list[Pairing]) -> None:
    check_names("agents", (pairing.agent_name for pairing in pairings))
    seen = set()
    for pairing in pairings:
        if (pairing.env_name, pairing.agent_name) in seen:
            raise ConfigError(f"{pairing.place}: makes {pairing.agent_name} twice. Remove the repeated value or name.")
        seen.add((pairing.env_name, pairing.agent_name))


def _roles(experiment: Experiment, raw: dict[str, Any], name: str, game: Game) -> Iterator[Pairing]:
    if len(game.roles) != 2:
        raise ConfigError(f"games.{name}.roles: needs exactly two roles, not {len(game.roles)}.")
    if (game.method == "population") != (game.population is not None):
        raise ConfigError(f"games.{name}: `method: population` and `population: N` go together. Give both or neither.")
    check_names(f"games.{name}.roles", game.roles)
    game.seeds = game.seeds or experiment.config.seeds or DEFAULT_SEEDS
    env = Env(id=game.env, depends_on=game.depends_on, code_version=game.code_version)
    for role_name, role in game.roles.items():
        place = f"games.{name}.roles.{role_name}"
        _check_role(role, game, place)
        layers: list[Layer] = [
            ("", _pick(raw, Budget) | {"algo": "ppo"}),
            (place, {"steps": game.steps or experiment.config.steps or (1 if role.fixed else None)}),
            (place, _pick(_entry(_entry(raw, "games", name), "roles", role_name), AgentSettings)),
        ]
        settings = resolve(layers, role_name, place, env, experiment.warnings)
        for key in ("wrappers", "vec_wrappers", "env_kwargs"):
            if getattr(settings, key):
                raise ConfigError(
                    f"{place}.{key}: would not apply when a member plays as the opponent. "
                    "Wrap the game itself, in a function that `env:` names."
                )
        settings.stop.at_threshold = False
        yield Pairing(name, role_name, place, env, settings, make_spec(settings, env, place))


def _check_role(role: Role, game: Game, place: str) -> None:
    refusals = [
        (role.fixed and not role.initial, "fixed: needs members to keep. Add `initial: [random]`, or a model file."),
        (role.init_from, "init_from: in a game, list the model under `initial`."),
        (role.seeds, "seeds: both roles share their seeds. Move the key to the game."),
        (role.stop.at_threshold, "stop.at_threshold: in a game, use stop_at_win_rate."),
        (role.warm_start and game.method != "nash", "warm_start: applies to `method: nash`; others always go on."),
        (role.stop_at_win_rate and not game.payoff.win, "stop_at_win_rate: needs `payoff: {win: ...}` on the game."),
    ]
    for refused, message in refusals:
        if refused:
            raise ConfigError(f"{place}.{message}")


def resolved_config(experiment: Experiment) -> dict[str, Any]:
    """The config with sweeps, Zoo entries and every default written out."""

    def written(pairing: Pairing) -> dict[str, Any]:
        settings = pairing.settings.model_dump()
        return settings | {"params": with_defaults(pairing.spec.algo, settings["params"])}

    result = experiment.config.model_dump()
    result["envs"] = {
        name: env.model_dump(exclude=set(Budget.model_fields)) for name, env in experiment.config.envs.items()
    }
    by_agent: dict[str, dict[str, dict[str, Any]]] = {}
    for pairing in experiment.pairings:
        by_agent.setdefault(pairing.agent_name, {})[pairing.env_name] = written(pairing)
    result["agents"] = {}
    for name, by_env in by_agent.items():
        first = next(iter(by_env.values()))
        shared = {key: value for key, value in first.items() if all(each[key] == value for each in by_env.values())}
        per_env = {env: {k: v for k, v in each.items() if k not in shared} for env, each in by_env.items()}
        result["agents"][name] = shared | {"only": list(by_env), "per_env": per_env if len(shared) < len(first) else {}}
    for role in experiment.roles:
        result["games"][role.env_name]["roles"][role.agent_name] |= written(role) | {"seeds": None}
    return result
