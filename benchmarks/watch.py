"""A refresh of `seedbed watch` with 200 live runs that have all grown, beside TensorBoard's event accumulator.

All runs are on one env, which is the worst case, since only the env on show is read. TensorBoard reads each run by
itself, and slowly, so its times are of ten runs, scaled up.
"""

import json
import os
import sys
import time
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from common import in_new_process, print_header, print_row, scratch, spread

SEEDS = 10
TAGS = [f"{section}/{number}" for section in ("train", "time", "rollout") for number in range(6)]
EPISODES_IN_A_ROLLOUT = 10
REFRESHES = 5


def seconds(folder: str, runs: int, rollouts: int) -> dict[str, list[float]]:
    """CPU seconds of the first reading, and then of each refresh after two more rollouts of every run."""
    import msgspec
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    from seedbed.cli.watch import live_page
    from seedbed.logs.segments import SegmentWriter
    from seedbed.store.run import StoredRun
    from seedbed.store.state import LiveProgress

    os.chdir(folder)
    agents = {f"a{number}": {"algo": "ppo", "params": {"n_epochs": number + 1}} for number in range(runs // SEEDS)}
    config = {"name": "live", "seeds": SEEDS, "steps": 10**9, "envs": ["LunarLander-v3"], "agents": agents}
    Path("config.yaml").write_text(json.dumps(config))
    page = live_page(Namespace(configfile=[Path("config.yaml")], config=[]))
    plan, generator = page.study.plan, np.random.default_rng(0)
    stored = [StoredRun.create(plan.experiment.store, run.spec, run.options) for run in plan.trained]
    segments = [SegmentWriter(run.segments, {}, 0) for run in stored]
    # The runs are at unlike steps.
    done = [0] * runs
    peers = [EventAccumulator(str(run.segments)) for run in stored[:SEEDS]]

    def grow(counts: list[int]) -> None:
        for number, (run, segment) in enumerate(zip(stored, segments, strict=True)):
            for rollout in range(done[number], done[number] + counts[number]):
                start = 2048 * rollout
                if rollout % 5 == 0:
                    segment.scalar(start, "eval/mean_reward", generator.normal(np.log1p(rollout)))
                for step in sorted(generator.integers(start, start + 2048, EPISODES_IN_A_ROLLOUT).tolist()):
                    segment.scalar(step, "episode/return", generator.normal(np.log1p(rollout)))
                    segment.scalar(step, "episode/length", generator.normal(200))
                for tag in TAGS:
                    segment.scalar(start + 2048, tag, generator.random())
            done[number] += counts[number]
            segment.flush()
            run.write(LiveProgress(2048 * done[number], 1000.0, 60.0, 1.0))

    found: dict[str, list[float]] = {"bands": [], "singles": [], "peer": []}
    with ExitStack() as stack:
        for run in stored:
            stack.enter_context(run.locked())
        for turn in range(REFRESHES + 1):
            grow([2] * runs if turn else [rollouts + number % SEEDS for number in range(runs)])
            started = time.process_time()
            msgspec.json.encode([page.state(), page.charts(0)])
            found["bands"].append(time.process_time() - started)
            msgspec.json.encode(page.runs(0))
            found["singles"].append(time.process_time() - started)
            started = time.process_time()
            for peer in peers:
                peer.Reload()
            found["peer"].append((time.process_time() - started) * runs / len(peers))
    assert page.charts(0)[0].traces[0].x[-1] == 2048 * ((done[SEEDS - 1] - 1) // 5 * 5)
    return found


if __name__ == "__main__":
    runs, shortest = map(int, sys.argv[1:] or (200, 120))
    print_header(
        f"CPU seconds, {runs} runs",
        "Seedbed's refresh",
        "With single runs",
        "TensorBoard's reload, without means (scaled)",
        "Seedbed's first reading",
        "TensorBoard's (scaled)",
    )
    for rollouts in (shortest, 10 * shortest):
        with scratch() as folder:
            found = in_new_process(seconds, folder, runs, rollouts).answer
        refreshes = [spread(found[name][1:], ".2f", "") for name in ("bands", "singles", "peer")]
        points = rollouts * (len(TAGS) + 2 * EPISODES_IN_A_ROLLOUT)
        print_row(f"{points:,} points a run", *refreshes, f"{found['bands'][0]:.1f}", f"{found['peer'][0]:.1f}")
