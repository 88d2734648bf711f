# Tag, one against one: each round, both roles learn a response to the other's Nash mixture.
# Needs the `games` and `video` extras. It uses the fast engine.
name: selfplay
seeds: 2

games:
  tag:
    env: mpe2.simple_tag_v4
    kwargs: {num_good: 1, num_adversaries: 1, num_obstacles: 0, terminate_on_success: true}
    roles:
      adversary_0: &learner  # the chaser
        algo: ppo
        engine: fast
        n_envs: 8
        normalize: true
        warm_start: 0.9
        params: {n_steps: 128, batch_size: 256, learning_rate: 2e-3, gamma: 0.95, ent_coef: 0.01}
      agent_0: *learner  # the runner
    method: nash
    rounds: 4
    steps: 25_000
    episodes: 100
    payoff: {win: terminated}  # an episode that ends early is a catch

evaluation: {every: 12_500, episodes: 30, deterministic: false}
analysis: {tags: [eval/win]}
video: true
