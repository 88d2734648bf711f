"""The wording of warnings about how an env behaves."""


def reused_observation_warning(env_name: str) -> str:
    """For an env that changes an observation after it has returned it."""
    return (
        f"{env_name} reuses its observation array, so a reset overwrites an episode's last observation before SB3 "
        "has read it as terminal_observation. Truncated episodes are then bootstrapped from the wrong state, as in "
        "plain SB3. Return a copy from reset and step: `return self.state.copy(), ...`."
    )


def shared_world_warning(env_name: str) -> str:
    """For an env whose copies in one process disturb each other."""
    return (
        f"Copies of {env_name} in one process share a world: stepping one changes what another returns. Training and "
        f"evaluation use several copies, so episodes and scores are wrong. Set `own_process: true` in envs.{env_name}."
    )
