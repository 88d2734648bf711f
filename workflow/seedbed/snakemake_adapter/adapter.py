"""With `executors.py`, the only code that touches Snakemake's `workflow` object or its private names."""

import logging
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import FrameType
from typing import Any

from snakemake.common.configfile import load_configfile
from snakemake.deployment.conda import Conda, CondaEnvFileSpec
from snakemake.logging import logger
from snakemake.resources import Resource
from snakemake.settings.enums import Quietness
from snakemake.sourcecache import LocalSourceFile
from snakemake.utils import update_config
from snakemake_interface_common.exceptions import WorkflowError
from snakemake_interface_executor_plugins.executors.remote import RemoteExecutor
from snakemake_interface_logger_plugins.common import LogEvent

from seedbed.errors import UserError
from seedbed.snakemake_adapter.executors import Executor

# The `event` of the log record that comes ahead of a skipped job's usual ones. It has `jobid` and `output`.
JOB_SKIPPED = "job_skipped"
# Picks among the jobs that are ready.
Offer = Callable[[set[Any]], set[Any]]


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
        self._workflow = workflow
        self._at_exit = ExitStack()
        self.got_ctrl_c = False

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
        return self._workflow.resource_settings.nodes is not None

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
        """Whether a flag such as `--until` or `--forcerun` chooses among the jobs."""
        flags = self._workflow.dag_settings
        return any([flags.until, flags.omit_from, flags.allowed_rules, flags.batch, flags.forcerun])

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
        settings = self._workflow.resource_settings
        return (settings.local_cores if settings.nodes else settings.cores) or 1

    def lift_limit_on_cores(self) -> None:
        """Stops the default profile's `cores` from capping a cluster job's threads at the login node's cores."""
        self._workflow.register_resource("_cores", None)

    def has_default_resource(self, name: str) -> bool:
        return name in self._workflow.resource_settings._parsed_default_resources

    def default_resource(self, name: str, wildcards: Any, **context: Any) -> Any:
        """The profile's value of a resource for one job."""
        return self._workflow.resource_settings._parsed_default_resources[name].evaluate(wildcards, **context).value

    def parsed_resource(self, name: str, value: Any) -> Any:
        """A resource's value as Snakemake reads it, such as a `runtime` of 2h in minutes."""
        try:
            return Resource(name, value).value
        except WorkflowError:
            raise UserError(f"{name}: {value} is no amount that Snakemake knows. Write 90m, 2h or 16GB.") from None

    # What is printed.

    @property
    def output_settings(self) -> Any:
        return self._workflow.output_settings

    @property
    def output_is_chosen(self) -> bool:
        """Whether a flag such as `--verbose`, `-p` or `--quiet` asks for more or less than the profiles do."""
        settings = self.output_settings
        is_quiet = bool({Quietness.ALL, Quietness.PROGRESS} & set(settings.quiet or ()))
        return is_quiet or settings.verbose or settings.printshellcmds or settings.debug_dag

    @property
    def terminal_handler(self) -> logging.Handler | None:
        """Snakemake's own handler for the terminal. There is none if a `--logger` writes there."""
        return next((handler for handler in logger.handlers if handler.name == "DefaultStreamHandler"), None)

    def replace_handler(self, old: logging.Handler, new: logging.Handler) -> None:
        """A plugin would need `--logger` in the profile, which the folders that users have made do not have."""
        logger.removeHandler(old)
        logger.addHandler(new)

    def outputs_to_make(self) -> frozenset[str]:
        """Those of the jobs that the targets need, and that have not succeeded yet."""
        return _outputs_of(self._workflow.dag.needrun_jobs())

    # Steering the run.

    def before_dag(self, callback: Callable[[ExitStack], Iterable[str]]) -> None:
        """Has `callback` called when the Snakefile has been parsed, just before its jobs are looked for.

        It gives the outputs that are out of date although they may exist. What it puts on the stack is held until the
        last job has ended. `onstart` would not do: it comes too late, and a user's own replaces it.
        """
        workflow = self._workflow
        prepare_dag, execute = workflow._prepare_dag, workflow.execute

        def prepare_dag_and_call(*args: Any, **kwargs: Any) -> None:
            prepare_dag(*args, **kwargs)
            # Unlike `--forcerun`, this runs a job only if a target needs it.
            workflow.dag.forcefiles.update(callback(self._at_exit))

        def execute_and_release(*args: Any, **kwargs: Any) -> Any:
            with self._at_exit:
                return execute(*args, **kwargs)

        workflow._prepare_dag = prepare_dag_and_call
        workflow.execute = execute_and_release

    def around_jobs(
        self, running: Callable[[], AbstractContextManager[None]], finish: Callable[[CommandOutcome], None]
    ) -> None:
        """Has a real command run within `running`, and call `finish` after its last job, or if it has none to run.

        Call this ahead of `before_dag`, whose stack is then still held. `onsuccess` and `onerror` would not do:
        a user's own replace them, a module has none, and neither is called when there is nothing to be done.
        """
        workflow = self._workflow
        execute = workflow.execute

        def execute_and_finish(executor_plugin: Any, *args: Any, **kwargs: Any) -> Any:
            executor = executor_plugin.common_settings
            if executor.dryrun_exec or executor.touch_exec:
                return execute(executor_plugin, *args, **kwargs)
            with running():
                try:
                    with self._noting_ctrl_c():
                        result = execute(executor_plugin, *args, **kwargs)
                except Exception:
                    if workflow.scheduler is not None:
                        finish(self._outcome(succeeded=False))
                    raise
                if workflow.scheduler is not None:
                    finish(self._outcome(succeeded=True))
                return result

        workflow.execute = execute_and_finish

    def steer_jobs(self, is_idle: Callable[[str], bool], on_cluster: Callable[[Executor], Offer] | None = None) -> None:
        """Has a real command finish the jobs that have no work by itself, with no process and no submission.

        `is_idle` gets the output of each job that has just one, once, when the job's inputs are ready. If it says
        True, that output is written empty. `on_cluster` gets the executor if jobs go to a cluster, and gives the
        function that picks the ready jobs to start next. Call this while the Snakefile is being parsed.
        """
        workflow = self._workflow
        execute = workflow.execute
        # Importing it first would meet a cycle among Snakemake's modules.
        workflow_module: Any = sys.modules[type(workflow).__module__]

        def execute_and_skip(*args: Any, **kwargs: Any) -> Any:
            make_scheduler = workflow_module.JobScheduler

            def make_skipping_scheduler(*args: Any, **kwargs: Any) -> Any:
                scheduler = make_scheduler(*args, **kwargs)
                scheduler._schedule_reevalutation = partial(_wake_later, scheduler)
                # With `--immediate-submit`, a job counts as ready before its inputs exist.
                if self.runs_jobs and not workflow.remote_execution_settings.immediate_submit:
                    if on_cluster and self._has_a_cluster_with_our_files(scheduler):
                        select, offer = scheduler.job_selector, on_cluster(Executor(scheduler))
                        scheduler.job_selector = lambda ready: select(offered) if (offered := offer(ready)) else []
                    scheduler.job_selector = _SkippingSelector(scheduler, is_idle)
                return scheduler

            # `execute` makes its scheduler and starts it, with no hook in between that is always called.
            workflow_module.JobScheduler = make_skipping_scheduler
            try:
                return execute(*args, **kwargs)
            finally:
                workflow_module.JobScheduler = make_scheduler

        workflow.execute = execute_and_skip

    def _has_a_cluster_with_our_files(self, scheduler: Any) -> bool:
        is_remote = isinstance(scheduler._executor, RemoteExecutor)
        return is_remote and self._workflow.storage_settings.assume_common_workdir

    def _outcome(self, succeeded: bool) -> CommandOutcome:
        scheduler = self._workflow.scheduler
        return CommandOutcome(
            succeeded=succeeded,
            interrupted=self.got_ctrl_c or scheduler._user_kill is not None,
            wanted=_outputs_of(self._workflow.dag.jobs),
            unmade=self.outputs_to_make(),
            failed=_outputs_of(scheduler.failed),
        )

    @contextmanager
    def _noting_ctrl_c(self) -> Iterator[None]:
        """Snakemake catches the KeyboardInterrupt, and then ends just as it does after a failed job."""
        previous = signal.getsignal(signal.SIGINT)
        if not callable(previous) or threading.current_thread() is not threading.main_thread():
            yield
            return

        def note(number: int, frame: FrameType | None) -> None:
            self.got_ctrl_c = True
            previous(number, frame)

        signal.signal(signal.SIGINT, note)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, previous)


