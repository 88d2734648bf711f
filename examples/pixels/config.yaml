# One task, learnt from three numbers and from a picture. The videos need the `video` extra.
name: pixels
seeds: 3
steps: 20_000

envs:
  catch: {entry_point: catch.Catch, bounds: [0, 1]}

agents:
  vector: &ppo
    algo: ppo
    engine: fast
    n_envs: 16
    params: {n_steps: 32, batch_size: 128, n_epochs: 4, learning_rate: 1e-3, ent_coef: 0.01}
  image:
    <<: *ppo
    engine: sb3  # the fast engine has no convolutions
    policy: CnnPolicy
    env_kwargs: {pixels: true}

evaluation: {every: 2000, episodes: 30}
analysis: {tags: [eval/mean_reward], show_runs: true}
video: true
