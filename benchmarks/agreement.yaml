# Do the two engines learn alike? `python benchmarks/agreement.py` runs this and compares them.
name: agreement
envs:
  CartPole-v1: {seeds: 20}
  Pendulum-v1: {seeds: 10}
agents:
  ppo:
    zoo: true
    params: {use_sde: false, sde_sample_freq: null}  # the fast engine has no gSDE
    sweep: {engine: [sb3, fast]}
evaluation: {every: 5000, episodes: 5}
