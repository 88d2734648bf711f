"""The threads and resources of the jobs that may go to a cluster."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from seedbed.errors import UserError
from seedbed.plan.graph import JobGraph
from seedbed.plan.jobs import PlayPayoffs, TrainMember, TrainSlot
from seedbed.plan.plan import Plan
from seedbed.records import read_record
from seedbed.snake.adapter import Snakemake
from seedbed.steps.attempts import read_attempts
from seedbed.store.run import StoredRun

_MOST_FAILED_SUBMISSIONS = 5
# In a cluster job the scheduler has granted the rest; these also shape the job step inside the allocation.
_JOB_STEP_RESOURCES = ("cpus_per_task", "cpus_per_gpu", "gpu", "gres")
# Snakemake cannot leave a size unset for some of a rule's jobs.
_FALLBACK_MB = 1000
_JOB_KINDS: dict[str, type[TrainSlot] | type[PlayPayoffs]] = {
    kind.rule: kind for kind in (TrainSlot, TrainMember, PlayPayoffs)
}


class Resources:
    """Answers from the graph of jobs, or in a cluster job from the job's own input."""

    def __init__(self, snakemake: Snakemake, plan: Plan | None, graph: Callable[[], JobGraph | None]) -> None:
        self._snakemake = snakemake
        self._plan = plan
        self._graph = graph

    def threads(self, rule: str) -> Callable[[Any, int], int]:
        """The function for a rule's `threads:`."""

        def threads(wildcards: Any, attempt: int) -> int:
            [key] = wildcards
            if attempt > _MOST_FAILED_SUBMISSIONS and self._plan:
                _refuse_endless_submissions(rule, key, attempt)
            return int(self._wanted(rule, key).get("threads", 1))

        return threads

    def of(self, rule: str) -> dict[str, Callable[..., Any]]:
        """A function for each resource that any agent sets. Other agents get the profile's default."""
        names = list(_JOB_STEP_RESOURCES)
        if self._plan:
            pairings = [*self._plan.experiment.pairings, *self._plan.experiment.roles]
            names = [name for pairing in pairings for name in pairing.settings.resources]
        return {name: self._resource(rule, name) for name in names if name != "threads"}

    def _resource(self, rule: str, name: str) -> Callable[..., Any]:
        def value(wildcards: Any, **context: Any) -> Any:
            [key] = wildcards
            own = self._wanted(rule, key).get(name)
            if own is not None:
                return own
            if self._snakemake.has_default_resource(name):
                return self._snakemake.default_resource(name, wildcards, **context)
            return _FALLBACK_MB if name.startswith(("mem", "disk")) else None

        return value

    def _wanted(self, rule: str, key: str) -> dict[str, Any]:
        graph = self._graph()
        if rule not in _JOB_KINDS:
            if graph is None:
                return StoredRun(Path(key)).options().resources
            return graph.to_train[key].options.resources if key in graph.to_train else {}
        if graph is None:
            return read_record(Path(f"{key}.json"), _JOB_KINDS[rule]).resources()
        job = graph.nodes[rule, key].job
        assert isinstance(job, TrainSlot | PlayPayoffs)
        return job.resources()


def _refuse_endless_submissions(rule: str, key: str, attempt: int) -> None:
    marker = Path(f"{key}.{rule}") if rule in _JOB_KINDS else StoredRun(Path(key)).marker
    if attempt > read_attempts(marker).started + _MOST_FAILED_SUBMISSIONS:
        raise UserError("Cluster jobs keep failing before Seedbed starts. See the scheduler's logs in .snakemake/.")
