"""`batched: true`: envs that step all of their copies in one call."""
