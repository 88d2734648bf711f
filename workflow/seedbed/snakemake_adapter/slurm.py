"""The questions to SLURM that its Snakemake plugin does not ask, or asks only of the login node's own cluster."""

import getpass
import os
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from seedbed.console import warn

ALL_CLUSTERS = "all"
PREEMPTED = "PREEMPTED"
COMPLETED = "COMPLETED"
# Seedbed's word for a job that `squeue` does not list.
FORGOTTEN = "FORGOTTEN"
_FAILED = ("BOOT_FAIL", "CANCELLED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "TIMEOUT")
ENDED = (COMPLETED, PREEMPTED, FORGOTTEN, *_FAILED)


def cluster_of(resources: Mapping[str, Any]) -> str:
    """The cluster that a job with these resources is sent to. Empty for the login node's own."""
    for name in ("cluster", "clusters", "slurm_cluster"):
        if resources.get(name):
            return str(resources.get(name))
    return os.environ.get("SBATCH_CLUSTERS", "")


def job_states(job_name: str, cluster: str) -> dict[str, str] | None:
    """The states of the jobs of that name, by id. None if SLURM does not answer."""
    lines = _squeue(cluster, "--states=all", "--array", f"--name={job_name}", "--format=%i|%T")
    if lines is None:
        return None
    rows = (line.partition("|") for line in lines)
    return {job_id: state for job_id, _, state in rows}


def user_has_jobs(cluster: str) -> bool | None:
    """Whether any job of this user waits or runs. None if SLURM does not answer, or the scheduler is another."""
    lines = _squeue(cluster, "--user", getpass.getuser(), "--format=%i")
    return None if lines is None else bool(lines)


def cancel(jobs: Iterable[tuple[str, str]], *filters: str) -> None:
    """Cancels jobs, each given by its id and its cluster. `filters` are further options of `scancel`."""
    ids_by_cluster = defaultdict(list)
    for job_id, cluster in jobs:
        ids_by_cluster[cluster].append(job_id)
    for cluster, ids in ids_by_cluster.items():
        if _output_of("scancel", cluster, *filters, *ids) is None:
            warn(f"scancel failed, so these jobs may still run: {' '.join(ids)}")


def _squeue(cluster: str, *options: str) -> list[str] | None:
    output = _output_of("squeue", cluster, "--all", "--noheader", *options)
    if output is None:
        return None
    return [line.strip() for line in output.splitlines() if line.strip() and not line.startswith("CLUSTER:")]


def _output_of(program: str, cluster: str, *options: str) -> str | None:
    if cluster:
        options = (f"--clusters={cluster}", *options)
    try:
        return subprocess.run([program, *options], capture_output=True, text=True, timeout=60, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return None
