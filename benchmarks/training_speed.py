"""Env steps per CPU second on one thread, at equal settings, seeds and evaluation, without the time of imports.

Each contender has its own process. They take short turns on one core, so that the machine's drift falls on all alike.

A turn is a quarter second. All evaluate one episode twice, except Rejax and RLtools, which neither log nor evaluate.
Seedbed also writes its logs, models and last checkpoint. Plain SB3 has single envs in every row. No compiling is timed.
Leave OPENBLAS_CORETYPE and OPENBLAS_L2_SIZE unset.

Peers are measured where they are installed, with `pip install sbx-rl rltools rejax gymnax==0.0.9`, and have the
algorithm. RL Zoo is plain SB3 underneath. RLtools is compiled with g++ against Debian's libopenblas-dev, and takes only
continuous actions. Its networks and batches are matched in size: for TD3 its layers are 346 wide, in place of 400 and
300. SAC at 256 wide and TD3 start to learn at step 256, since RLtools cannot start sooner.
"""

import argparse
import contextlib
import gc
import io
import itertools
import multiprocessing
import os
import signal
import time
from collections.abc import Collection, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from threading import Barrier, BrokenBarrierError, Event

from common import in_new_process, print_header, print_row, spread
from contenders import CONTENDERS, Work, can_do


def rltools_sizes(width: int, batch: int) -> dict[str, int]:
    return {
        "ACTOR_HIDDEN_DIM": width,
        "CRITIC_HIDDEN_DIM": width,
        "ACTOR_BATCH_SIZE": batch,
        "CRITIC_BATCH_SIZE": batch,
    }


TUNED = {"n_steps": 32, "batch_size": 256, "gae_lambda": 0.8, "gamma": 0.98, "n_epochs": 20}
TUNED |= {"learning_rate": "lin_0.001", "clip_range": "lin_0.2"}
SMALL_ROLLOUTS = {"n_steps": 128, "batch_size": 128, "n_epochs": 4}
WIDE_ROLLOUTS = {"n_steps": 64, "batch_size": 1024, "n_epochs": 2}
# RLtools cannot start to learn before it has a batch.
FULL_BATCH = {"learning_starts": 256}
SMALL_SAC = {"batch_size": 100, "policy_kwargs": {"net_arch": [64, 64]}}
RLTOOLS_PPO = {"N_ENVIRONMENTS": 1, "ON_POLICY_RUNNER_STEPS_PER_ENV": 2048, "NORMALIZE_OBSERVATIONS": True}
RLTOOLS_PPO |= {"ACTOR_ACTIVATION_FUNCTION": "TANH", "CRITIC_ACTIVATION_FUNCTION": "TANH"}
WORKS = {
    "PPO, CartPole, RL Zoo's settings": Work("ppo", "CartPole-v1", 40_960, n_envs=8, params=TUNED),
    "PPO, CartPole, defaults": Work("ppo", "CartPole-v1", 20_480),
    "PPO, CartPole, 4 × 128": Work("ppo", "CartPole-v1", 51_200, n_envs=4, params=SMALL_ROLLOUTS),
    "PPO, CartPole, 64 × 64": Work("ppo", "CartPole-v1", 409_600, n_envs=64, params=WIDE_ROLLOUTS),
    "PPO, CartPole, 64 × 64, batched": Work(
        "ppo", "CartPole-v1", 409_600, n_envs=64, batched=True, params=WIDE_ROLLOUTS
    ),
    "PPO, Hopper, defaults, normalised": Work("ppo", "Hopper-v5", 10_240, normalize=True, rltools=RLTOOLS_PPO),
    "A2C, CartPole, 8 envs": Work("a2c", "CartPole-v1", 60_000, n_envs=8),
    "DQN, CartPole, defaults": Work("dqn", "CartPole-v1", 16_000),
    "SAC, Pendulum, 256 wide": Work("sac", "Pendulum-v1", 1000, params=FULL_BATCH, rltools=rltools_sizes(256, 256)),
    "SAC, Pendulum, 64 wide, batch 100": Work(
        "sac", "Pendulum-v1", 1600, params=SMALL_SAC, rltools=rltools_sizes(64, 100)
    ),
    # RLtools has one width for both layers. 346 by 346 is as many weights as TD3's 400 by 300.
    "TD3, Pendulum, defaults": Work("td3", "Pendulum-v1", 1000, params=FULL_BATCH, rltools=rltools_sizes(346, 256)),
}
PLAIN, FAST = "Plain SB3", "`engine: fast`"
# The kernel's own turns are so short that refilling the caches would cost some contenders a quarter of their speed.
TURN_SECONDS = 0.25


