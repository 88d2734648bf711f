name: wrong
seeds: 1
steps: 20
evaluation: {every: 0, episodes: 2, final_episodes: 4}
analysis: {tags: [eval/mean_reward], formats: [png]}
envs:
  crates: {entry_point: shops.Crates}
  CartPole-v1: {}
agents:
  a2c: &small {algo: a2c, only: [crates], params: {policy_kwargs: {net_arch: [4]}}}
  first: &normalised {<<: *small, only: [CartPole-v1], wrappers: [gymnasium.wrappers.NormalizeObservation]}
  second: {<<: *normalised, init_from: {agent: first}}
games:
  turns:
    env: shops.Turns
    roles:
      a: {algo: a2c, params: {policy_kwargs: {net_arch: [4]}}}
      b: {fixed: true, initial: [random]}
    rounds: 1
    episodes: 4
