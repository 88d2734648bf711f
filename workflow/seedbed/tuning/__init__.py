"""Hyperparameter searches: spaces, rounds of trials, and what they found. Nothing here reads or writes a run."""
