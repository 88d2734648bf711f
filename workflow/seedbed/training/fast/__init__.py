"""`engine: fast`: the same algorithms behind SB3's class interface, with less overhead."""

from seedbed.training.fast.off_policy import FastDQN, FastSAC, FastTD3
from seedbed.training.fast.on_policy import FastA2C, FastPPO

FAST_CLASSES = {"ppo": FastPPO, "a2c": FastA2C, "dqn": FastDQN, "sac": FastSAC, "td3": FastTD3}
