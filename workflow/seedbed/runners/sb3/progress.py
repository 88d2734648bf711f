"""For `terminal/cluster_logs.py`."""

from seedbed.runners.progress import is_routine

__all__ = ["is_routine"]
