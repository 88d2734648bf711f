"""How runs are trained. `interface.py` says what a runner does, and `registry.py` finds the one of a run."""
