"""The envs of a run: how they are built, measured, saved and restored."""
