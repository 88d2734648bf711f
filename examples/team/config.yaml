# Three players learn to cover three landmarks without colliding. They share one policy.
# Needs the `games` extra. It uses the fast engine.
name: team
seeds: 5
steps: 48_000

envs:
  spread: {team: mpe2.simple_spread_v4, kwargs: {N: 3}}

agents:
  ippo: &ppo  # the critic sees what its player sees
    algo: ppo
    engine: fast
    n_envs: 8
    normalize: true
    params: {n_steps: 50, batch_size: 300, n_epochs: 8, learning_rate: lin_2e-3, gamma: 0.9, gae_lambda: 0.8}
  mappo:  # the critic sees the env's state
    <<: *ppo
    team: {critic: state}
  random: {algo: fixed, policy: random}

evaluation: {every: 8000, episodes: 20, final_episodes: 100}
analysis: {labels: {ippo: Independent PPO, mappo: MAPPO}}
