"""The natural policy gradient, for a linear policy, in NumPy. It also runs by hand: python npg.py"""

import argparse

import gymnasium as gym
import numpy as np
import seedbed_run

parser = argparse.ArgumentParser()
parser.add_argument("--env", default="CartPole-v1")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--steps", type=int, default=30_000)
parser.add_argument("--batch", type=int, default=1000, help="the least steps between two updates")
parser.add_argument("--kl", type=float, default=0.002, help="how far an update moves the policy")
args = parser.parse_args()

np.random.seed(args.seed)
env = gym.make(args.env)
weights = np.zeros((env.observation_space.shape[0], env.action_space.n))


def play_episode():
    """Gives each step's reward, and the gradient of its action's log-probability."""
    # The seed comes from NumPy's generator, so a checkpoint need not hold the env.
    observation, _ = env.reset(seed=np.random.randint(2**31))
    rewards, gradients, done = [], [], False
    while not done:
        logits = observation @ weights
        chances = np.exp(logits - np.logaddexp.reduce(logits))
        action = np.random.choice(len(chances), p=chances)
        gradients.append(np.outer(observation, np.eye(len(chances))[action] - chances).ravel())
        observation, reward, terminated, truncated, _ = env.step(action)
        rewards.append(reward)
        done = terminated or truncated
    return rewards, gradients


# On a later start, this gives what was saved, and puts NumPy's generator back to that moment.
step, weights = seedbed_run.load() or (0, weights)
while step < args.steps:
    returns, gradients = [], []
    while len(returns) < args.batch and step < args.steps:
        rewards, of_episode = play_episode()
        returns += list(np.cumsum(rewards[::-1])[::-1])
        gradients += of_episode
        step += len(rewards)
        seedbed_run.log(step, episode_return=sum(rewards), episode_length=len(rewards))

    # The natural gradient is the least-squares fit of the advantages by the gradients.
    direction = np.linalg.lstsq(gradients, returns - np.mean(returns), rcond=1e-6)[0]
    kl = np.mean(np.square(gradients @ direction)) / 2
    weights += np.sqrt(args.kl / (kl + 1e-8)) * direction.reshape(weights.shape)

    if seedbed_run.checkpoint_is_due():
        seedbed_run.save((step, weights))

np.save("weights.npy", weights)
