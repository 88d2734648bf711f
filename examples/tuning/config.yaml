# PPO and A2C, each tuned with the same budget, against their defaults and a random policy.
name: tuning
seeds: 5
steps: 100_000

envs: [Pendulum-v1]

agents:
  ppo-tuned:
    algo: ppo
    engine: fast
    tune: &search {budget: 12, space: default}
  a2c-tuned: {algo: a2c, engine: fast, n_envs: 8, tune: *search}
  ppo: {engine: fast}
  a2c: {engine: fast, n_envs: 8}
  random: {algo: fixed, policy: random}

evaluation: {every: 10_000, episodes: 5, final_episodes: 20}
