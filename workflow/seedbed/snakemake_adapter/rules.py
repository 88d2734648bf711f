"""What the rules need to know, so that they hold no logic themselves."""

import atexit
import gc
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import psutil

import seedbed
from seedbed import library_warnings
from seedbed.bundle import CONDA_FILE, bundled, forked_command, package_file, python_command, script_command
from seedbed.config.fingerprint import digest
from seedbed.config.schema.paper import Paper
from seedbed.console import CALM_VARIABLE, explain, warn
from seedbed.errors import UserError
from seedbed.migrations.door import admit, migrated_and_locked, read_as_migrated
from seedbed.plan.allocations import DEADLINE_VARIABLE, present_allocation
from seedbed.plan.graph import JobGraph, Node
from seedbed.plan.jobs import ExportGame, ResolveConfig
from seedbed.plan.plan import Plan, plan_experiment
from seedbed.plan.variables import require_variables
from seedbed.process.fork_server_start import ForkServer
from seedbed.process.preloading import modules_to_preload
from seedbed.results.layout import DECISIONS, GAME_FILES, METRIC_TABLES, RUN_FILES, TABLES, Layout
from seedbed.snakemake_adapter.adapter import CommandOutcome, Offer, Snakemake
from seedbed.snakemake_adapter.dispatcher import Dispatcher
from seedbed.snakemake_adapter.executors import Executor
from seedbed.snakemake_adapter.experiment import config_files, experiment_of, refuse_late_files
from seedbed.snakemake_adapter.resources import Resources, train_input, work_of
from seedbed.snakemake_adapter.session import Session
from seedbed.steps.precheck import CondaEnvironment, precheck
from seedbed.steps.start import prepare_training, register_runs, write_job_inputs
from seedbed.store.run import LOG, MARKER

# Stands for a wildcard while a path's own braces are escaped.
_WILDCARD = "\0"
# The conda env gets this package alone, not the other packages that lie beside it.
_PACKAGE_LINK = Path(".snakemake/seedbed-package/seedbed")
_OBJECTS_BETWEEN_COLLECTIONS = 100_000

InputFunction = Callable[[Any], list[str]]


