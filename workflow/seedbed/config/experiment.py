"""Loads a config and expands it into agents on envs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from seedbed.config.ablations import Ablation, ablated_name
from seedbed.config.arguments import check_variables
from seedbed.config.atari import preset as atari_preset
from seedbed.config.env_sweeps import (
    SweptEnv,
    expand_env_sweeps,
    pooling_warnings,
    refuse_overridden_sweeps,
    swept_envs,
)
from seedbed.config.layers import Layer, make_spec, merge, resolve
from seedbed.config.presets import Preset
from seedbed.config.schema.agents import Agent, AgentSettings
from seedbed.config.schema.common import BudgetKeys
from seedbed.config.schema.envs import Env
from seedbed.config.schema.experiment import Config, RoleConfig
from seedbed.config.schema.tuning import Stage
from seedbed.config.secrets import Masker, secrets_of
from seedbed.config.sizes import refuse_oversized
from seedbed.config.spec import RunSpec
from seedbed.config.sweeps import as_shown, combinations, flatten, nest, overlap, swept_name
from seedbed.config.validation import ConfigError, check_names, validate
from seedbed.config.workload import MAX_STAGES, entry_of, refuse_large_workload, refuse_many_seeds
from seedbed.config.yaml_file import parse_overrides, read_yaml
from seedbed.errors import UserError, suggest
from seedbed.names import folder_name
from seedbed.runners.registry import runner_for
from seedbed.usercode.commits import Commit, commit_named


@dataclass(frozen=True)
class Pairing:
    """One agent on one env (or one role in a game), for all its seeds."""

    env_name: str
    agent_name: str
    # Where it stands in the config, for messages.
    place: str
    env: Env
    settings: AgentSettings
    spec: RunSpec
    # This agent's value for each key of its entry's `sweep`, without secrets.
    swept: dict[str, Any] = field(default_factory=dict)
    # The entry of `agents` that it comes from. A sweep makes several agents of one entry.
    entry: str = ""
    preset: Preset | None = None
    ablation: Ablation | None = None
    # Of `code`.
    commit: Commit | None = None

    @property
    def family(self) -> str:
        """Its name before a sweep adds to it. An ablation is swept as an entry of its own would be."""
        return ablated_name(self.entry, self.ablation.name) if self.ablation else self.entry


@dataclass(frozen=True)
class Experiment:
    """A validated config, with the settings of each agent on each env and of each role of its games."""

    # The files that the config came from, for messages.
    source: str
    config: Config
    pairings: list[Pairing]
    roles: list[Pairing]
    warnings: list[str]
    # The envs of `config` that a sweep made, by name.
    swept_envs: dict[str, SweptEnv] = field(default_factory=dict)
    # The config as it was written.
    raw: dict[str, Any] = field(default_factory=dict)

    @property
    def folder(self) -> Path:
        """The folder of the experiment's results."""
        return Path(self.config.results_dir).expanduser() / folder_name(self.config.name)

    @property
    def store(self) -> Path:
        """The folder of the run store."""
        if self.config.store_dir:
            return Path(self.config.store_dir).expanduser()
        return self.folder.parent / ".store"

    def secrets(self) -> list[str]:
        """The texts that nothing which is made to be sent may repeat. The specs add those of RL Zoo's files."""
        specs = [pairing.spec.to_dict() for pairing in [*self.pairings, *self.roles]]
        return list(secrets_of([self.config.model_dump(), specs]))


@contextmanager
def errors_in(source: str) -> Iterator[None]:
    """Turns a ConfigError of the block into a UserError.

    :param source: names the config's files, and starts each line of the message.
    """
    try:
        yield
    except ConfigError as error:
        raise UserError("\n".join(f"{source}: {line}" for line in str(error).splitlines())) from None


def load_experiment(paths: Sequence[Path], overrides: dict[str, Any] | None = None) -> Experiment:
    """Reads, validates and expands config files. See `read_configs`."""
    sources = [str(path) for path in paths]
    if overrides:
        sources.append("--config")
    return expand(read_configs(paths, overrides), " + ".join(sources))


def read_configs(paths: Sequence[Path], overrides: dict[str, Any] | None = None) -> dict[str, Any]:
    """Reads and merges config files.

    :param paths: a later one overrides those before it.
    :param overrides: the values of `--config`, as Snakemake hands them over. They override all files.
    """
    layers = [read_yaml(path) for path in paths]
    if overrides:
        layers.append(parse_overrides(overrides))
    return merge_configs(layers)


