# `make_archive.py` runs this to its end and accepts an edit. It then runs it as the experiment `paused`, with a smaller
# budget, and kills every trainer.
name: finished
seeds: 2
steps: 192
evaluation: {every: 64, episodes: 2, final_episodes: 3, max_episode_steps: 15}
checkpoint: {every_steps: 32, keep: 1}
analysis: {tags: [eval/mean_reward], formats: [png]}
decide: {max_seeds: 4}
envs:
  slope: {entry_point: hills.Slope, bounds: [-1000, 0], tests: {steep: {kwargs: {profile: steep.csv}}}}
  tuning: {entry_point: hills.Slope, kwargs: {start: 2}}
  stages: {entry_point: hills.Slope, kwargs: {start: 3}, seeds: 2}
  pong: {id: ALE/Pong-v5}
agents:
  many:
    algo: ppo
    only: [slope]
    n_envs: 2
    normalize: true
    params: &small {n_steps: 16, batch_size: 16, n_epochs: 2, gamma: 0.9, policy_kwargs: {net_arch: [4]}}
  random: {algo: fixed, policy: random, only: [slope]}
  tuned:
    algo: ppo
    engine: fast
    only: [tuning]
    params: *small
    tune: {budget: 4, space: {params.learning_rate: {log: [1e-4, 1e-2]}}}
  staged: {algo: ppo, engine: fast, only: [stages], params: *small, init_from: {agent: tuned, env: tuning}}
  screens:
    algo: a2c
    only: [pong]
    params: {n_steps: 16, policy_kwargs: {net_arch: [], features_extractor_class: {import: hills.Brightness}}}
    writers: [hills.Killer]
games:
  pennies:
    env: hills.Pennies
    seeds: 1
    rounds: 1
    episodes: 4
    roles:
      matcher: {params: *small, writers: [hills.Killer]}
      evader: {params: *small, initial: [random], writers: [hills.Killer]}
