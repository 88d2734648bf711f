# One run for each fault of the first release. With KILL set, the run on `locked` is killed once.
name: faults
seeds: 1
steps: 64
precheck: false
evaluation: {every: 0, episodes: 2, final_episodes: 10, max_episode_steps: 100}
checkpoint: {every_steps: 20}
analysis: {tags: [eval/mean_reward], formats: [png]}
envs:
  ten: {entry_point: tasks.Ten}
  gauge: {entry_point: tasks.Gauge, steps: 1024}
  lane: {entry_point: tasks.Lane}
  junction: {entry_point: tasks.Junction}
  locked: {entry_point: tasks.Locked}
agents:
  plain: {algo: a2c, engine: fast, wrappers: [tasks.Bonus], only: [ten, lane, junction, locked], writers: [tasks.Killer]}
  monitored: {algo: a2c, engine: fast, wrappers: [tasks.Bonus, stable_baselines3.common.monitor.Monitor], only: [ten]}
  normalised:
    algo: ppo
    engine: fast
    params: {n_steps: 128, learning_rate: 1e-2, policy_kwargs: {net_arch: [8]}}
    wrappers: [gymnasium.wrappers.NormalizeObservation]
    only: [gauge]
