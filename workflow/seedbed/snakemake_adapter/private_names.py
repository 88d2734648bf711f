"""The only private names of Snakemake that Seedbed uses. docs/development.md says why each is needed."""

import sys
from typing import Any

import snakemake

# The method that every command with a DAG calls once the Snakefile is parsed, and before it looks for jobs.
PREPARE_DAG = "_prepare_dag"
# The resources that stand for `--cores` and `--jobs`.
CORES = "_cores"
NODES = "_nodes"


def require_private_names(workflow: Any) -> None:
    """Ends the command if Snakemake lacks one. Assigning to a name that has gone would fail silently."""
    missing = [name for name in (CORES, NODES) if name not in workflow.global_resources]
    if not callable(getattr(workflow, PREPARE_DAG, None)):
        missing.append(PREPARE_DAG)
    if missing:
        sys.exit(
            f"Snakemake {snakemake.__version__} lacks {' and '.join(missing)}, which Seedbed needs. "
            "Upgrade Seedbed, or install the Snakemake that it is tested with: pip install 'snakemake==9.27.*'"
        )
