"""`--executor seedbed`: submits through a cluster's own plugin, in packs and as the site has room.

Every `snakemake` command imports this package, so it imports Seedbed only once it is used.
"""

import io
from collections.abc import Callable
from contextlib import redirect_stderr
from dataclasses import InitVar, dataclass, field
from typing import Any

from snakemake_interface_executor_plugins.executors.base import AbstractExecutor
from snakemake_interface_executor_plugins.registry import ExecutorPluginRegistry
from snakemake_interface_executor_plugins.settings import CommonSettings, ExecutorSettingsBase

common_settings = CommonSettings(non_local_exec=True, implies_no_shared_fs=False, job_deploy_sources=False)


@dataclass
class ExecutorSettings(ExecutorSettingsBase):
    """Names the cluster's plugin.

    :param given: that plugin's settings. By default they come from its own flags, such as `--slurm-qos`.
    """

    cluster: str = field(default="slurm", metadata={"help": "The executor plugin that submits Seedbed's jobs."})
    given: InitVar[Any] = None

    def __post_init__(self, given: Any) -> None:
        self.cluster_plugin: Any = ExecutorPluginRegistry().get_plugin(self.cluster)
        self.cluster_settings = given or self.cluster_plugin.get_settings(_command_line())
        self.cluster_plugin.validate_settings(self.cluster_settings)
        # Each experiment of the Snakefile adds a function that describes its jobs, by their outputs.
        self.work_finders: list[Callable[[str], Any]] = []
        # Set on Ctrl-C and SIGTERM, after which nothing is submitted.
        self.is_interrupted = False


def _command_line() -> Any:
    """The flags and the profiles, parsed again: Snakemake hands a plugin only the flags that bear its name."""
    from snakemake.cli import parse_args

    with redirect_stderr(io.StringIO()):  # It would name the profiles again.
        _, arguments = parse_args(None)
    return arguments


class Executor(AbstractExecutor):
    """Queues the jobs in a dispatcher, which decides what is submitted when."""

    def __init__(self, workflow: Any, logger: Any) -> None:
        from seedbed.snakemake_adapter.dispatcher import Dispatcher

        super().__init__(workflow, logger)
        self._dispatcher = Dispatcher(workflow, logger)

    def run_jobs(self, jobs: list[Any]) -> None:
        self._dispatcher.add(jobs)

    def run_job(self, job: Any) -> None:
        self._dispatcher.add([job])

    def handle_job_success(self, job: Any) -> None:
        self._dispatcher.cluster.handle_job_success(job)

    def handle_job_error(self, job: Any) -> None:
        self._dispatcher.cluster.handle_job_error(job)

    def shutdown(self) -> None:
        self._dispatcher.shutdown()

    def cancel(self) -> None:
        self._dispatcher.cancel()
