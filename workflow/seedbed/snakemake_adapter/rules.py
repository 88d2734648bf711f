"""Plans the experiment as Snakemake parses the rules, and prepares a real command before its first job."""

import atexit
import os
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

import psutil

import seedbed
from seedbed import library_warnings
from seedbed.bundle import CONDA_FILE, bundled, forked_command, package_file, python_command, script_command
from seedbed.config.experiment import Experiment
from seedbed.config.fingerprint import digest
from seedbed.config.schema.paper import Paper
from seedbed.console import PROGRESS_VARIABLE, explain, warn
from seedbed.errors import UserError
from seedbed.files import write_file
from seedbed.migrations.on_open import migrated_and_locked, read_as_migrated, require_compatible
from seedbed.plan.allocations import DEADLINE_VARIABLE, present_allocation
from seedbed.plan.graph import JobGraph
from seedbed.plan.jobs import Plot
from seedbed.plan.plan import Plan, plan_experiment
from seedbed.plan.publishing import paper_formats
from seedbed.plan.variables import require_variables
from seedbed.process.fork_protocol import RESULTS_ADDRESS_VARIABLE
from seedbed.process.fork_server_start import ForkServer
from seedbed.process.preloading import modules_to_preload
from seedbed.process.script import remember_thread_variables
from seedbed.results.last_copies import refuse_to_delete_last_copies
from seedbed.results.layout import ABLATIONS, DECISIONS, METRIC_TABLES, TABLES, Layout
from seedbed.smoke_test.precheck import CondaEnvironment, precheck
from seedbed.snakemake_adapter.adapter import CommandOutcome, Snakemake
from seedbed.snakemake_adapter.experiment import config_files, experiment_of, refuse_late_files
from seedbed.snakemake_adapter.resources import Resources, train_input
from seedbed.snakemake_adapter.session import Session
from seedbed.snakemake_adapter.source_rules import SourceRules
from seedbed.steps.start import prepare_training, register_runs, write_job_inputs, write_plan_file

# Stands in for the results' plan file in a command that must write nothing there.
_DRY_RUN_PLAN = Path(".snakemake/seedbed-plan")
# The conda env gets this package alone, not the other packages that lie beside it.
_PACKAGE_LINK = Path(".snakemake/seedbed-package/seedbed")
_RESULTS_MODULES = ["seedbed.steps.aggregate", "seedbed.steps.plot", "seedbed.steps.report"]


