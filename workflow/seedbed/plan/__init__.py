"""The typed plan of an experiment, and the jobs that carry it out. Nothing here changes a result."""