class _SkippingSelector:
    """Finishes the idle ones among the ready jobs, before the scheduler's own selector weighs cores and rates."""

    def __init__(self, scheduler: Any, is_idle: Callable[[str], bool]) -> None:
        self._scheduler = scheduler
        self._workflow = scheduler.workflow
        self._select = scheduler.job_selector
        self._is_idle = is_idle
        self._asked: set[Any] = set()

    def __call__(self, ready: set[Any]) -> Any:
        new = ready - self._asked
        self._asked |= new
        idle = [job for job in new if self._has_no_work(job)]
        if not idle:
            return self._select(ready)
        self._workflow.async_run(self._skip(idle))
        # Other jobs are ready now. The scheduler's next turn sees them, and selects from them all.
        self._scheduler._open_jobs.release()
        return []

    def _has_no_work(self, job: Any) -> bool:
        if job.is_group() or len(job.output) != 1:
            return False
        try:
            return self._is_idle(str(job.output[0]))
        except (OSError, UserError):  # The job meets that too, and says so. Here it would cancel every other job.
            return False

    async def _skip(self, jobs: list[Any]) -> None:
        dag = self._workflow.dag
        for job in sorted(jobs, key=dag.jobid):
            try:
                await job.prepare()
                job.register()
                Path(job.output[0]).write_bytes(b"")
                await job.postprocess()
            except (OSError, WorkflowError):  # It stays ready, and so runs as any other job.
                continue
            self._scheduler.finished_jobs += 1
            self._log(job)
            dag.register_running({job})
            await dag.finish(job)

    def _log(self, job: Any) -> None:
        """Says why nothing ran, and then what loggers expect of every job."""
        skipped = {"event": JOB_SKIPPED, "jobid": job.jobid, "output": str(job.output[0])}
        logger.info(f"Job {job.jobid} has no work, so it is finished without being run.", extra=skipped)
        job.log_info()
        if self._scheduler.print_progress:
            finished = {"event": LogEvent.JOB_FINISHED, "job_id": job.jobid}
            logger.info(f"Finished jobid: {job.jobid} (Rule: {job.rule.name})", extra=finished)
            self._scheduler.progress()


def _wake_later(scheduler: Any, seconds: float) -> None:
    """Snakemake's own timer is no daemon, so a command would wait for it after its last job."""
    timer = threading.Timer(seconds, scheduler._open_jobs.release)
    timer.daemon = True
    timer.start()


def _outputs_of(jobs: Iterable[Any]) -> frozenset[str]:
    return frozenset(str(file) for job in jobs for file in job.output)
