"""Two-player games: one-role envs, opponent mixtures and payoffs."""
