# Do the two engines learn alike? `python benchmarks/agreement.py` runs this and compares them.
# Each budget ends while its agent still improves, since a ceiling would hide a difference.
name: agreement
seeds: 12
env_seeds: independent
envs: [Hopper-v5, Pendulum-v1, LunarLander-v3]
agents:
  ppo:
    only: [Hopper-v5]
    steps: 40960
    normalize: true
    evaluation: {every: 4096}
    sweep: {engine: [sb3, fast]}
  ppo_gsde:
    algo: ppo
    only: [Pendulum-v1]
    steps: 20480
    n_envs: 4
    params: {n_steps: 1024, gamma: 0.9, learning_rate: 1e-3, use_sde: true, sde_sample_freq: 4}
    evaluation: {every: 4096}
    sweep: {engine: [sb3, fast]}
  sac:
    only: [Hopper-v5]
    seeds: 48
    steps: 8000
    params: {batch_size: 100, learning_rate: 1e-3, policy_kwargs: {net_arch: [64, 64]}}
    evaluation: {every: 800}
    sweep: {engine: [sb3, fast]}
  td3:
    only: [Pendulum-v1]
    steps: 8000
    noise: {type: normal, std: 0.1}
    params: {batch_size: 100, gamma: 0.98, policy_kwargs: {net_arch: [64, 64]}}
    evaluation: {every: 800}
    sweep: {engine: [sb3, fast]}
  dqn:
    only: [LunarLander-v3]
    steps: 40000
    params: {learning_rate: 1e-3, batch_size: 64, target_update_interval: 250, exploration_fraction: 0.3}
    evaluation: {every: 4000}
    sweep: {engine: [sb3, fast]}
evaluation: {episodes: 5, final_episodes: 20}
