# A script of one's own beside PPO. Both are scored on the same episodes.
name: own-script
seeds: 5
steps: 30_000
envs: [CartPole-v1]

agents:
  ppo: {engine: fast}
  npg:
    command: python npg.py --env {env} --seed {seed} --steps {steps}
    params: {kl: 0.002}
    policy: play.load_policy

video: true