class Rules:
    """The `SEEDBED` of the rule files. Each rule has at most one wildcard, whose value is the key of its job.

    A cluster job parses the Snakefile again. It gets no plan, so that edits made while it queued cannot reach it.
    """

    plot_threads = min(4, os.cpu_count() or 1)
    trained_marker = f"{{stored}}/{MARKER}"
    train_log = f"{{stored}}/{LOG}"
    run_file_names = "|".join(map(re.escape, RUN_FILES))
    game_file_names = "|".join(map(re.escape, GAME_FILES))

    def __init__(self, workflow: Any) -> None:
        self._snakemake = snakemake = Snakemake(workflow)
        self._plan: Plan | None = None
        self._graph: JobGraph | None = None
        own_file = snakemake.main_snakefile.parent.absolute() / CONDA_FILE
        self._fork_server = ForkServer()
        has_jobs_here = snakemake.is_main_process and not (snakemake.submits_to_a_cluster or snakemake.uses_conda)
        self._forks_jobs = has_jobs_here and self._fork_server.is_possible
        self.conda = str(own_file if own_file.exists() else bundled(CONDA_FILE))
        if snakemake.is_main_process:
            # A large study's jobs are millions of objects that all stay, and the collector would keep walking them.
            gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
            with _exiting_on_errors():
                self._config_files = config_files(snakemake)
                experiment = experiment_of(snakemake)
                read_as_migrated(experiment)
                self._plan = plan_experiment(experiment)
                self._warned: list[str] = []
                self._warn(self._plan.study.warnings)
                self._session = Session(snakemake, self._warned)
            snakemake.around_jobs(self._session.running, self._finish)
            snakemake.before_dag(self._look_at_the_results)
            snakemake.steer_jobs(lambda output: self._graph is not None and self._graph.is_idle(output), self._dispatch)
            if snakemake.submits_to_a_cluster:
                snakemake.lift_limit_on_cores()
        elif snakemake.is_cluster_job:
            os.environ.pop(CALM_VARIABLE, None)  # The scheduler's log has no view, so it gets every line.
            _note_deadline()
            _share_warnings_within_this_job()
        self.layout = self._plan.layout if self._plan else Layout(Path("results/unused"))
        with _exiting_on_errors():
            self.resources = Resources(snakemake, self._plan, lambda: self._graph)

    def _look_at_the_results(self, until_the_end: ExitStack) -> list[str]:
        """Builds the graph of jobs, and gives the outputs that are due. Only a real command writes anything."""
        snakemake, plan = self._snakemake, self._plan
        assert plan is not None
        with _exiting_on_errors():
            refuse_late_files(snakemake, self._config_files)
            admit(plan)
            require_variables(plan)
            if snakemake.runs_jobs:
                until_the_end.enter_context(library_warnings.shared_by_processes())
                if snakemake.uses_conda:
                    _link_package()
                self._precheck(plan)
                until_the_end.enter_context(migrated_and_locked(plan))
            self._graph = JobGraph(plan, None if snakemake.picks_jobs else snakemake.local_cores)
            if snakemake.runs_jobs:
                if self._graph.needs_torch():
                    self._start_fork_server(plan)
                register_runs(self._graph)
                prepare_training(self._graph)
                write_job_inputs(self._graph)
                self._session.follow(self._graph)
        return self._graph.due_outputs()

    def _precheck(self, plan: Plan) -> None:
        if plan.experiment.config.precheck:
            conda = self._conda_environment() if self._snakemake.uses_conda else None
            self._warn(precheck(plan, conda, before_trying=partial(self._start_fork_server, plan)))

    def _start_fork_server(self, plan: Plan) -> None:
        if self._forks_jobs:
            specs = [run.spec for run in plan.runs_to_try()]
            specs += [role.spec for each in plan.games for role in each.game.roles]
            self._fork_server.start(modules_to_preload(specs))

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

    def _dispatch(self, executor: Executor) -> Offer:
        assert self._graph is not None
        return Dispatcher(executor, cache(partial(work_of, self._graph))).worth_offering

    def _finish(self, outcome: CommandOutcome) -> None:
        with _exiting_on_errors():
            self._session.finish(outcome)

    # Paths, as patterns.

    def pattern(self, path: Path, wildcard: str = "") -> str:
        """A path in which braces are text, but for the wildcard."""
        return str(path).replace("{", "{{").replace("}", "}}").replace(_WILDCARD, f"{{{wildcard}}}")

    def stamp(self, rule: str, wildcard: str = "") -> str:
        return self.pattern(self.layout.stamp(rule, _WILDCARD if wildcard else ""), wildcard)

    def log(self, rule: str, wildcard: str = "") -> str:
        return self.pattern(self.layout.log(rule, _WILDCARD if wildcard else ""), wildcard)

    @property
    def tables(self) -> list[str]:
        return [self.pattern(self.layout.table(name)) for name in TABLES]

    @property
    def further_tables(self) -> list[str]:
        """Those that only some configs have."""
        if self._plan is None:
            return []
        metrics = self._plan.study.metric_names()
        paths = [self.layout.metric_table(metric, name) for metric in metrics for name in METRIC_TABLES]
        if self._plan.looks:
            paths.append(self.layout.table(DECISIONS))
        return [self.pattern(path) for path in paths]

    @property
    def headlines(self) -> list[str]:
        return [self.pattern(path) for path in self.layout.headlines]

    @property
    def run_file(self) -> str:
        return self.pattern(self.layout.run(_WILDCARD), "run") + "/{run_file}"

    @property
    def game_file(self) -> str:
        return self.pattern(self.layout.game(_WILDCARD), "game") + "/{game_file}"

    @property
    def paper_file(self) -> str:
        return self.pattern(self.layout.paper) + "/{paper_file}"

    @property
    def paper_file_names(self) -> str:
        """Only those of the config, since a user's rule may write others into that folder."""
        paper = self._plan.experiment.config.paper if self._plan else Paper()
        names = [rf"{name}\.(?:pdf|png|svg|caption\.tex)" for name in paper.figures]
        names += [rf"{name}\.tex" for name in paper.tables]
        return "|".join(names) or "(?!)"

    # Inputs.

    def _node(self, rule: str, wildcards: Any) -> Node | None:
        key = wildcards[0] if len(wildcards) else ""
        return self._graph.nodes.get((rule, key)) if self._graph else None

    def _unplanned(self, what: object) -> list[str]:
        """An input that does not exist, so that Snakemake looks for another way to the file or says why it has none."""
        return [f"{what}, which is not in the config"] if self._plan else []

    def needs(self, rule: str) -> InputFunction:
        """The outputs of the jobs that a job waits for."""

        def files(wildcards: Any) -> list[str]:
            node = self._node(rule, wildcards)
            return node.needs if node else self._unplanned(" ".join([rule, *wildcards]))

        return files

    def writers_of_run(self, wildcards: Any) -> list[str]:
        """The outputs of the jobs that write a run's folder."""
        outputs = self._graph.run_outputs if self._graph else {}
        return outputs.get(wildcards.run) or self._unplanned(wildcards.run)

    def writer_of_game(self, wildcards: Any) -> list[str]:
        return [str(self.layout.stamp(ExportGame.rule, wildcards.game))]

    @property
    def writer_of_config(self) -> str:
        return self.stamp(ResolveConfig.rule)

    # Commands.

    def command(self, script: str) -> Callable[[Any], str]:
        """The start of a job's shell command. It is a function, since Snakemake would read braces in text."""
        python = "python" if self._snakemake.uses_conda else sys.executable
        if self._forks_jobs:
            return lambda wildcards: shlex.join(forked_command(script))
        words = script_command(script, python)
        if self.resources.runs_in_this_job > 1:
            words = python_command([package_file("steps/pack.py"), *words], python)
        text = shlex.join(words)
        if self._snakemake.uses_conda:
            text = _with_linked_package(text)
        if self._snakemake.is_cluster_job:
            text += " --on-cluster"
        return lambda wildcards: text

    def train_input(self, wildcards: Any) -> str:
        return train_input(self._graph, wildcards.stored)

    def job_input(self, rule: str) -> Callable[[Any], str]:
        """The file that holds a publishing job's input."""

        def file(wildcards: Any) -> str:
            node = self._node(rule, wildcards)
            return str(node.job.input_file) if node else ""

        return file


@contextmanager
def _exiting_on_errors() -> Iterator[None]:
    """Ends the command with an error's message alone. Snakemake would bury an exception under a traceback."""
    try:
        yield
    except (UserError, OSError) as error:
        sys.exit(explain(error) or str(error))


def _note_deadline() -> None:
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