def merge_configs(layers: list[dict[str, Any]]) -> dict[str, Any]:
    """Merges one or more configs into a new one, in which a later one overrides those before it.

    In `envs`, `agents` and `games`, a null removes an entry that an earlier config gave. For a new entry it means "with
    defaults".
    """
    raw = dict(layers[0])
    for layer in map(dict, layers[1:]):
        for section in ("envs", "agents", "games"):
            if isinstance(layer.get(section), dict) and isinstance(raw.get(section), dict | list):
                earlier = dict.fromkeys(str(name) for name in raw[section])
                removed = {name for name, entry in layer[section].items() if entry is None and name in earlier}
                raw[section] = {name: entry_of(raw, section, name) for name in earlier if name not in removed}
                layer[section] = {name: entry for name, entry in layer[section].items() if name not in removed}
        raw = merge(raw, layer, null_removes=False)
    return raw


def expand(raw: dict[str, Any], source: str = "config") -> Experiment:
    """Validates a config, expands its sweeps, and resolves the settings of its agents and roles.

    :param raw: the config as it was written.
    :param source: names the config's files, and starts an error's message.
    """
    as_written = raw
    commit_named.cache_clear()
    refuse_oversized(raw, source)
    with errors_in(source):
        refuse_many_seeds(raw)
        config = _validated(raw)
        check_variables(raw)
        masker = Masker(secrets_of(raw))
        swept = swept_envs(config, masker)
        if swept:
            raw = expand_env_sweeps(raw, config, swept)
            config = _validated(raw)
        for name, env in config.envs.items():
            atari_preset.apply_to_env(env, f"envs.{name}")
        warnings = list(pooling_warnings(config, swept))
        pairings: list[Pairing] = []
        for name in config.agents:
            for ablation in [None, *config.agents[name].ablate]:
                pairings += _pairings(config, raw, name, ablation, swept, masker, warnings)
        _check_agent_names(pairings)
        _refuse_long_chains(pairings)
        roles: list[Pairing] = []
        for name in config.games:
            roles += _roles(config, raw, name, warnings)
        experiment = Experiment(source, config, pairings, roles, list(dict.fromkeys(warnings)), swept, as_written)
        for algo in dict.fromkeys(pairing.spec.algo for pairing in pairings):
            runner_for(algo).check_experiment([each for each in pairings if each.spec.algo == algo], experiment)
    return experiment


def _validated(raw: dict[str, Any]) -> Config:
    config = validate(Config, raw)
    refuse_large_workload(raw, config)
    return config


def _budget_in(raw: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in raw.items() if key in BudgetKeys.model_fields}


def _settings_in(entry: dict[str, Any], model: type[AgentSettings]) -> dict[str, Any]:
    """An agent's or a role's entry without the keys that its model adds to the settings."""
    added = model.model_fields.keys() - AgentSettings.model_fields.keys()
    return {key: value for key, value in entry.items() if key not in added}


def _pairings(
    config: Config,
    raw: dict[str, Any],
    name: str,
    ablation: str | None,
    env_points: dict[str, SweptEnv],
    masker: Masker,
    warnings: list[str],
) -> Iterator[Pairing]:
    """Expands an entry of `agents`, or one of its ablations: each combination of its sweep on each of its envs."""
    agent = config.agents[name]
    raw_agent = entry_of(raw, "agents", name)
    place = f"agents.{name}"
    _check_named_envs(agent, config.envs, place)
    wanted = set(agent.only or config.envs)
    envs = {env_name: env for env_name, env in config.envs.items() if env_name in wanted}
    family, own_place, changes = name, place, {}
    if ablation is not None:
        family, own_place = ablated_name(name, ablation), f"{place}.ablate.{ablation}"
        changes = nest(agent.ablate[ablation])
        envs = _ablated_envs(envs, changes.pop("only", None), env_points, own_place)
        validate(AgentSettings, changes, own_place)
    changed = flatten(changes)
    for swept, shown in zip(combinations(agent.sweep), combinations(as_shown(agent.sweep, masker)), strict=True):
        swept_settings = nest(swept)
        validate(AgentSettings, swept_settings, f"{place}.sweep")
        if key := overlap(changed, flatten(swept_settings)):
            raise ConfigError(f"{own_place}.{key}: is also in `sweep`, whose names would misstate it. Keep one.")
        ablated = None
        if ablation is not None:
            ablated = Ablation(ablation, swept_name(name, shown), masker.data(changed), agent.tune is not None)
        for env_name, env in envs.items():
            layers = [
                Layer("", _budget_in(raw)),
                Layer(f"envs.{env_name}", _budget_in(entry_of(raw, "envs", env_name))),
                Layer(place, _settings_in(raw_agent, Agent)),
                Layer(f"{place}.per_env.{env_name}", entry_of(raw_agent, "per_env", env_name)),
                Layer(f"{place}.sweep", swept_settings),
                Layer(own_place, changes),
            ]
            if env_name in env_points:
                refuse_overridden_sweeps(env_points[env_name], agents_layers=layers[2:])
            try:
                settings, preset, commit = resolve(layers, name, place, env, warnings)
                spec = make_spec(settings, env, place)
            except ConfigError as error:
                if ablation is None or own_place in str(error):
                    raise
                # The full agent has passed, so the fault is the ablation's.
                raise ConfigError(f"{own_place}: {error}") from None
            agent_name = swept_name(family, shown)
            yield Pairing(env_name, agent_name, own_place, env, settings, spec, shown, name, preset, ablated, commit)


