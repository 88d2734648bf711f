"""`--scheduler seedbed`: hands Seedbed's executor every cluster job that is ready. Elsewhere it is `greedy`."""

from collections.abc import Mapping, Sequence
from typing import Any

from snakemake_interface_scheduler_plugins.base import SchedulerBase

from snakemake_executor_plugin_seedbed import ExecutorSettings


class Scheduler(SchedulerBase):
    """Snakemake would count each run of a pack against `--jobs`. So the executor keeps to that limit in its place."""

    def select_jobs(
        self,
        selectable_jobs: Sequence[Any],
        remaining_jobs: Sequence[Any],
        available_resources: Mapping[str, Any],
        input_sizes: Any,
    ) -> list[Any] | None:
        dag: Any = self.dag
        workflow = dag.workflow
        if not isinstance(workflow.executor_settings, ExecutorSettings):
            return None  # Snakemake then asks its greedy scheduler.

        from seedbed.snakemake_adapter.private_names import NODES

        available = {name: amount for name, amount in available_resources.items() if name != NODES}
        local_cores = workflow.resource_settings.local_cores or 1
        local_cores -= sum(job.is_local for job in workflow.scheduler.running)
        selected = []
        for job in sorted(selectable_jobs, key=lambda job: -job.priority):
            needs = {name: job.scheduler_resources.get(name, 0) for name in available}
            if any(needs[name] > available[name] for name in available):
                continue
            if job.is_local:
                if local_cores <= 0:
                    continue
                local_cores -= 1
            available = {name: available[name] - needs[name] for name in available}
            selected.append(job)
        return selected
