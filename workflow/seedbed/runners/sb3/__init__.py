"""Envs, agents, checkpoints, evaluation and recording, on Stable-Baselines3."""
