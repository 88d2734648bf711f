"""Games of two roles: each role's env, opponent mixtures and payoffs."""
