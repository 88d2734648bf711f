"""How `score`, `metrics` and `tests` enter the plan: each is resolved for each env."""

import math
from dataclasses import replace

from seedbed.config.experiment import Experiment
from seedbed.config.schema import metrics as keys
from seedbed.config.schema.envs import Env
from seedbed.config.schema.experiment import Config
from seedbed.config.schema.metrics import measure_of
from seedbed.config.stock_envs import StockEnv
from seedbed.config.validation import ConfigError, check_names
from seedbed.errors import suggest
from seedbed.metrics import SUCCESS_TAGS, Measure, Metric, Scale


def headline_keys(config: Config, env: str) -> keys.MetricConfig | None:
    """The env's `score`, else the top level's."""
    entry = config.envs.get(env)
    return (entry.score if entry else None) or config.score


def headline_metric(config: Config, name: str, of_imports: dict[str, keys.MetricConfig], is_trained: bool) -> Metric:
    """The metric that is the score on an env.

    An import's `score` says where its own values come from. How values are judged is the same for all on an env.

    :param name: the env's.
    :param of_imports: the `score` of each import that has runs on the env, by its place in the config.
    :param is_trained: whether the experiment has runs of its own on the env.
    """
    env = config.envs.get(name) or Env()
    given = headline_keys(config, name)
    if given and given.test and given.test not in env.tests and is_trained:
        raise ConfigError(f"score.test: {name} has no test {given.test}. {suggest(given.test, env.tests)}".strip())
    judged_by, origin = given or keys.MetricConfig(), "its score"
    if given is None and not is_trained and of_imports:
        origin, judged_by = next(iter(of_imports.items()))
        given = judged_by
    for place, other in of_imports.items():
        for key in ("better", "bounds", "range"):
            own, shared = getattr(other, key), getattr(judged_by, key)
            if key == "better" and (is_trained or origin == "its score"):
                shared = shared or "higher"
            if own is not None and shared is not None and own != shared:
                raise ConfigError(
                    f"{place}.score.{key}: is {own}, but on {name} {origin} has {shared}. "
                    "One table cannot have both. Set the same `score` on the env."
                )
            if own is not None:
                judged_by = judged_by.model_copy(update={key: own})
    measure = measure_of(given) if given else Measure()
    # Another tool has its own name for the return.
    is_return = measure.is_of_returns or (headline_keys(config, name) is None and not _is_other_than_return(judged_by))
    return _metric(measure, judged_by, env, is_return, env.score_range)


def _is_other_than_return(given: keys.MetricConfig) -> bool:
    return given.better == "lower" or given.tag in SUCCESS_TAGS


def other_metrics(config: Config, name: str, headline: Metric) -> dict[str, Metric]:
    """Those of `metrics` that the env can have, and one for each of its tests."""
    env = config.envs.get(name) or Env()
    wanted = {key: given for key, given in config.metrics.items() if not given.test or given.test in env.tests}
    for test in env.tests:
        if wanted.setdefault(test, keys.MetricConfig(test=test)).test != test:
            raise ConfigError(f"metrics.{test}: a test of {name} has this name, and is a metric too. Rename one.")
    metrics = {}
    for key, given in wanted.items():
        measure = measure_of(given)
        # `score_range` is the score's, and so also that of another metric of the same quantity.
        is_like_the_score = measure.tag == headline.measure.tag or (
            measure.is_of_returns and headline.measure.is_of_returns
        )
        is_free = headline.measure.tag in SUCCESS_TAGS and measure.is_of_returns and env.score_range != [0, 1]
        score_range = env.score_range if is_like_the_score or is_free else None
        metrics[key] = _metric(measure, given, env, measure.is_of_returns, score_range)
    return metrics


def _check_steps(experiment: Experiment) -> None:
    """Refuses an `at` that lies beyond the budget of every run that it is for."""
    config = experiment.config
    if config.imports:
        return
    wanted = [(f"metrics.{name}", given, list(config.envs)) for name, given in config.metrics.items()]
    wanted += [(f"envs.{name}.score", env.score, [name]) for name, env in config.envs.items() if env.score]
    if config.score:
        wanted.append(("score", config.score, [name for name, env in config.envs.items() if not env.score]))
    for place, given, envs in wanted:
        specs = [each.spec for each in experiment.pairings if each.env_name in envs and each.spec.capabilities.trains]
        longest = max((spec.steps or math.inf for spec in specs), default=math.inf)
        if isinstance(given.at, int) and given.at > longest:
            raise ConfigError(
                f"{place}.at: is {given.at:,}, but no run has more than {longest:,} steps. Lower it, or raise `steps`."
            )


def check_metrics(experiment: Experiment) -> None:
    config = experiment.config
    _check_steps(experiment)
    check_names("metrics", config.metrics)
    tests = [test for env in config.envs.values() for test in env.tests]
    for name, given in config.metrics.items():
        if given.test and given.test not in tests:
            raise ConfigError(
                f"metrics.{name}.test: no env has a test {given.test}. {suggest(given.test, tests)}".strip()
            )


def _metric(
    measure: Measure, given: keys.MetricConfig, env: Env, is_return: bool, score_range: list[float] | None
) -> Metric:
    bounds: list[float | None] | None = env.bounds if is_return else None
    if given.test and given.test in env.tests and env.tests[given.test].is_on_another_env:
        bounds, score_range = None, None
    if given.tag in SUCCESS_TAGS:
        bounds, score_range = [0.0, 1.0], [0.0, 1.0]
    low, high = given.bounds or bounds or (None, None)
    lower_is_better = given.better == "lower"
    scale = Scale(lower_is_better, low, high)
    if ends := given.range or score_range:
        worse, better = sorted(ends, reverse=lower_is_better)
        scale = replace(scale, range=(worse, better))
    return Metric(measure, scale, has_given_bounds=bool(given.bounds or bounds))


def return_metric(env: Env) -> Metric:
    return _metric(Measure(), keys.MetricConfig(), env, is_return=True, score_range=None)


def with_stock_bounds(metric: Metric, env: Env, stock: StockEnv | None) -> Metric:
    """A return that the config gives no bounds gets those of the stock env, unless its test changes the task."""
    if stock is None or metric.has_given_bounds or not metric.measure.is_of_returns or metric.scale.lower_is_better:
        return metric
    test = env.tests.get(metric.measure.test or "")
    if test and (test.is_on_another_env or test.kwargs or test.wrappers):
        return metric
    return replace(metric, scale=replace(metric.scale, low=stock.low, high=stock.high))
