"""Seedbed: a Snakemake workflow for reinforcement-learning experiments.

The names in `__all__` are public. Everything else may change in any release.
"""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

# Imported on first use, so that parsing a Snakefile stays clear of torch and pandas.
_MODULES = {
    "EpisodeMonitor": "seedbed.runners.sb3.envs.monitor",
    "UserError": "seedbed.errors",
    "add_stat": "seedbed.runners.stats",
    "compare": "seedbed.stats.own_scores",
    "load": "seedbed.results.loading",
    "summarize": "seedbed.stats.own_scores",
    "workflow_file": "seedbed.bundle",
}
__all__ = ["EpisodeMonitor", "UserError", "add_stat", "compare", "load", "summarize", "workflow_file"]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'seedbed' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
