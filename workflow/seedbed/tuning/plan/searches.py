"""How `tune:` enters the plan."""

from typing import Any

from seedbed.config.experiment import Experiment, Pairing
from seedbed.config.layers import with_derived
from seedbed.config.schema.agents import Agent
from seedbed.config.schema.tuning import Tune
from seedbed.config.trials import own_value, with_values
from seedbed.config.validation import ConfigError
from seedbed.errors import truncated_list
from seedbed.metrics import RETURN_TAG
from seedbed.plan.metrics import headline_metric
from seedbed.plan.templates import RunTemplate
from seedbed.tuning.plan.rounds import DerivedKeys, Search, SearchedEnv
from seedbed.tuning.schedule import seed_count
from seedbed.tuning.spaces import default_space
from seedbed.tuning.state import TENTHS, Dimension, SearchDesign

_FIRST_SEED = 1_000_000
# With `env_seeds: sb3`, a run's envs take the seeds that follow its own.
_SEED_SPACING = 1000
_NOT_FOR_TUNING = (
    "seeds",
    "steps",
    "stop",
    "evaluation",
    "init_from",
    "depends_on",
    "code",
    "code_version",
    "zoo",
    "zoo_entry",
    "algo",
)


def tune_of(experiment: Experiment, pairing: Pairing) -> Tune | None:
    return experiment.config.agents[pairing.entry].tune


def space_of(tune: Tune, pairing: Pairing) -> dict[str, Dimension]:
    """The agent's space, without the keys that its sweep sets if it is the default one."""
    spec, place = pairing.spec, f"{pairing.place}.tune"
    if spec.max_seconds or spec.stop_threshold:
        key = "max_seconds" if spec.max_seconds else "at_threshold"
        raise ConfigError(f"{place}: trials are compared at equal steps, so stop.{key} cannot be used. Remove it.")
    if (spec.steps or 0) < TENTHS:
        raise ConfigError(f"{place}: needs an agent that trains for at least {TENTHS} steps.")
    if tune.space:
        return {key: _dimension(given) for key, given in tune.space.items()}
    space = default_space(spec.algo, spec.steps or 0, pairing.settings.n_envs)
    if space is None:
        raise ConfigError(f"{place}.space: {spec.algo} has no default space. List its keys, as in docs/tuning.md.")
    return {key: dimension for key, dimension in space.items() if key not in pairing.swept}


def _dimension(given: Any) -> Dimension:
    if isinstance(given, list):
        return Dimension("choice", given)
    [(kind, ends)] = given.items()
    return Dimension(kind, ends)


def check_space(space: dict[str, Dimension], pairing: Pairing) -> list[str]:
    """Tries each key of a search space by itself, and raises ConfigError for one that does not fit the agent.

    :param space: by dotted key, such as "params.gamma".
    :return: the import paths that only the space names.
    """
    settings = pairing.settings.model_dump()
    paths: set[str] = set()
    for key, dimension in space.items():
        place = f"{pairing.place}.tune.space.{key}"
        if key.partition(".")[0] in _NOT_FOR_TUNING:
            raise ConfigError(f"{place}: must be the same in all trials. Set it in the agent, or sweep it.")
        if key in pairing.swept:
            raise ConfigError(f"{place}: is also in `sweep`. Keep one.")
        values = list(dimension.values)
        if dimension.kind in ("log", "uniform"):
            low, high = values
            values.append(low + (high - low) * 0.4142)  # Whole ends would pass for a count.
        specs = []
        for value in values:
            try:
                specs.append(with_values(settings, pairing.env, {key: value}, pairing.place)[1])
            except ConfigError as error:
                raise ConfigError(str(error) if place in str(error) else f"{place}: with {value!r}: {error}") from None
        if all(spec == specs[0] for spec in specs):
            raise ConfigError(f"{place}: changes no run, so there is nothing to tune. Remove it.")
        paths.update(path for spec in specs for path in spec.import_paths())
    return sorted(paths - set(pairing.spec.import_paths()))


def plan_search(experiment: Experiment, tune: Tune, pairings: list[Pairing], templates: list[RunTemplate]) -> Search:
    """The search of one agent, on the envs of these pairings."""
    config, first = experiment.config, pairings[0]
    place = f"{first.place}.tune"
    metrics = [headline_metric(config, pairing.env_name, {}, is_trained=True) for pairing in pairings]
    if any(metric.measure.test for metric in metrics):
        raise ConfigError(f"{place}: the score comes from a test, and tuning on it would spoil that test. Use another.")
    if len({metric.measure.area for metric in metrics}) > 1:
        raise ConfigError(f"{place}.across_envs: the score is an area on only some envs. Use one kind of score.")
    lacking = [pairing.env_name for pairing, metric in zip(pairings, metrics, strict=True) if not metric.scale.range]
    if len(pairings) > 1 and lacking:
        raise ConfigError(
            f"{place}.across_envs: needs a `score_range` on {truncated_list(lacking)}, to weigh the envs alike."
        )

    space = space_of(tune, first)
    envs = []
    for pairing, template, metric in zip(pairings, templates, metrics, strict=True):
        following = _following_keys(config.agents[pairing.entry], pairing, space)
        settings, tag = pairing.settings.model_dump(), metric.measure.tag or RETURN_TAG
        envs.append(SearchedEnv(template, settings, pairing.env.model_dump(), following, tag, metric.scale))
    own_settings = with_derived(first.settings, first.place).model_dump()
    design = SearchDesign(
        budget=tune.budget,
        space=space,
        own_values={key: own_value(own_settings, key) for key in space},
        cut=None if tune.cut is None else round(TENTHS * tune.cut),
        lower_is_better=len(envs) == 1 and metrics[0].scale.lower_is_better,
        by_area=metrics[0].measure.area,
        restarts=not first.spec.capabilities.resumes_exactly,
    )
    name = "all" if tune.across_envs else first.env_name
    return Search(name, first.agent_name, str(experiment.store), design, envs, _seeds(experiment, seed_count(design)))


def _following_keys(agent: Agent, pairing: Pairing, space: dict[str, Dimension]) -> DerivedKeys:
    settings = pairing.settings
    derived = with_derived(settings, pairing.place).model_dump()
    normalize = settings.normalize
    follows_gamma = bool(normalize and normalize.norm_reward and normalize.gamma is None and "params.gamma" in space)
    # The names of stored searches have this for the Zoo's agents, whether or not gamma is in the space.
    if agent.zoo or getattr(agent.per_env.get(pairing.env_name), "zoo", False):
        follows_gamma |= own_value(derived, "normalize.gamma") == own_value(derived, "params.gamma")
    return DerivedKeys(gamma=follows_gamma, env_seeds=settings.env_seeds is None and "n_envs" in space)


def _seeds(experiment: Experiment, count: int) -> list[int]:
    """Seeds far from any that the experiment has, or that `decide` could add."""
    used = {seed for pairing in experiment.pairings for seed in pairing.settings.seeds or []}
    first = _FIRST_SEED
    while any(first - 2 * _SEED_SPACING < seed < first + count * _SEED_SPACING for seed in used):
        first += _FIRST_SEED
    return [first + index * _SEED_SPACING for index in range(count)]
