# Do more envs, or a process for each, learn more in the same time? With the fast engine.
name: parallel
seeds: 3
stop: {max_seconds: 3}  # the only budget

envs: [CartPole-v1]

agents:
  ppo:
    engine: fast
    params: {n_steps: 128, batch_size: 128}
    sweep:
      n_envs: [1, 4, 8]
      vec_env: [dummy, subprocess]

evaluation: {every: 2000, episodes: 5}
analysis: {x: seconds, tags: [eval/mean_reward]}