def _ablated_envs(envs: dict[str, Env], only: Any, env_points: dict[str, SweptEnv], place: str) -> dict[str, Env]:
    """Those of the full agent's envs that an ablation's `only` names, be it by their sweep."""
    wanted = validate(Agent, {"only": only}, place).only or list(envs)
    names = {env: {env, env_points[env].entry if env in env_points else env} for env in envs}
    for name in wanted:
        if not any(name in own for own in names.values()):
            raise ConfigError(f"{place}.only: the full agent does not train on {name}. {suggest(name, envs)}")
    return {name: env for name, env in envs.items() if not names[name].isdisjoint(wanted)}


def _check_named_envs(agent: Agent, envs: dict[str, Env], place: str) -> None:
    """The models cannot check this, since an agent may name an env that a sweep makes."""
    for key, env_names in (("only", agent.only or []), ("per_env", agent.per_env)):
        for env_name in env_names:
            if env_name not in envs:
                raise ConfigError(f"{place}.{key}: {env_name} is not in envs. {suggest(env_name, envs)}")


def _check_agent_names(pairings: list[Pairing]) -> None:
    check_names("agents", (pairing.agent_name for pairing in pairings))
    seen = set()
    ablations = {name: each for each in pairings if each.ablation for name in (each.family, each.agent_name)}
    for pairing in pairings:
        for name in ablations.keys() & {pairing.family, pairing.agent_name}:
            if ablations[name].place != pairing.place:
                raise ConfigError(f"{ablations[name].place}: makes {name}, and so does {pairing.place}. Rename one.")
        if (pairing.env_name, pairing.agent_name) in seen:
            raise ConfigError(f"{pairing.place}: makes {pairing.agent_name} twice. Remove the repeated value or name.")
        seen.add((pairing.env_name, pairing.agent_name))


def _refuse_long_chains(pairings: list[Pairing]) -> None:
    """Planning follows the stages by recursion. A cycle or a missing stage is left for it to name."""
    earlier = {
        (pairing.env_name, pairing.agent_name): (stage.env or pairing.env_name, stage.agent)
        for pairing in pairings
        if isinstance(stage := pairing.settings.init_from, Stage)
    }
    for pairing in pairings:
        key = pairing.env_name, pairing.agent_name
        followed = set()
        while key in earlier and key not in followed:
            followed.add(key)
            key = earlier[key]
            if len(followed) > MAX_STAGES:
                raise ConfigError(f"{pairing.place}.init_from: follows over {MAX_STAGES} stages. Use fewer.")


def _roles(config: Config, raw: dict[str, Any], name: str, warnings: list[str]) -> Iterator[Pairing]:
    """Expands an entry of `games` into its two roles."""
    game = config.games[name]
    env = Env(id=game.env, depends_on=game.depends_on, code_version=game.code_version, replay=game.replay)
    for role_name, role in game.roles.items():
        place = f"games.{name}.roles.{role_name}"
        steps = game.steps or config.steps
        if steps is None and role.fixed:
            steps = 1  # The role trains nothing, but every spec needs a budget.
        raw_role = entry_of(entry_of(raw, "games", name), "roles", role_name)
        layers = [
            Layer("", _budget_in(raw) | {"algo": "ppo"}),
            Layer(place, {"steps": steps}),
            Layer(place, _settings_in(raw_role, RoleConfig)),
        ]
        settings = resolve(layers, role_name, place, env, warnings).settings
        for key in ("wrappers", "vec_wrappers", "env_kwargs"):
            if getattr(settings, key):
                raise ConfigError(
                    f"{place}.{key}: would not apply when a member plays as the opponent. "
                    "Wrap the game itself, in a function that `env:` names."
                )
        settings.stop.at_threshold = False
        yield Pairing(name, role_name, place, env, settings, make_spec(settings, env, place))
