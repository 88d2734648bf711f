"""Gives each agent on each env its template, after those that it builds on."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from msgspec.structs import replace as replace_fields

from seedbed.config.experiment import Experiment, Pairing
from seedbed.config.fingerprint import digest
from seedbed.config.requests import ScoreSource
from seedbed.config.schema.metrics import measure_of
from seedbed.config.schema.tuning import Stage
from seedbed.config.sweeps import overlap
from seedbed.config.validation import ConfigError
from seedbed.errors import suggest, truncated_list
from seedbed.metrics import Measure
from seedbed.plan.code import CodePlanner
from seedbed.plan.metrics import headline_keys
from seedbed.plan.requests import plan_requests
from seedbed.plan.runs import Requests
from seedbed.plan.templates import RunTemplate, Winner, first_seeds
from seedbed.plan.trained import existing_file, planned_code, run_options
from seedbed.runners.registry import policy_runner_for
from seedbed.tuning.plan.rounds import Search
from seedbed.tuning.plan.searches import check_space, plan_search, space_of, tune_of

_Key = tuple[str, str]


class AgentPlanner:
    """Has the experiment's `templates` in the config's order, and its `searches`, each after those it needs."""

    def __init__(self, experiment: Experiment, code: CodePlanner) -> None:
        self._experiment = experiment
        self._code = code
        self._pairings = {(pairing.env_name, pairing.agent_name): pairing for pairing in experiment.pairings}
        self._templates: dict[_Key, RunTemplate] = {}
        self._under_way: list[_Key] = []
        self.searches: list[Search] = []
        self.templates = [self._template(key) for key in self._pairings]

    def _template(self, key: _Key) -> RunTemplate:
        if key in self._templates:
            return self._templates[key]
        pairing = self._pairings[key]
        if key in self._under_way:
            cycle = [*self._under_way[self._under_way.index(key) :], key]
            steps = " starts from ".join(f"{agent} on {env}" for env, agent in cycle)
            raise ConfigError(f"{pairing.place}.init_from: is a cycle: {steps}. Let one start from nothing.")
        self._under_way.append(key)
        tune = tune_of(self._experiment, pairing)
        if pairing.ablation:
            self._templates[key] = self._ablated(pairing, (pairing.env_name, pairing.ablation.full_agent))
        elif tune is None:
            self._templates[key] = self._untuned(pairing, [])
        else:
            together = [each for each in self._pairings.values() if each.agent_name == pairing.agent_name]
            pairings = together if tune.across_envs else [pairing]
            space = space_of(tune, pairings[0])
            templates = [self._untuned(each, check_space(space, each)) for each in pairings]
            search = plan_search(self._experiment, tune, pairings, templates)
            self.searches.append(search)
            decision = search.last_decision()
            for index, (each, template) in enumerate(zip(pairings, templates, strict=True)):
                self._templates[each.env_name, each.agent_name] = replace_fields(
                    template, winner=Winner(decision, index)
                )
        self._under_way.pop()
        return self._templates[key]

    def _ablated(self, pairing: Pairing, full_key: _Key) -> RunTemplate:
        """An ablation searches for nothing: it differs from the full agent by its own keys alone."""
        assert pairing.ablation
        full = self._template(full_key)
        if full.winner is None:
            template = self._untuned(pairing, [])
        else:
            decision = full.winner.decision
            space = next(each.design.space for each in self.searches if each.last_decision() == decision)
            if key := overlap(pairing.ablation.changes, space):
                raise ConfigError(
                    f"{pairing.place}.{key}: is also in the space of `tune`, whose winner may have this very value. "
                    "List the keys of `tune.space` without it."
                )
            winner = replace_fields(full.winner, ablated=(pairing.settings.model_dump(), pairing.env.model_dump()))
            template = replace_fields(self._untuned(pairing, check_space(space, pairing)), winner=winner)
        seed = full.seeds[0]
        if _effect(template, pairing, seed) == _effect(full, self._pairings[full_key], seed):
            raise ConfigError(
                f"{pairing.place}: changes nothing in the runs of {full.agent} on {pairing.env_name}, which has these "
                "values already or never gets them. Give it another value, or leave that env out with its own `only`."
            )
        return template

    def _untuned(self, pairing: Pairing, paths_of_space: list[str]) -> RunTemplate:
        experiment = self._experiment
        code = planned_code(replace(pairing, spec=pairing.spec.with_import_paths(paths_of_space)), self._code)
        spec = replace(pairing.spec, depends_on=code.spec.depends_on, code_hash=code.spec.code_hash)
        requests = plan_requests(experiment.config, pairing, self._code, code)
        options = run_options(experiment.config.name, pairing, requests.all(), code)
        options = replace(options, score=_score_source(experiment, pairing, requests))
        template = RunTemplate(
            spec, options, requests, pairing.place, str(experiment.store), pairing.settings.seeds or [], {}
        )
        start = pairing.settings.init_from
        if isinstance(start, Stage):
            upstream = self._upstream(pairing, start)
            model = policy_runner_for(upstream.spec).policy_file(start.model)
            return replace_fields(template, upstream=upstream, upstream_model=model)
        if start:
            return replace_fields(template, starts=self._starts(pairing, start))
        return template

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
        upstream = self._template((env, stage.agent))
        if not upstream.spec.capabilities.plays:
            raise ConfigError(f"{place}.agent: {stage.agent} saves no SB3 model. Start from an agent that does.")
        if not upstream.spec.capabilities.trains:
            raise ConfigError(f"{place}.agent: {stage.agent} is a fixed policy. Give `init_from` its file instead.")
        if lacking := [seed for seed in pairing.settings.seeds or [] if seed not in upstream.seeds]:
            raise ConfigError(
                f"{place}: {stage.agent} on {env} has no seed {truncated_list(lacking)}. Give both the same seeds."
            )
        runner = policy_runner_for(pairing.spec)
        # A tuned agent's settings are not known yet.
        if upstream.winner is None and (reason := runner.why_cannot_start_from(upstream.spec, pairing.spec)):
            raise ConfigError(f"{place}: {stage.agent} {reason}")
        return upstream

    def _starts(self, pairing: Pairing, pattern: str) -> dict[int, dict[str, Any]]:
        key = "init_from" if pairing.spec.capabilities.trains else "policy"
        seeds, decide = pairing.settings.seeds or [], self._experiment.config.decide
        starts = {}
        for seed in first_seeds(seeds, max(len(seeds), decide.max_seeds if decide else 0)):
            path = model_file(pattern, seed, f"{pairing.place}.{key}", self._experiment)
            starts[seed] = policy_runner_for(pairing.spec).starting_files(path)
        return starts


def _effect(template: RunTemplate, pairing: Pairing, seed: int) -> str:
    """Equal for two agents whose runs cannot differ. A script's `policy` is in no spec."""
    start = [template.upstream.identity(seed), template.upstream_model] if template.upstream else None
    policy = pairing.settings.policy if pairing.spec.program_words() else None
    return digest([template.own_run(seed).spec.effective_fields(), start, policy])