def contend(
    name: str, work: Work, repeats: int, start: Barrier, plain_ends: Sequence[Event], timed: list[int]
) -> list[float]:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    found = []
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            if name not in ("SBX", "RLtools", "Rejax"):
                CONTENDERS[name](work.shortened(), 0)()
            for seed in range(repeats):
                run = CONTENDERS[name](work, seed)
                gc.freeze()  # Walking the imported objects is a cost of imports, and Seedbed's jobs never do it.
                start.wait()
                timed.append(os.getpid())
                started, runs = time.process_time(), 0
                # The quick ones go again, to span the same time as plain SB3.
                while not runs or (name in (FAST, "RLtools", "Rejax", "Env alone") and not plain_ends[seed].is_set()):
                    run()
                    runs += 1
                found.append(runs * work.steps / (time.process_time() - started))
                timed.remove(os.getpid())
                if name == PLAIN:
                    plain_ends[seed].set()
                start.wait()
    except BaseException:
        start.abort()
        for end in plain_ends:
            end.set()
        raise
    return found


def give_turns(timed: list[int], running: Collection[Future]) -> None:
    for turn in itertools.count():
        if all(each.done() for each in running):
            return
        workers = sorted(timed[:])
        paused = [pid for index, pid in enumerate(workers) if index != turn % len(workers)]
        try:
            for pid in paused:
                os.kill(pid, signal.SIGSTOP)
            time.sleep(TURN_SECONDS)
        finally:
            for pid in paused:
                os.kill(pid, signal.SIGCONT)


def rates(work: str, names: list[str], repeats: int) -> dict[str, list[float]]:
    names = [name for name in names if can_do(name, WORKS[work])]
    with multiprocessing.Manager() as manager, ProcessPoolExecutor(len(names)) as pool:
        signals = manager.Barrier(len(names)), [manager.Event() for _ in range(repeats)]
        timed = manager.list()
        running = {name: pool.submit(contend, name, WORKS[work], repeats, *signals, timed) for name in names}
        give_turns(timed, running.values())
        for each in running.values():
            if not isinstance(each.exception(), BrokenBarrierError):  # That only follows another's failure.
                each.result()
        return {name: each.result() for name, each in running.items()}


def one_run(name: str, work: str) -> None:
    CONTENDERS[name](WORKS[work], 0)()


def blas_kernels() -> list[str]:
    import scipy.linalg  # noqa: F401
    import threadpoolctl

    return sorted({f"{each['internal_api']} {each['architecture']}" for each in threadpoolctl.threadpool_info()})


def print_speeds(works: list[str], others: list[str], repeats: int) -> None:
    print_header("Work", f"{PLAIN}, steps/s", *others)
    for work in works:
        found = in_new_process(rates, work, [PLAIN, *others], repeats).answer
        cells = []
        for name in others:
            ratios = [ours / theirs for ours, theirs in zip(found.get(name, []), found[PLAIN], strict=False)]
            cells.append(spread(ratios, ".2f" if min(ratios) < 5 else ".1f") if ratios else "–")
        print_row(work, spread(found[PLAIN], ",.0f", ""), *cells)


def print_peaks(works: list[str]) -> None:
    names = [PLAIN, "`engine: sb3`", FAST]
    print_header("Peak memory, MB", *names)
    for work in works:
        print_row(work, *(f"{in_new_process(one_run, name, work).peak_mb:.0f}" for name in names))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", default="", help="only works whose name holds this text")
    parser.add_argument("--against", nargs="+", default=[""], help="only contenders whose name holds one of these")
    parser.add_argument("--no-memory", action="store_true")
    arguments = parser.parse_args()
    others = [name for name in CONTENDERS if name != PLAIN and any(part in name for part in arguments.against)]
    print(f"NumPy's and SciPy's BLAS: {', '.join(in_new_process(blas_kernels).answer)}")
    print_speeds([work for work in WORKS if arguments.only in work], others, arguments.repeats)
    if not arguments.no_memory:
        print_peaks(["PPO, CartPole, RL Zoo's settings", "DQN, CartPole, defaults"])
