"""Turns an experiment into its plan: all that is to be trained, imported and played. Planning writes nothing."""

from dataclasses import dataclass, replace
from functools import cached_property

import seedbed
from seedbed.config.experiment import Experiment, errors_in
from seedbed.config.fingerprint import digest
from seedbed.config.resolved import resolved_yaml
from seedbed.config.spec import Call
from seedbed.config.validation import ConfigError, check_names
from seedbed.errors import UserError, suggest
from seedbed.hashing import load_hashes
from seedbed.importers.plan.imports import plan_imports
from seedbed.plan.agents import AgentPlanner
from seedbed.plan.code import CodePlanner
from seedbed.plan.decide import plan_sequential_tests, warnings_about
from seedbed.plan.decisions import known_rounds, published_runs
from seedbed.plan.interim_analyses import SequentialTest
from seedbed.plan.metrics import check_metrics
from seedbed.plan.paper import check_paper
from seedbed.plan.paper_subjects import Subjects
from seedbed.plan.runs import ImportedRun, PlannedRun, TrainedRun
from seedbed.plan.study import analysis_settings, env_settings, sweep_points
from seedbed.plan.templates import RunTemplate, known_runs
from seedbed.plan.trained import twin_warnings
from seedbed.results.commands import CommandCode
from seedbed.results.finished import is_finished
from seedbed.results.layout import Layout
from seedbed.selfplay.plan.games import plan_games
from seedbed.selfplay.plan.rounds import PlannedGame
from seedbed.stats.study import Study
from seedbed.tuning.plan.rounds import Search
from seedbed.usercode.modules import is_installed


@dataclass(frozen=True)
class Plan:
    """What a config asks for. It says nothing of what has been done."""

    experiment: Experiment
    trained: tuple[TrainedRun, ...]
    imported: tuple[ImportedRun, ...]
    games: tuple[PlannedGame, ...]
    sequential_tests: tuple[SequentialTest, ...]
    # Tuned agents and stages, whose runs are not among `trained`.
    deferred: tuple[RunTemplate, ...]
    searches: tuple[Search, ...]
    study: Study
    code: CodePlanner

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.experiment.folder)

    @property
    def runs(self) -> tuple[PlannedRun, ...]:
        return (*self.trained, *self.imported)

    @property
    def writers(self) -> list[Call]:
        """Those of all agents and roles."""
        pairings = [*self.experiment.pairings, *self.experiment.roles]
        return [call for pairing in pairings for call in pairing.settings.writers]

    @cached_property
    def resolved_config(self) -> str:
        """The text of `config.resolved.yaml`."""
        return resolved_yaml(self.experiment)

    def digest(self) -> str:
        """A name that two commands share if they have the same config and the same code."""
        fingerprints = [run.stored.fingerprint for run in self.trained]
        fingerprints += [template.identity(template.seeds[0]) for template in self.deferred]
        return digest([self.resolved_config, fingerprints, [game.settings_digest() for game in self.games]])

    def trained_so_far(self) -> list[TrainedRun]:
        """The runs that train in any case, and those that decisions have added by now."""
        folder = self.layout.folder
        added = [run for test in self.sequential_tests for run in published_runs(known_rounds(test, folder))]
        return [*self.trained, *known_runs(list(self.deferred), folder), *added]

    def runs_to_try(self) -> list[TrainedRun]:
        """A run for each agent's own seeds. One that is not known yet has a stand-in, by the agent's own settings."""
        runs = list(self.trained)
        for template in self.deferred:
            runs += [template.run(self.layout.folder, seed) or template.own_run(seed) for seed in template.seeds]
        return runs

    def needs_training(self, run: TrainedRun) -> bool:
        """Whether neither the store nor the run's published folder has the ended run."""
        return not is_finished(run.stored, self.layout.run(run.name.key))


def plan_experiment(experiment: Experiment, as_of: CommandCode | None = None) -> Plan:
    """Reads the code, files and logs that the experiment names, and returns its plan.

    :param as_of: the code that an earlier command had, to plan its runs in place of the present code's
    """
    config = experiment.config
    load_hashes(experiment.store)
    code = CodePlanner(experiment, as_of)
    with errors_in(experiment.source):
        planner = AgentPlanner(experiment, code)
        templates = planner.templates
        trained = [each.own_run(seed) for each in templates if not each.is_deferred for seed in each.seeds]
        names = [template.name(seed) for template in templates for seed in template.seeds]
        imports = plan_imports(experiment, names)
        names += [run.name for run in imports.runs]
        envs = [*(name.env for name in names), *(score.env for score in imports.scores)]
        agents = [*(name.agent for name in names), *(score.agent for score in imports.scores)]
        envs = _in_order(envs, first=[*config.analysis.order, *config.envs])
        agents = _in_order(agents, first=config.analysis.order)
        games = list(plan_games(experiment, envs, code))
        check_names("envs", [*envs, *config.games], reserved="all")
        check_names("agents", agents)
        check_metrics(experiment)
        settings = {env: env_settings(experiment, env, imports) for env in envs}
        baseline = config.analysis.baseline
        if baseline and baseline not in agents:
            raise ConfigError(f"analysis.baseline: {baseline} is no agent. {suggest(baseline, agents)}")
    code.read_remaining_files()
    warnings = [*experiment.warnings, *twin_warnings(trained), *imports.warnings]
    if config.video and not is_installed("av"):
        warnings.append("video: nothing is recorded without PyAV. Run `pip install av pygame-ce`.")
    study = Study(
        name=config.name,
        seedbed_version=seedbed.__version__,
        analysis=analysis_settings(config.analysis),
        envs=settings,
        agents=agents,
        sweep_points=sweep_points(experiment),
        ablations={each.agent_name: each.ablation for each in experiment.pairings if each.ablation},
        imported_scores=imports.scores,
        warnings=warnings,
        secrets=experiment.secrets(),
    )
    with errors_in(experiment.source):
        check_paper(config, study, Subjects.of(study, templates, imports.runs, planner.searches, games))
        tests = plan_sequential_tests(experiment, study, templates, imports.runs)
    study = replace(study, warnings=[*warnings, *warnings_about(tests, Layout(experiment.folder))])
    deferred, searches = tuple(template for template in templates if template.is_deferred), tuple(planner.searches)
    plan = Plan(
        experiment, tuple(trained), tuple(imports.runs), tuple(games), tuple(tests), deferred, searches, study, code
    )
    for search in searches:
        if not is_installed("optuna") and search.last_choice(plan.layout.folder) is None:
            raise UserError(f"{experiment.source}: {search.title} needs Optuna. Run `pip install optuna`.")
    return plan


def _in_order(names: list[str], first: list[str]) -> list[str]:
    """Each name once, with those that `first` lists ahead."""
    present = dict.fromkeys(names)
    return [name for name in dict.fromkeys([*first, *present]) if name in present]
