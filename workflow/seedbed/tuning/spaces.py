"""The spaces that `space: default` stands for. Planning reads these, so this stays light."""

from collections.abc import Callable, Sequence

from seedbed.tuning.state import TENTHS, Dimension

Space = dict[str, Dimension]


def default_space(algo: str, steps: int, n_envs: int) -> Space | None:
    """The space of an algorithm by dotted key, for runs of so many steps. None if it has no default space."""
    if algo not in _SPACES:
        return None
    # A trial is evaluated at each tenth, and should have learnt something in between.
    return _SPACES[algo](steps // TENTHS, n_envs)


def _largest(count: int, choices: Sequence[int], at_most: float) -> Dimension:
    """The largest of the rising choices that stay within a limit. A tiny limit still leaves the first two."""
    fitting = [choice for choice in choices if choice <= at_most]
    if len(fitting) < 2:
        fitting = list(choices[:2])
    return Dimension("choice", fitting[-count:])


def _gamma() -> Dimension:
    # What matters is the horizon, 1 / (1 - gamma), which an even range would cover badly.
    return Dimension("choice", [0.9, 0.95, 0.98, 0.99, 0.995])


def _ent_coef() -> Dimension:
    # No log range holds SB3's default of 0.
    return Dimension("choice", [0.0, 0.001, 0.01, 0.03])


def _ppo(tenth: int, n_envs: int) -> Space:
    longest_rollout = min(tenth, max(4096, 128 * n_envs))
    # Shorter rollouts hold too few minibatches, so only short runs have them.
    shortest_rollout = min(128, longest_rollout // 4)
    lengths = [2**power for power in range(1, 14) if 2**power * n_envs >= shortest_rollout]
    n_steps = _largest(5, lengths, longest_rollout / n_envs)
    return {
        "params.learning_rate": Dimension("log", [3e-5, 3e-3]),
        "params.n_steps": n_steps,
        "params.batch_size": _largest(3, (32, 64, 128, 256), n_steps.values[0] * n_envs),
        "params.n_epochs": Dimension("int", [3, 20]),
        "params.gamma": _gamma(),
        "params.gae_lambda": Dimension("uniform", [0.8, 1.0]),
        "params.clip_range": Dimension("uniform", [0.1, 0.4]),
        "params.ent_coef": _ent_coef(),
    }


def _a2c(tenth: int, n_envs: int) -> Space:
    return {
        "params.learning_rate": Dimension("log", [1e-4, 1e-2]),
        "params.n_steps": _largest(5, (2, 3, 5, 8, 16, 32, 64), tenth / n_envs),
        "params.gamma": _gamma(),
        "params.gae_lambda": Dimension("uniform", [0.8, 1.0]),
        "params.ent_coef": _ent_coef(),
        "params.vf_coef": Dimension("uniform", [0.2, 1.0]),
        "params.max_grad_norm": Dimension("log", [0.3, 5.0]),
    }


def _dqn(tenth: int, n_envs: int) -> Space:
    return {
        "params.learning_rate": Dimension("log", [5e-5, 5e-3]),
        "params.batch_size": Dimension("choice", [32, 64, 128]),
        "params.gamma": _gamma(),
        # The two go together: with the agent's own `gradient_steps`, a small `train_freq` could be very slow.
        "params.train_freq": _largest(3, (1, 2, 4, 8, 16), tenth / n_envs),
        "params.gradient_steps": Dimension("choice", [1, 2, 4]),
        "params.target_update_interval": _largest(5, (10, 30, 100, 300, 1000, 3000, 10_000), tenth),
        "params.exploration_fraction": Dimension("uniform", [0.005, 0.5]),
        "params.exploration_final_eps": Dimension("uniform", [0.01, 0.1]),
    }


def _sac(tenth: int, n_envs: int) -> Space:
    return {
        "params.learning_rate": Dimension("log", [1e-4, 3e-3]),
        "params.batch_size": Dimension("choice", [64, 128, 256, 512]),
        "params.gamma": _gamma(),
        "params.tau": Dimension("log", [0.002, 0.05]),
    }


def _ddpg(tenth: int, n_envs: int) -> Space:
    # A deterministic policy explores only through noise, and SB3 adds none by default.
    return _sac(tenth, n_envs) | {"noise.std": Dimension("log", [0.03, 0.5])}


def _td3(tenth: int, n_envs: int) -> Space:
    return _ddpg(tenth, n_envs) | {
        "params.policy_delay": Dimension("int", [1, 3]),
        "params.target_policy_noise": Dimension("uniform", [0.1, 0.3]),
    }


# Each takes a tenth of the steps, and the number of envs.
_SPACES: dict[str, Callable[[int, int], Space]] = {
    "ppo": _ppo,
    "maskable_ppo": _ppo,
    "recurrent_ppo": _ppo,
    "a2c": _a2c,
    "dqn": _dqn,
    "qrdqn": _dqn,
    "sac": _sac,
    "tqc": _sac,
    "ddpg": _ddpg,
    "td3": _td3,
}
