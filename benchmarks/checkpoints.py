"""What a checkpoint costs in time and memory, beside SB3's own `save` and `save_replay_buffer`."""

import resource
import time
from typing import NamedTuple

from common import in_new_process, print_header, print_row, scratch

DEFAULT_INTERVAL_SECONDS = 300
# An agent, and the share of its replay buffer that is filled.
CASES = {
    "PPO": ({"algo": "ppo", "params": {"n_steps": 64}}, 0),
    "DQN, 1 GB buffer, a tenth full": ({"algo": "dqn", "params": {"buffer_size": 19_300_000}}, 0.1),
    "DQN, 1 GB buffer, full": ({"algo": "dqn", "params": {"buffer_size": 19_300_000}}, 1),
}


class Cost(NamedTuple):
    seconds: float
    # As a share of the peak memory before saving.
    memory_growth: float
    megabytes: float


def peak_memory() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def fill_buffer(objects, share: float) -> None:
    buffer = objects.replay_buffer
    rows = int(share * buffer.buffer_size)
    buffer.full = share == 1
    buffer.pos = rows % buffer.buffer_size
    for array in objects.buffer_arrays.values():
        array[:rows] = 1


def save(trainer, saver: str) -> None:
    if saver == "seedbed":
        trainer.checkpointer.write(trainer.evaluation.best_files)
        return
    trainer.model.save(trainer.run.checkpoints / "model.zip")
    if trainer.objects.replay_buffer is not None:
        trainer.model.save_replay_buffer(trainer.run.checkpoints / "buffer.pkl")


def cost(case: str, saver: str) -> Cost:
    """Trains briefly, fills the replay buffer, and measures one save by `seedbed` or by `sb3`."""
    from seedbed.config.experiment import expand
    from seedbed.plan.plan import plan_experiment
    from seedbed.runners.sb3.training.trainer import Trainer
    from seedbed.store.run import StoredRun

    agent, share = CASES[case]
    [run] = plan_experiment(
        expand({"name": "b", "seeds": 1, "steps": 128, "envs": ["CartPole-v1"], "agents": {"a": agent}})
    ).runs

    class Measuring(Trainer):
        def _finish(self) -> None:
            if share:
                fill_buffer(self.objects, share)
            memory_before = peak_memory()
            started = time.perf_counter()
            save(self, saver)
            self.cost = Cost(
                seconds=time.perf_counter() - started,
                memory_growth=peak_memory() / memory_before - 1,
                megabytes=sum(path.stat().st_size for path in self.run.checkpoints.iterdir()) / 1e6,
            )

    with scratch() as folder:
        stored = StoredRun.create(folder, run.spec, run.options)
        stored.checkpoints.mkdir()
        trainer = Measuring(stored)
        trainer.train()
    return trainer.cost


if __name__ == "__main__":
    print_header(
        "Checkpoint", "Seconds", "Of the default interval", "Peak memory", "MB", "Time and size against SB3's save"
    )
    for case in CASES:
        ours = Cost(*in_new_process(cost, case, "seedbed").answer)
        sb3 = Cost(*in_new_process(cost, case, "sb3").answer)
        print_row(
            case,
            f"{ours.seconds:.2f}",
            f"{ours.seconds / DEFAULT_INTERVAL_SECONDS:.3%}",
            f"+{ours.memory_growth:.1%}",
            f"{ours.megabytes:,.1f}",
            f"{ours.seconds / sb3.seconds:.2f}×, {ours.megabytes / sb3.megabytes:.2f}×",
        )
