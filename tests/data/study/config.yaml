# `make_archive.py` runs this to its end, and again as the experiment `paused` with seed 1, killing every trainer.
name: finished
seeds: [0]
steps: 192
evaluation: {every: 64, episodes: 2, final_episodes: 3, max_episode_steps: 25}
checkpoint: {every_steps: 32, keep: 1}
analysis: {tags: [eval/mean_reward], formats: [png]}
envs:
  swing: {id: Pendulum-v1, kwargs: {max_episode_steps: 23}, tests: {heavy: {kwargs: {g: 15}}}}
  drift: {entry_point: own.Drift}
agents:
  fast-ppo:
    algo: ppo
    only: [swing]
    engine: fast
    n_envs: 2
    normalize: true
    params: &small {n_steps: 16, batch_size: 16, n_epochs: 2, gamma: 0.99, policy_kwargs: {net_arch: [8]}}
    writers: [own.Killer]
  sac: &sac
    algo: sac
    only: [swing]
    log_interval: 1
    params: {learning_starts: 40, batch_size: 16, buffer_size: 500, train_freq: 4, policy_kwargs: {net_arch: [8]}}
    writers: [own.Killer]
  fast-sac: {<<: *sac, engine: fast}
  callback: {algo: ppo, only: [drift], params: *small, callbacks: [own.Annealer], writers: [own.Killer]}
  subprocess: {algo: ppo, only: [drift], params: *small, vec_env: subprocess, n_envs: 2, writers: [own.Killer]}
  labelled: {algo: ppo, only: [drift], params: *small, code_version: v1, writers: [own.Killer]}
games:
  pennies:
    env: own.Pennies
    rounds: 1
    episodes: 4
    roles:
      matcher: {params: *small, normalize: true, frame_stack: 2, warm_start: 1, writers: [own.Killer]}
      evader: {params: *small, initial: [random, own.heads], writers: [own.Killer]}
