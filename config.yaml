# yaml-language-server: $schema=config.schema.json
# The quick start. Edit it and run `snakemake` again: only what changed is trained.

name: quickstart  # outputs go to results/quickstart/
seeds: 20         # seeds 0 to 19. Near a ceiling, a few runs cannot rule out that an agent fails now and then.
steps: 4e4        # env steps per run

envs:
  CartPole-v1:
    threshold: 475  # what counts as solved

agents:
  # The fast engine is the same algorithm with less overhead. Without that line SB3's own code trains.
  ppo:
    algo: ppo
    engine: fast
    n_envs: 8
    params:  # the algorithm's own arguments. lin_X falls from X to 0 over the budget.
      n_steps: 32
      batch_size: 256
      n_epochs: 20
      gamma: 0.98
      gae_lambda: 0.8
      learning_rate: lin_1e-3
      clip_range: lin_0.2
  a2c:
    algo: a2c
    engine: fast
    n_envs: 8

evaluation:
  every: 2000  # about 20 points make a readable curve
  episodes: 10
