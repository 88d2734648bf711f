"""After the run: how each role's final mixture does beside a random policy, against the same opponents."""

import seedbed

results = seedbed.load("results/selfplay")
for seed in (0, 1):
    game = results.game("tag", seed)
    for chaser, runner in ((None, None), ("random", None), (None, "random")):
        policies = game.policy("adversary_0", chaser), game.policy("agent_0", runner)
        rate, error = game.play(*policies, episodes=400)
        print(f"seed {seed}: {chaser or 'final'} chaser, {runner or 'final'} runner: caught {rate:.2f} ± {error:.2f}")
