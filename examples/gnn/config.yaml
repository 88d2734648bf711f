# Graph networks for job-shop scheduling. Needs the `gnn` extra. The fast engine has no graph networks.
name: gnn
seeds: 3
steps: 15_000

envs:
  job-shop:
    entry_point: jobshop.JobShop
    info: {makespan: last}
    bounds: [null, 0]
    tests: {fresh-shops: {}}  # puts each run's final makespan in tables/tests.csv

metrics:
  makespan: {tag: eval/makespan, better: lower, bounds: [0, null]}

agents:
  ppo:
    algo: maskable_ppo
    policy: MultiInputPolicy
    n_envs: 16
    params:
      n_steps: 40
      batch_size: 128
      n_epochs: 4
      learning_rate: 2e-3
      gae_lambda: 0.8
      policy_kwargs: {features_extractor_class: graph_features.GraphFeatures, net_arch: [64]}
    sweep:
      params.policy_kwargs.features_extractor_kwargs.layer: [MLP, GCN, GraphSAGE, GAT, GATv2, GIN, Transformer]

evaluation: {every: 5000, episodes: 20, final_episodes: 100}
analysis:
  tags: [episode/return, episode/makespan]
  smooth: 5  # the 16 envs end their episodes together, so this averages 80 episodes