def model_file(pattern: str, seed: int, place: str, experiment: Experiment) -> Path:
    """A seed's model file. One that the experiment itself writes is refused: it is read before it is renewed.

    :param pattern: the path in the config, which may hold `{seed}`.
    :param place: its key path in the config, which starts an error's message.
    """
    text = pattern.replace("{seed}", str(seed))
    path, results = Path(text).expanduser().resolve(), experiment.folder.resolve()
    if not (path.is_relative_to(results / "runs") or path.is_relative_to(results / "games")):
        return existing_file(text, place)
    fix = f"Copy the model, with the .pkl files beside it, out of {experiment.folder}."
    match path.relative_to(results).parts:
        case "runs", env, agent, _, name if place.endswith(".init_from"):
            model = ", model: best" if name.startswith("best") else ""
            fix = f"Write `init_from: {{agent: {agent}, env: {env}{model}}}`."
    raise ConfigError(f"{place}: names a result of this experiment, and would not follow a change to it. {fix}")


def _score_source(experiment: Experiment, pairing: Pairing, requests: Requests) -> ScoreSource | None:
    """None where only the tables can tell: a default score is from a source that other tools' logs have too."""
    config, env = experiment.config, pairing.env_name
    given = headline_keys(config, env)
    measure = measure_of(given) if given else Measure()
    has_imports = any(not entry.scores and entry.env in (None, env) for entry in config.imports)
    others = [each for each in experiment.pairings if each.env_name == env and each.family != pairing.family]
    are_played = all(each.spec.capabilities.plays or each.settings.policy for each in others)
    if measure == Measure() and (has_imports or not are_played):
        return None
    if measure.test:
        request = requests.tests.get(measure.test)
    elif measure.model == "best":
        request = requests.best
    else:
        request = requests.final
    return ScoreSource(measure, request) if request else None
