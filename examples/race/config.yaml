# Which algorithm first wins 9 episodes of 10? Each run ends there, or at its time cap.
name: race
seeds: 5
steps: 1e5
stop: {at_threshold: true, max_seconds: 10}

envs:
  CartPole-v1:
    wrappers: [balance.WinsByLasting]
    bounds: [0, 500]
    threshold: {tag: eval/is_success, value: 0.9}

agents:  # with the fast engine, where there is one
  ppo: {engine: fast, n_envs: 8, params: {n_steps: 32, batch_size: 256, n_epochs: 20, learning_rate: 1e-3}}
  a2c: {engine: fast, n_envs: 8}
  dqn: {engine: fast, params: {learning_rate: 2e-3, target_update_interval: 250}}
  trpo: {n_envs: 4, params: {n_steps: 256}}

evaluation: {every: 2000, episodes: 20}
analysis: {tags: [eval/is_success, eval/mean_reward]}
