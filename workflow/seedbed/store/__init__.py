"""The run store: fingerprints, locks, checkpoints and the state of each run."""
