"""Gives each agent on each env its recipe, after those that it builds on."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from msgspec.structs import replace as replace_fields

from seedbed.config.algorithms.ancestry import library_classes
from seedbed.config.experiment import Experiment, Pairing
from seedbed.config.normalising import normalisation_mismatch
from seedbed.config.requests import ScoreSource
from seedbed.config.schema.experiment import Config
from seedbed.config.schema.tuning import Stage
from seedbed.config.spec import RunSpec, split_call
from seedbed.config.validation import ConfigError
from seedbed.errors import suggest, truncated_list
from seedbed.metrics import Measure
from seedbed.plan.code import CodePlanner
from seedbed.plan.metrics import headline_keys, measure_of
from seedbed.plan.requests import plan_requests
from seedbed.plan.runs import Requests
from seedbed.plan.templates import RunTemplate, Winner, first_seeds
from seedbed.plan.trained import existing_file, planned_code, run_options
from seedbed.store.inputs import file_reference, model_reference
from seedbed.store.models import wrapper_stats_file
from seedbed.tuning.plan.rounds import Search
from seedbed.tuning.plan.searches import check_space, naming_also, plan_search, space_of, tune_of

_Key = tuple[str, str]


class AgentPlanner:
    """Has the experiment's `recipes` in the config's order, and its `searches` in the order in which they build up."""

    def __init__(self, experiment: Experiment, code: CodePlanner) -> None:
        self._experiment = experiment
        self._code = code
        self._pairings = {(pairing.env_name, pairing.agent_name): pairing for pairing in experiment.pairings}
        self._recipes: dict[_Key, RunTemplate] = {}
        self._under_way: list[_Key] = []
        self.searches: list[Search] = []
        self.recipes = [self._recipe(key) for key in self._pairings]

    def _recipe(self, key: _Key) -> RunTemplate:
        if key in self._recipes:
            return self._recipes[key]
        pairing = self._pairings[key]
        if key in self._under_way:
            cycle = [*self._under_way[self._under_way.index(key) :], key]
            steps = " starts from ".join(f"{agent} on {env}" for env, agent in cycle)
            raise ConfigError(f"{pairing.place}.init_from: is a cycle: {steps}. Let one start from nothing.")
        self._under_way.append(key)
        tune = tune_of(self._experiment, pairing)
        if tune is None:
            self._recipes[key] = self._untuned(pairing, [])
        else:
            together = [each for each in self._pairings.values() if each.agent_name == pairing.agent_name]
            pairings = together if tune.across_envs else [pairing]
            space = space_of(tune, pairings[0])
            recipes = [self._untuned(each, check_space(space, each)) for each in pairings]
            search = plan_search(self._experiment, tune, pairings, recipes)
            self.searches.append(search)
            decision = search.last_decision()
            for index, (each, recipe) in enumerate(zip(pairings, recipes, strict=True)):
                self._recipes[each.env_name, each.agent_name] = replace_fields(recipe, winner=Winner(decision, index))
        self._under_way.pop()
        return self._recipes[key]

    def _untuned(self, pairing: Pairing, paths_of_space: list[str]) -> RunTemplate:
        experiment = self._experiment
        code = planned_code(replace(pairing, spec=naming_also(pairing.spec, paths_of_space)), self._code)
        spec = replace(code.spec, callbacks=pairing.spec.callbacks)
        requests = plan_requests(experiment.config, pairing, self._code, code)
        options = run_options(experiment.config.name, pairing, requests.all(), code)
        options = replace(options, score=_score_source(experiment.config, pairing.env_name, requests))
        recipe = RunTemplate(
            spec, options, requests, pairing.place, str(experiment.store), pairing.settings.seeds or [], {}
        )
        start = pairing.settings.init_from
        if isinstance(start, Stage):
            model = "best_model.zip" if start.model == "best" else "model.zip"
            return replace_fields(recipe, upstream=self._upstream(pairing, start), upstream_model=model)
        if start:
            return replace_fields(recipe, starts=self._starts(pairing, start))
        return recipe

    def _upstream(self, pairing: Pairing, stage: Stage) -> RunTemplate:
        place, env = f"{pairing.place}.init_from", stage.env or pairing.env_name
        envs = [name for name, agent in self._pairings if agent == stage.agent]
        if not envs:
            agents = [agent for _, agent in self._pairings]
            raise ConfigError(f"{place}.agent: {stage.agent} is no agent that trains. {suggest(stage.agent, agents)}")
        if env not in envs:
            raise ConfigError(
                f"{place}: {stage.agent} does not train on {env}. Set `env` to one of: {truncated_list(envs)}."
            )
        upstream = self._recipe((env, stage.agent))
        if upstream.spec.algo == "fixed":
            raise ConfigError(
                f"{place}.agent: {stage.agent} is a fixed policy. Give `init_from` its model.zip instead."
            )
        if lacking := [seed for seed in pairing.settings.seeds or [] if seed not in upstream.seeds]:
            raise ConfigError(
                f"{place}: {stage.agent} on {env} has no seed {truncated_list(lacking)}. Give both the same seeds."
            )
        if reason := _why_unfit(upstream, pairing):
            raise ConfigError(f"{place}: {stage.agent} {reason}")
        return upstream

    def _starts(self, pairing: Pairing, template: str) -> dict[int, dict[str, Any]]:
        key = "policy" if pairing.spec.is_fixed else "init_from"
        seeds, decide = pairing.settings.seeds or [], self._experiment.config.decide
        starts = {}
        for seed in first_seeds(seeds, max(len(seeds), decide.max_seeds if decide else 0)):
            path = model_file(template, seed, f"{pairing.place}.{key}", self._experiment)
            starts[seed] = model_reference(path)
            if key == "init_from" and wrapper_stats_file(path).exists():
                starts[seed]["wrappers"] = file_reference(wrapper_stats_file(path))
        return starts


def model_file(template: str, seed: int, place: str, experiment: Experiment) -> Path:
    """A seed's model file. One that the experiment itself writes is refused: it is read before it is renewed."""
    text = template.replace("{seed}", str(seed))
    path, results = Path(text).expanduser().resolve(), experiment.folder.resolve()
    if not (path.is_relative_to(results / "runs") or path.is_relative_to(results / "games")):
        return existing_file(text, place)
    fix = f"Copy the model, with the .pkl files beside it, out of {experiment.folder}."
    match path.relative_to(results).parts:
        case "runs", env, agent, _, "model.zip" if place.endswith(".init_from"):
            fix = f"Write `init_from: {{agent: {agent}, env: {env}}}`."
        case "runs", env, agent, _, "best_model.zip" if place.endswith(".init_from"):
            fix = f"Write `init_from: {{agent: {agent}, env: {env}, model: best}}`."
    raise ConfigError(f"{place}: names a result of this experiment, and would not follow a change to it. {fix}")


