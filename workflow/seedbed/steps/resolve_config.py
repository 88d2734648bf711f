"""The resolve_config step."""

from seedbed.files import write_file
from seedbed.plan.jobs import ResolveConfig


def resolve_config(job: ResolveConfig) -> None:
    """Writes `config.resolved.yaml`."""
    with job.stamping() as files:
        write_file(job.layout.resolved_config, job.text)
        files.append(job.layout.resolved_config)
