"""The run store: the files, checkpoints and state of each run."""