def _why_unfit(upstream: RunTemplate, pairing: Pairing) -> str | None:
    """What the specs alone show of why a stage cannot act as the earlier agent. The rest is found as it starts."""
    earlier, own = upstream.spec, pairing.spec
    if upstream.winner is not None:
        return None
    # A vector wrapper may normalise too, and a CNN's images are not normalised.
    keys_tell = not (earlier.vec_wrappers or own.vec_wrappers or own.policy.startswith("Cnn"))
    if keys_tell and (reason := normalisation_mismatch(earlier.normalize, own.normalize)):
        return reason
    if earlier.frame_stack != own.frame_stack:
        return f"sees another number of frames. Set `frame_stack: {earlier.frame_stack}` here too."
    if (needed := _whitening_wrappers(earlier)) and not _whitening_wrappers(own):
        return f"sees through the statistics of {needed[0]}. Add it to `wrappers` here too."
    return None


def _whitening_wrappers(spec: RunSpec) -> list[str]:
    paths = [split_call(call)[0] for call in [*spec.env_wrappers, *spec.wrappers]]
    return [path for path in paths if "NormalizeObservation" in library_classes(path)]


def _score_source(config: Config, env: str, requests: Requests) -> ScoreSource | None:
    """None where only the tables can tell: a default score is from a source that imported logs have too."""
    given = headline_keys(config, env)
    measure = measure_of(given) if given else Measure()
    if measure == Measure() and any(not entry.scores and entry.env in (None, env) for entry in config.imports):
        return None
    if measure.test:
        request = requests.tests.get(measure.test)
    elif measure.model == "best":
        request = requests.best
    else:
        request = requests.final
    return ScoreSource(measure, request) if request else None
