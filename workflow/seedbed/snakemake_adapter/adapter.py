"""Seedbed's side of Snakemake's `workflow` object: what it reads there, and its two hooks into a command."""

import logging
import signal
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from snakemake.common.configfile import load_configfile
from snakemake.deployment.conda import Conda, CondaEnvFileSpec
from snakemake.logging import ColorizingTextHandler, logger
from snakemake.resources import Resource, Resources
from snakemake.settings.enums import Quietness
from snakemake.sourcecache import LocalSourceFile
from snakemake.utils import update_config
from snakemake_interface_common.exceptions import WorkflowError
from snakemake_interface_executor_plugins.executors.remote import RemoteExecutor
from snakemake_interface_executor_plugins.registry import ExecutorPluginRegistry
from snakemake_interface_logger_plugins.common import LogEvent
from snakemake_interface_scheduler_plugins.registry import SchedulerPluginRegistry

from seedbed.errors import UserError
from seedbed.snakemake_adapter.private_names import CORES, PREPARE_DAG, require_private_names
from snakemake_executor_plugin_seedbed import ExecutorSettings
from snakemake_logger_plugin_seedbed import LogHandler

_PLUGIN = "seedbed"
# Snakemake's last error when a job has failed. Seedbed's last lines say more.
_JOBS_FAILED = "At least one job did not complete successfully."
# Snakemake's own `--max-jobs-per-timespan`, in jobs and seconds.
_DEFAULT_RATE = (100, 1)


@dataclass(frozen=True)
class CommandOutcome:
    """How a command's jobs ended."""

    succeeded: bool
    # By Ctrl-C or SIGTERM.
    interrupted: bool
    # The outputs of all the jobs that the targets lead to, of those among them that are still due, and that failed.
    wanted: frozenset[str]
    unmade: frozenset[str]
    failed: frozenset[str]

    def has(self, output: Path) -> bool:
        """Whether the targets lead to this file, and it is up to date now."""
        return str(output) in self.wanted and str(output) not in self.unmade