class Rules:
    """The `SEEDBED` of the rule files.

    A cluster job parses the Snakefile again. It gets no plan, so that edits made while it queued cannot reach it.
    """

    def __init__(self, workflow: Any) -> None:
        self._snakemake = snakemake = Snakemake(workflow)
        self._experiment: Experiment | None = None
        self._plan: Plan | None = None
        self.graph: JobGraph | None = None
        # The `plan` input of a job that is due, and of one that is not.
        self.newest_plan = ""
        self.last_plan = ""
        own_file = snakemake.main_snakefile.parent.absolute() / CONDA_FILE
        remember_thread_variables()
        self._fork_server = ForkServer()
        self._results_server = ForkServer(RESULTS_ADDRESS_VARIABLE)
        self.conda = str(own_file if own_file.exists() else bundled(CONDA_FILE))
        if snakemake.is_main_process:
            with _exiting_on_errors():
                self._config_files = config_files(snakemake)
                self._experiment = experiment = experiment_of(snakemake)
                if {"{", "}"} & set(str(experiment.folder)):
                    raise UserError(f"{experiment.source}: results_dir: Snakemake allows no braces. Remove them.")
                read_as_migrated(experiment)
                # The user's rules come later in the Snakefile, and may have yet to make what `imports` names.
                with suppress(UserError) if experiment.config.imports else nullcontext():
                    self._plan = plan_experiment(experiment)
                self.source_rules = SourceRules(workflow, experiment)
                self._warned: list[str] = []
                self._session = Session(snakemake, self._warned)
            snakemake.around_jobs(self._make_sources, self._session.running, self._finish)
            snakemake.before_dag(self._build_graph)
        elif snakemake.is_cluster_job:
            os.environ.pop(PROGRESS_VARIABLE, None)  # The scheduler's log has no view, so it gets every line.
            _record_deadline()
            _share_warnings_within_this_job()
        self._layout = Layout(self._experiment.folder if self._experiment else Path("results/unused"))
        # results/NAME, and the tables that every experiment has.
        self.results = str(self._layout.folder)
        self.tables = [str(self._layout.table(name)) for name in TABLES]
        self.paper = self._experiment.config.paper if self._experiment else Paper()
        self.paper_formats = paper_formats(self._experiment) if self._experiment else ["pdf"]
        with _exiting_on_errors():
            self.resources = Resources(snakemake, self._experiment, lambda: self.graph)

    def _make_sources(self, arguments: dict[str, Any]) -> bool:
        with _exiting_on_errors():
            return self.source_rules.run(arguments, has_plan=self._plan is not None)

    def _build_graph(self, until_the_end: ExitStack) -> None:
        """Builds the graph of jobs. Only a real command writes anything."""
        snakemake = self._snakemake
        assert self._experiment is not None
        with _exiting_on_errors():
            if self._plan is None or self.source_rules.have_run:
                self._plan = plan_experiment(self._experiment)
            plan = self._plan
            self.source_rules.force_no_more()
            self._warn(plan.study.warnings)
            refuse_late_files(snakemake, self._config_files)
            require_compatible(plan)
            require_variables(plan)
            if any(word.startswith("--delete-all") for word in sys.argv):
                refuse_to_delete_last_copies(plan.layout, plan.experiment.store)
            if snakemake.runs_jobs:
                until_the_end.enter_context(library_warnings.shared_by_processes())
                if snakemake.uses_conda:
                    _link_package()
                self._precheck(plan)
                until_the_end.enter_context(migrated_and_locked(plan))
            batch_cores = None if snakemake.picks_jobs else snakemake.local_cores
            self.graph = JobGraph(plan, batch_cores, _need_every_run(snakemake.targets, plan.layout))
            if snakemake.runs_jobs:
                if self.graph.needs_torch():
                    self._start_fork_servers(plan)
                elif self._forks_jobs and self.graph.nodes[Plot.rule, ""].due:
                    self._results_server.start(_RESULTS_MODULES)
                register_runs(self.graph)
                prepare_training(self.graph)
                write_job_inputs(self.graph)
                write_plan_file(self.graph)
                self._session.follow(self.graph)
            else:
                write_file(_DRY_RUN_PLAN, b"")
        self.newest_plan = str(plan.layout.plan if snakemake.runs_jobs else _DRY_RUN_PLAN)
        if plan.layout.plan.exists():
            self.last_plan = str(plan.layout.plan)

    def _precheck(self, plan: Plan) -> None:
        if plan.experiment.config.precheck:
            conda = self._conda_environment() if self._snakemake.uses_conda else None
            self._warn(precheck(plan, conda, before_checks=partial(self._start_fork_servers, plan)))

    @property
    def _forks_jobs(self) -> bool:
        """It is known only once the Snakefile has been parsed."""
        snakemake = self._snakemake
        has_jobs_here = snakemake.is_main_process and not (snakemake.submits_to_a_cluster or snakemake.uses_conda)
        return has_jobs_here and self._fork_server.is_possible

    def _start_fork_servers(self, plan: Plan) -> None:
        if self._forks_jobs:
            specs = [run.requests.final.applied_to(run.spec) for run in plan.runs_to_try()]
            specs += [role.spec for each in plan.games for role in each.game.roles]
            self._fork_server.start(modules_to_preload(specs))
            self._results_server.start(_RESULTS_MODULES)

    def _warn(self, warnings: list[str]) -> None:
        """Prints warnings that are known before any training."""
        for warning in warnings:
            warn(warning)
        self._warned += warnings

    def _conda_environment(self) -> CondaEnvironment:
        file = Path(self.conda)

        def command(file_and_arguments: list[str]) -> list[str]:
            text = _with_linked_package(shlex.join(python_command(file_and_arguments, "python")))
            return ["bash", "-c", self._snakemake.in_conda_environment(file, text)]

        return CondaEnvironment(file, digest(file.read_text(errors="replace")), command)

    def _finish(self, outcome: CommandOutcome) -> None:
        with _exiting_on_errors():
            self._session.finish(outcome)

    @property
    def further_tables(self) -> list[str]:
        """Those that only some configs have."""
        if self._experiment is None:
            return []
        metrics = [name for name, metric in self._experiment.config.metrics.items() if not metric.test]
        if self._plan:
            metrics = self._plan.study.metric_names()
        paths = [self._layout.metric_table(metric, name) for metric in metrics for name in METRIC_TABLES]
        if self._plan and self._plan.sequential_tests:
            paths.append(self._layout.table(DECISIONS))
        if any(pairing.ablation for pairing in self._experiment.pairings):
            paths.append(self._layout.table(ABLATIONS))
        return [str(path) for path in paths]

    def command(self, script: str) -> Callable[[Any], str]:
        """The start of a job's shell command. It is a function, since Snakemake would read braces in text."""
        python = "python" if self._snakemake.uses_conda else sys.executable
        words = script_command(script, python)
        if self.resources.runs_in_this_job > 1:
            words = python_command([package_file("steps/pack.py"), *words], python)
        text = shlex.join(words)
        if self._snakemake.uses_conda:
            text = _with_linked_package(text)
        if self._snakemake.is_cluster_job:
            text += " --on-cluster"
        forked = shlex.join(forked_command(script))
        return lambda wildcards: forked if self._forks_jobs else text

    def train_input(self, wildcards: Any) -> str:
        return train_input(self.graph, wildcards.stored)


@contextmanager
def _exiting_on_errors() -> Iterator[None]:
    """Ends the command with an error's message alone. Snakemake would bury an exception under a traceback."""
    try:
        yield
    except (UserError, OSError) as error:
        sys.exit(explain(error) or str(error))


def _need_every_run(targets: list[str], layout: Layout) -> bool:
    """False where that is not known: a rule of the user's may ask for just one run."""
    for target in targets:
        if target in ("all", "seedbed") or Path(target) == layout.report or Path(target).parent == layout.tables:
            return True
    return not targets


def _record_deadline() -> None:
    """Tells the trainers of a cluster job when its `runtime` is over. The job began with the first such process."""
    allocation = present_allocation()
    if allocation and allocation.runtime_minutes:
        deadline = psutil.Process().create_time() + 60 * allocation.runtime_minutes
        os.environ.setdefault(DEADLINE_VARIABLE, str(deadline))


def _share_warnings_within_this_job() -> None:
    """A node cannot reach the login node's temporary folder."""
    until_exit = ExitStack()
    until_exit.enter_context(library_warnings.shared_by_processes())
    atexit.register(until_exit.close)


def _with_linked_package(command: str) -> str:
    path = shlex.quote(str(_PACKAGE_LINK.absolute().parent))
    return f"PYTHONPATH={path}${{PYTHONPATH:+:$PYTHONPATH}} {command}"


def _link_package() -> None:
    package = Path(seedbed.__file__).resolve().parent
    if _PACKAGE_LINK.resolve() != package:
        _PACKAGE_LINK.parent.mkdir(parents=True, exist_ok=True)
        _PACKAGE_LINK.unlink(missing_ok=True)
        _PACKAGE_LINK.symlink_to(package)
