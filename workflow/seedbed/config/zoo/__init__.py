"""RL Zoo's hyperparameter files."""