class Snakemake:
    """What Seedbed asks of the Snakemake process that parses its rules."""

    def __init__(self, workflow: Any) -> None:
        require_private_names(workflow)
        self._workflow = workflow
        self._at_exit = ExitStack()
        # By Ctrl-C or SIGTERM, once the jobs have begun.
        self.is_interrupted = False
        defaults = workflow.resource_settings.default_resources
        self._default_resources = Resources.default("bare") if defaults is None else Resources.from_mapping(defaults)

    # What kind of process this is.

    @property
    def is_main_process(self) -> bool:
        """False in the processes that Snakemake starts for a job, which parse the Snakefile again."""
        return self._workflow.is_main_process

    @property
    def is_cluster_job(self) -> bool:
        return self._workflow.remote_exec

    @property
    def submits_to_a_cluster(self) -> bool:
        """It is known only from `before_dag` on. `--jobs` does not tell: a workstation takes that flag too."""
        return self._workflow.non_local_exec

    @property
    def uses_conda(self) -> bool:
        return any(method.name == "CONDA" for method in self._workflow.deployment_settings.deployment_method)

    @property
    def runs_jobs(self) -> bool:
        """False for `-n`, `--dag`, `--summary` and their like. It is known only from `before_dag` on."""
        workflow = self._workflow
        return workflow.executor_plugin is not None and not workflow.dryrun and not workflow.touch

    @property
    def picks_jobs(self) -> bool:
        """Whether a flag such as `--until` chooses among the jobs, or one such as `--summary` lists them."""
        flags = self._workflow.dag_settings
        choices = [flags.until, flags.omit_from, flags.allowed_rules, flags.batch, flags.forcerun, flags.forceall]
        return any(choices) or self._workflow.executor_plugin is None

    @property
    def targets(self) -> list[str]:
        """The rules and files that the command line names."""
        return [str(target) for target in self._workflow.dag_settings.targets]

    # Where the config comes from.

    @property
    def main_snakefile(self) -> Path:
        return Path(self._workflow.main_snakefile)

    @property
    def command_line_files(self) -> list[Path]:
        """Those of `--configfile`."""
        return [Path(file) for file in self._workflow.overwrite_configfiles]

    @property
    def command_line_values(self) -> dict[str, Any]:
        """Those of `--config`."""
        return dict(self._workflow.config_settings.config)

    @property
    def snakefile_files(self) -> list[Path]:
        """The files that `configfile:` has named so far."""
        return [Path(file) for file in self._workflow.configfiles[len(self.command_line_files) :]]

    @property
    def config(self) -> dict[str, Any]:
        """The variable `config` of the Snakefile or module that is being parsed."""
        return self._workflow.config

    @property
    def is_module_with_config(self) -> bool:
        """Whether the rules are being parsed for a `module` that has a `config:`."""
        return self._workflow.modifier.skip_configfile

    def keys_of(self, file: Path) -> set[str]:
        """The top-level keys of a config file, as Snakemake reads it."""
        return set(load_configfile(file))

    def unedited_config(self) -> dict[str, Any]:
        """What `config` holds if only `configfile:` and the command line have filled it."""
        config: dict[str, Any] = {}
        for file in self.snakefile_files:
            update_config(config, load_configfile(file))
        update_config(config, self._workflow.config_settings.overwrite_config)
        return config

    # Conda.

    def in_conda_environment(self, file: Path, command: str) -> str:
        """The shell command, after the file's environment is activated. That is built now, as it would be for a job."""
        workflow = self._workflow
        try:
            environment = CondaEnvFileSpec(LocalSourceFile(str(file))).get_conda_env(
                workflow, cleanup=workflow.deployment_settings.conda_cleanup_pkgs
            )
            environment.create()
            return Conda(prefix_path=workflow.conda_base_path).shellcmd(environment.address, command)
        except WorkflowError as error:
            raise UserError(f"{file}: its environment could not be built. {error}") from None

    # Resources.

    @property
    def local_cores(self) -> int:
        """How many jobs this machine runs at a time."""
        settings = self._workflow.resource_settings
        if self.submits_to_a_cluster:
            return settings.local_cores or 1
        return min(filter(None, [settings.cores, settings.nodes]), default=1)

    def has_default_resource(self, name: str) -> bool:
        return name in self._default_resources

    def default_resource(self, name: str, wildcards: Any, **context: Any) -> Any:
        """The profile's value of a resource for one job."""
        return self._default_resources[name].evaluate(wildcards, **context).value

    def parsed_resource(self, name: str, value: Any) -> Any:
        """A resource's value as Snakemake reads it, such as a `runtime` of 2h in minutes."""
        try:
            return Resource(name, value).value
        except WorkflowError:
            raise UserError(f"{name}: {value} is no amount that Snakemake knows. Write 90m, 2h or 16GB.") from None

    # What is printed.

    @property
    def output_is_chosen(self) -> bool:
        """Whether a flag such as `--verbose`, `-p` or `--quiet` asks for more or less than the profiles do."""
        settings = self._workflow.output_settings
        is_quiet = bool({Quietness.ALL, Quietness.PROGRESS} & set(settings.quiet or ()))
        return is_quiet or settings.verbose or settings.printshellcmds or settings.debug_dag

    def log_handler(self) -> LogHandler | None:
        """Seedbed's logger plugin. None if another `--logger` writes to the terminal.

        Where no profile names the plugin, as around a `module`, it takes the place of Snakemake's own handler.
        """
        handlers = [*self._workflow.logger_manager.get_log_handlers(), *logger.handlers]
        for handler in handlers:
            if isinstance(handler, LogHandler):
                return handler
            if isinstance(handler, ColorizingTextHandler):
                ours = LogHandler(self._workflow.output_settings, None)
                ours.filters, ours.formatter = handler.filters, handler.formatter
                logger.removeHandler(handler)
                logger.addHandler(ours)
                return ours
        return None

    def outputs_to_make(self) -> frozenset[str]:
        """Those of the jobs that the targets need, and that have not succeeded yet."""
        return _outputs_of(self._workflow.dag.needrun_jobs())

    # Hooks. No plugin is called around a whole command. `onstart`, `onsuccess` and `onerror` would not do either:
    # a user's own replace them, a module has none, and none is called when there is nothing to be done.

    def before_dag(self, callback: Callable[[ExitStack], None]) -> None:
        """Has `callback` called when the Snakefile has been parsed, just before its jobs are looked for.

        What it puts on the stack is held until the last job has ended.
        """
        workflow = self._workflow
        prepare_dag = getattr(workflow, PREPARE_DAG)

        def prepare_dag_and_call(*args: Any, **kwargs: Any) -> None:
            prepare_dag(*args, **kwargs)
            callback(self._at_exit)

        setattr(workflow, PREPARE_DAG, prepare_dag_and_call)

    def around_jobs(
        self,
        first: Callable[[dict[str, Any]], bool],
        running: Callable[[], AbstractContextManager[None]],
        finish: Callable[[CommandOutcome], None],
    ) -> None:
        """Has a real command run within `running`, and call `finish` after its last job, or if it has none to run.

        :param first: is called before that, and in a dry run too. It gets the arguments of Snakemake's `execute`, and
            says whether the command goes on.
        """
        workflow = self._workflow
        execute = workflow.execute

        def execute_and_finish(**arguments: Any) -> None:
            executor = arguments["executor_plugin"].common_settings
            if executor.dryrun_exec or executor.touch_exec:
                if first(arguments):
                    execute(**arguments)
                return
            self._drop_default_rate_limit()
            if executor.non_local_exec:
                arguments |= self._cluster_plugins(arguments["executor_plugin"], arguments["executor_settings"])
                # The default profile's `cores` would cap a cluster job's threads at the login node's cores.
                workflow.register_resource(CORES, None)
            if not first(arguments):
                return
            with self._at_exit, running():
                self.before_jobs(self._record_signals)
                try:
                    execute(**arguments)
                except (Exception, SystemExit) as error:
                    if workflow.scheduler is not None:
                        finish(self._outcome(succeeded=False))
                    if str(error) == _JOBS_FAILED:
                        sys.exit(1)
                    raise
                if workflow.scheduler is not None:
                    finish(self._outcome(succeeded=True))

        workflow.execute = execute_and_finish

    def before_jobs(self, callback: Callable[[], None]) -> None:
        """Has a real command call `callback` ahead of its first job, if it has any.

        A logger plugin gets this event too, but in another thread, and so perhaps after that job has started.
        """

        def call_at_the_event(record: logging.LogRecord) -> bool:
            if getattr(record, "event", None) == LogEvent.RUN_INFO:
                callback()
            return True

        logger.addFilter(call_at_the_event)
        self._at_exit.callback(logger.removeFilter, call_at_the_event)

    def describe_cluster_jobs(self, work_of: Callable[[str], Any]) -> None:
        """Gives Seedbed's executor, if it runs, the function that describes a job by its output."""
        if isinstance(settings := self._workflow.executor_settings, ExecutorSettings):
            settings.work_finders.append(work_of)

    def _cluster_plugins(self, plugin: Any, settings: Any) -> dict[str, Any]:
        """Seedbed's executor and scheduler, also under a profile that names only the cluster's own plugin."""
        workflow = self._workflow
        if not isinstance(settings, ExecutorSettings):
            settings = ExecutorSettings(plugin.name, given=settings)
        is_ordinary = issubclass(settings.cluster_plugin.executor, RemoteExecutor)
        is_queued = not workflow.remote_execution_settings.immediate_submit
        has_our_files = workflow.storage_settings.assume_common_workdir
        if not (is_ordinary and is_queued and has_our_files):
            return {"executor_plugin": settings.cluster_plugin, "executor_settings": settings.cluster_settings}
        return {
            "executor_plugin": ExecutorPluginRegistry().get_plugin(_PLUGIN),
            "executor_settings": settings,
            "scheduler_plugin": SchedulerPluginRegistry().get_plugin(_PLUGIN),
        }

    def _drop_default_rate_limit(self) -> None:
        """Under a limit, each job's end adds a timer that wakes the scheduler every second, and delays the exit."""
        settings = self._workflow.scheduling_settings
        limit = settings.max_jobs_per_timespan
        if limit and (limit.max_jobs, limit.timespan) == _DEFAULT_RATE:
            settings.max_jobs_per_timespan = None

    def _record_signals(self) -> None:
        """After Ctrl-C or SIGTERM, Snakemake ends just as it does after a failed job."""

        def note(snakemakes_handler: Callable[..., object], *arguments: Any) -> None:
            self.is_interrupted = True
            if isinstance(settings := self._workflow.executor_settings, ExecutorSettings):
                settings.is_interrupted = True
            snakemakes_handler(*arguments)

        for number in (signal.SIGINT, signal.SIGTERM):
            if callable(handler := signal.getsignal(number)) and threading.current_thread() is threading.main_thread():
                signal.signal(number, partial(note, handler))
                self._at_exit.callback(signal.signal, number, handler)

    def _outcome(self, succeeded: bool) -> CommandOutcome:
        return CommandOutcome(
            succeeded=succeeded,
            interrupted=self.is_interrupted,
            wanted=_outputs_of(self._workflow.dag.jobs),
            unmade=self.outputs_to_make(),
            failed=_outputs_of(self._workflow.scheduler.failed),
        )


def _outputs_of(jobs: Iterable[Any]) -> frozenset[str]:
    return frozenset(str(file) for job in jobs for file in job.output)
