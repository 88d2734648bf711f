"""The threads and resources of the jobs that may go to a cluster."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from seedbed.config.experiment import Experiment
from seedbed.errors import UserError
from seedbed.plan.allocations import PackMember, present_allocation
from seedbed.plan.graph import JobGraph
from seedbed.plan.jobs import PlayPayoffs, TrainSlot
from seedbed.records import read_record
from seedbed.snakemake_adapter.adapter import Snakemake
from seedbed.snakemake_adapter.dispatcher import Work
from seedbed.store.run import LOG, MARKER, StoredRun

# In a cluster job the scheduler has granted the rest; these also shape the job step inside the allocation.
_JOB_STEP_RESOURCES = ("cpus_per_task", "cpus_per_gpu", "gpu", "gres")
# Keys of `resources` that are none of Snakemake's resources.
_OWN_KEYS = ("threads", "pack")
# Snakemake cannot leave a size unset for some of a rule's jobs.
_SIZES = ("mem_mb", "disk_mb")
_FALLBACK_MB = 1000
_PER_CPU = "mem_mb_per_cpu"
_MB_IN_A_MIB = 1.048576
# The other names of sizes, with the factor that gives MB.
_IN_MB = {
    "mem": ("mem_mb", 1),
    "mem_mib": ("mem_mb", _MB_IN_A_MIB),
    "disk": ("disk_mb", 1),
    "disk_mib": ("disk_mb", _MB_IN_A_MIB),
}
_AMOUNTS = (*_SIZES, *_IN_MB, _PER_CPU, "cpus_per_task", "cpus_per_gpu")
_JOB_KINDS: dict[str, type[TrainSlot] | type[PlayPayoffs]] = {kind.rule: kind for kind in (TrainSlot, PlayPayoffs)}


class Resources:
    """Answers from the graph of jobs, or in a cluster job from the job's own input."""

    def __init__(
        self, snakemake: Snakemake, experiment: Experiment | None, graph: Callable[[], JobGraph | None]
    ) -> None:
        self._snakemake = snakemake
        self._graph = graph
        self._names = list(_JOB_STEP_RESOURCES)
        allocation = present_allocation() if snakemake.is_cluster_job else None
        self.runs_in_this_job = len(allocation.members) if allocation else 1
        if experiment:
            self._names = []
            for pairing in (*experiment.pairings, *experiment.roles):
                try:
                    self._names += self._in_one_form(pairing.settings.resources)
                except UserError as error:
                    raise UserError(f"{experiment.source}: {pairing.place}.resources.{error}") from None

    def threads(self, rule: str) -> Callable[[Any], int]:
        """The function for a rule's `threads:`."""

        def threads(wildcards: Any) -> int:
            [key] = wildcards
            return int(self._wanted(rule, key).get("threads") or 1) * self.runs_in_this_job

        return threads

    def of(self, rule: str) -> dict[str, Callable[..., Any]]:
        """A function for each resource that any agent sets. Other agents get the profile's default."""
        return {name: self._resource(rule, name) for name in self._names if name not in _OWN_KEYS}

    def _resource(self, rule: str, name: str) -> Callable[..., Any]:
        def value(wildcards: Any, **context: Any) -> Any:
            for_one = of_one_run(wildcards, **context)
            return for_one * self.runs_in_this_job if for_one and name.startswith("cpus_per_") else for_one

        def of_one_run(wildcards: Any, **context: Any) -> Any:
            [key] = wildcards
            wanted = self._in_one_form(self._wanted(rule, key))
            if name in wanted:
                return wanted[name]
            if self._snakemake.has_default_resource(name):
                return self._snakemake.default_resource(name, wildcards, **context)
            return _FALLBACK_MB if name in _SIZES else None

        return value

    def _in_one_form(self, given: dict[str, Any]) -> dict[str, Any]:
        """With sizes in MB. An agent that gives its memory in one way gets no default in the other."""
        wanted: dict[str, Any] = {}
        for name, written in given.items():
            if written is None:
                continue
            value = self._snakemake.parsed_resource(name, written)
            if name in _AMOUNTS and not isinstance(value, int):
                raise UserError(f"{name}: {written} is not a number. Write one without a unit.")
            if name in _IN_MB:
                name, factor = _IN_MB[name]
                value = round(value * factor)
            wanted[name] = value
        if _PER_CPU in wanted:
            cpus = wanted.get("cpus_per_task") or wanted.get("threads") or 1
            wanted.setdefault("mem_mb", wanted[_PER_CPU] * max(1, cpus))
        elif "mem_mb" in wanted:
            wanted[_PER_CPU] = None
        return wanted

    def _wanted(self, rule: str, key: str) -> dict[str, Any]:
        graph = self._graph()
        if rule not in _JOB_KINDS:
            if graph is None:
                return StoredRun.from_job_input(Path(train_input(None, key))).options().resources
            return graph.to_train[key].options.resources if key in graph.to_train else {}
        if graph is None:
            return read_record(Path(f"{key}.json"), _JOB_KINDS[rule]).resources()
        job = graph.nodes[rule, key].job
        assert isinstance(job, TrainSlot | PlayPayoffs)
        return job.resources()


def train_input(graph: JobGraph | None, folder: str) -> str:
    """The input of the job that trains the run in this folder. A cluster job has no graph, and has its allocation."""
    if graph is not None and folder in graph.to_train:
        return str(graph.to_train[folder].stored.job_input)
    allocation = present_allocation()
    return allocation.members[0].input if allocation else folder


def work_of(graph: JobGraph, output: str) -> Work | None:
    """The job that has this output, if it is one of ours that may go to a cluster."""
    folder = output.removesuffix(f"/{MARKER}")
    if run := graph.to_train.get(folder):
        member = PackMember("train", str(run.stored.job_input), f"{folder}/{LOG}", output)
        return Work(member, run.options.agent, run.options.resources.get("pack") or 1, run.name.env, run.spec.seed)
    key, _, rule = output.rpartition(".")
    if rule not in _JOB_KINDS or (rule, key) not in graph.nodes:
        return None
    job, member = graph.nodes[rule, key].job, PackMember(rule, f"{key}.json", f"{key}.log", output)
    if not isinstance(job, TrainSlot):
        return Work(member)
    options = job.planned_slot().options
    return Work(member, options.agent, options.resources.get("pack") or 1, options.env)
