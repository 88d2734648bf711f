"""Tells when a job has ended that SLURM's plugin would wait on for ever: one that is preempted, or forgotten."""

import subprocess
from collections import Counter

_PREEMPTED = "PREEMPTED"
_FORGOTTEN = "FORGOTTEN"
# A job that SLURM requeues passes through PREEMPTED.
_LOOKS_TO_BE_SURE = 2


class SlurmStates:
    """Gets each answer to the plugin's question for the states of its jobs."""

    def __init__(self) -> None:
        self._looks: Counter[tuple[str, str]] = Counter()

    @property
    def has_doubts(self) -> bool:
        return bool(self._looks)

    def correct(self, states: dict[str, str], job_ids: list[str]) -> None:
        """Gives each job that has ended a state which the plugin takes for that."""
        looks: Counter[tuple[str, str]] = Counter()
        # A waiting array has one line for all its jobs.
        for job_id in (each for each in job_ids if "_" not in each):
            state = states.get(job_id) or _state_in_queue(job_id)
            if state in (_PREEMPTED, _FORGOTTEN):
                looks[job_id, state] = self._looks[job_id, state] + 1
                state = "CANCELLED" if looks[job_id, state] >= _LOOKS_TO_BE_SURE else ""
            states[job_id] = state.partition(" ")[0]  # sacct adds who has cancelled a job.
        self._looks = looks

    def was_preempted(self, job_id: str) -> bool:
        return (job_id, _PREEMPTED) in self._looks

    def was_forgotten(self, job_id: str) -> bool:
        return (job_id, _FORGOTTEN) in self._looks


def _state_in_queue(job_id: str) -> str:
    """Empty if SLURM does not answer. Accounting lags behind the queue, and leaves out jobs that are held."""
    command = ["squeue", "--noheader", "--states=all", "--jobs", job_id, "--format", "%T"]
    try:
        ran = subprocess.run(command, capture_output=True, text=True, timeout=60)
    except (OSError, subprocess.SubprocessError):
        return ""
    if ran.returncode and "Invalid job id" not in ran.stderr:
        return ""
    return ran.stdout.strip() or _FORGOTTEN
