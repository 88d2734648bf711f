"""What a checkpoint costs in time and memory, beside SB3's own `save` and `save_replay_buffer`."""

import resource
import time

from common import in_new_process, print_header, print_row, scratch

DEFAULT_INTERVAL_SECONDS = 300
# An agent, and the share of its replay buffer that is filled.
CASES = {
    "PPO": ({"algo": "ppo", "params": {"n_steps": 64}}, 0),
    "DQN, 1 GB buffer, a tenth full": ({"algo": "dqn", "params": {"buffer_size": 19_300_000}}, 0.1),
    "DQN, 1 GB buffer, full": ({"algo": "dqn", "params": {"buffer_size": 19_300_000}}, 1),
}


def cost(case: str, saver: str) -> list[float]:
    """Seconds, growth of the peak memory, and megabytes on disk."""
    from seedbed.config.experiment import expand
    from seedbed.pipeline.plan import plan_experiment
    from seedbed.store.run import StoredRun
    from seedbed.training.trainer import Trainer

    agent, share = CASES[case]
    [run] = plan_experiment(
        expand({"name": "b", "seeds": 1, "steps": 128, "envs": ["CartPole-v1"], "agents": {"a": agent}})
    ).runs
    found = []

    class Measuring(Trainer):
        def _finish(self) -> None:
            if buffer := self.state.buffer:
                buffer.full, buffer.pos = share == 1, int(share * buffer.buffer_size) % buffer.buffer_size
                for array in self.state.arrays:
                    array[: int(share * len(array))] = 1
            before, started = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
            if saver == "seedbed":
                self._checkpoint()
            else:
                self.model.save(self.run.checkpoints / "model.zip")
                if buffer:
                    self.model.save_replay_buffer(self.run.checkpoints / "buffer.pkl")
            found.extend(
                [time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / before - 1]
            )
            found.append(sum(path.stat().st_size for path in self.run.checkpoints.iterdir()) / 1e6)

    with scratch() as folder:
        stored = StoredRun.create(folder, run.spec, run.options)
        stored.checkpoints.mkdir()
        Measuring(stored).train()
    return found


if __name__ == "__main__":
    print_header(
        "Checkpoint", "Seconds", "Of the default interval", "Peak memory", "MB", "Time and size against SB3's save"
    )
    for case in CASES:
        (seconds, growth, size), peer = (in_new_process(cost, case, saver).answer for saver in ("seedbed", "sb3"))
        against = f"{seconds / peer[0]:.2f}×, {size / peer[2]:.2f}×"
        print_row(
            case,
            f"{seconds:.2f}",
            f"{seconds / DEFAULT_INTERVAL_SECONDS:.3%}",
            f"+{growth:.1%}",
            f"{size:,.1f}",
            against,
        )
