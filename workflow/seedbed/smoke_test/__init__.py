"""Tries runs outside the experiment's store. A smoke test has three levels, each of which takes longer than the last.

1. `precheck.py` builds each env and agent, and takes it through one update. `snakemake` starts with it.
2. `short_run.py` trains, checkpoints and evaluates for a few seconds, and measures that. `seedbed try` does 1 and 2.
3. `replay.py` trains a stored run again and compares the two, for `seedbed accept`.

Each runs in another process. What is special to a runner is in its `SmokeTester`.
"""
