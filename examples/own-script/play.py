"""Loads what npg.py has learned. An edit here evaluates the runs again, and trains none."""

import numpy as np


def load_policy(folder, env):
    weights = np.load(folder / "weights.npy")
    return lambda observation: np.argmax(observation @ weights)
