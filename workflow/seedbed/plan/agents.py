"""Gives each agent on each env its recipe, after those that it builds on."""

from dataclasses import replace
from pathlib import Path

from msgspec.structs import replace as replace_fields

from seedbed.config.experiment import Experiment, Pairing
from seedbed.config.tuning import Stage
from seedbed.config.validation import ConfigError
from seedbed.errors import some, suggest
from seedbed.plan.code import CodePlanner
from seedbed.plan.recipes import Recipe, Winner, first_seeds
from seedbed.plan.requests import plan_requests
from seedbed.plan.search_rounds import Search
from seedbed.plan.searches import check_space, naming_also, plan_search, space_of, tune_of
from seedbed.plan.trained import existing_file, planned_code, run_options
from seedbed.results.layout import Layout
from seedbed.store.inputs import model_reference

_Key = tuple[str, str]


class AgentPlanner:
    """Has the experiment's `recipes` in the config's order, and its `searches` in the order in which they build up."""

    def __init__(self, experiment: Experiment, code: CodePlanner) -> None:
        self._experiment = experiment
        self._code = code
        self._pairings = {(pairing.env_name, pairing.agent_name): pairing for pairing in experiment.pairings}
        self._recipes: dict[_Key, Recipe] = {}
        self._under_way: list[_Key] = []
        self.searches: list[Search] = []
        self.warnings: list[str] = []
        self.recipes = [self._recipe(key) for key in self._pairings]

    def _recipe(self, key: _Key) -> Recipe:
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

    def _untuned(self, pairing: Pairing, paths_of_space: list[str]) -> Recipe:
        experiment = self._experiment
        code = planned_code(replace(pairing, spec=naming_also(pairing.spec, paths_of_space)), self._code)
        spec = replace(code.spec, callbacks=pairing.spec.callbacks)
        requests = plan_requests(experiment.config, pairing, self._code, code)
        options = run_options(experiment.config.name, pairing, requests.all(), code)
        recipe = Recipe(spec, options, requests, pairing.place, str(experiment.store), pairing.settings.seeds or [], {})
        start = pairing.settings.init_from
        if isinstance(start, Stage):
            model = "best_model.zip" if start.model == "best" else "model.zip"
            return replace_fields(recipe, upstream=self._upstream(pairing, start), upstream_model=model)
        if start:
            return replace_fields(recipe, starts=self._starts(pairing, start))
        return recipe

    def _upstream(self, pairing: Pairing, stage: Stage) -> Recipe:
        place, env = f"{pairing.place}.init_from", stage.env or pairing.env_name
        envs = [name for name, agent in self._pairings if agent == stage.agent]
        if not envs:
            agents = [agent for _, agent in self._pairings]
            raise ConfigError(f"{place}.agent: {stage.agent} is no agent that trains. {suggest(stage.agent, agents)}")
        if env not in envs:
            raise ConfigError(f"{place}: {stage.agent} does not train on {env}. Set `env` to one of: {some(envs)}.")
        upstream = self._recipe((env, stage.agent))
        if upstream.spec.algo == "fixed":
            raise ConfigError(
                f"{place}.agent: {stage.agent} is a fixed policy. Give `init_from` its model.zip instead."
            )
        if lacking := [seed for seed in pairing.settings.seeds or [] if seed not in upstream.seeds]:
            raise ConfigError(f"{place}: {stage.agent} on {env} has no seed {some(lacking)}. Give both the same seeds.")
        if upstream.spec.normalize is not None and pairing.spec.normalize is None:
            raise ConfigError(f"{place}: {stage.agent} sees normalised observations. Add `normalize: true` here too.")
        return upstream

    def _starts(self, pairing: Pairing, template: str) -> dict[int, dict[str, object]]:
        place, decide, seeds = (
            f"{pairing.place}.init_from",
            self._experiment.config.decide,
            pairing.settings.seeds or [],
        )
        own_runs = Layout(self._experiment.folder).runs.resolve()
        path = Path(template).expanduser().resolve()
        if path.is_relative_to(own_runs) and len(parts := path.relative_to(own_runs).parts) > 2:
            advice = (
                f"{place}: names a result of this experiment, which does not follow a change to that agent. "
                f"Write `init_from: {{agent: {parts[1]}, env: {parts[0]}}}`."
            )
            if not Path(str(path).replace("{seed}", str(seeds[0]))).exists():
                raise ConfigError(advice)
            self.warnings.append(advice)
        seeds = first_seeds(seeds, max(len(seeds), decide.max_seeds if decide else 0))
        return {seed: model_reference(existing_file(template.replace("{seed}", str(seed)), place)) for seed in seeds}
