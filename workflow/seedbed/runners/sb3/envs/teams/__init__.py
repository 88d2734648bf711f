"""PettingZoo envs, and the Gymnasium env that a team or a role sees of one."""
