# The first release hashed no p/e.py for either agent, and nothing at all for the labelled one.
name: routes
seeds: 1
steps: 64
envs:
  four: {id: "p:Four-v0"}
agents:
  baseline: {algo: ppo, params: {n_steps: 16, batch_size: 16, n_epochs: 2, policy_kwargs: {net_arch: [4]}}}
  labelled: {algo: a2c, code_version: v1, params: {policy_kwargs: {net_arch: [4]}}}
evaluation: {every: 0, episodes: 2, final_episodes: 3}
analysis: {tags: [eval/mean_reward], formats: [png]}
