"""Runs that share a machine's GPUs, or a file system."""

import fcntl
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from helpers import ON_POLICY, planned, stored
from seedbed import locks
from seedbed.errors import UserError
from seedbed.process.gpus import least_used_gpus
from seedbed.runners.sb3.training.trainer import Trainer
from seedbed.steps.train import train
from seedbed.store.run import StoredRun


def test_a_lock_holds_where_flock_does_not_and_outlasts_a_look_at_it(monkeypatch):
    monkeypatch.setattr(fcntl, "flock", lambda *arguments: None)  # As it seems from another node of GPFS.
    other_node = [sys.executable, "-c", "import fcntl; fcntl.lockf(open('lock', 'a'), fcntl.LOCK_EX | fcntl.LOCK_NB)"]
    with locks.locked(Path("lock")):
        assert locks.is_locked(Path("lock"))
        assert subprocess.run(other_node, capture_output=True).returncode == 1
    assert not locks.is_locked(Path("lock")) and subprocess.run(other_node).returncode == 0


def test_the_first_releases_lock_is_seen():
    with open("lock", "a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        assert locks.is_locked(Path("lock"))


def test_a_trainer_stores_nothing_once_a_second_writer_has_come(monkeypatch):
    run = stored(planned({"algo": "ppo", "params": ON_POLICY}))
    between_updates = Trainer.between_updates

    def joined_by_another(trainer):
        if trainer.model.num_timesteps:
            StoredRun(run.folder).claim()
        return between_updates(trainer)

    monkeypatch.setattr(Trainer, "between_updates", joined_by_another)
    with pytest.raises(UserError, match=r"process \d+ on .* trains this run too"):
        train(run)
    assert not run.has_ended() and run.checkpoint_step() == 0


def test_runs_take_the_gpu_that_has_the_fewest(tmp_path, monkeypatch):
    Path("nvidia-smi").write_text("#!/bin/sh\necho GPU-a; echo GPU-b\n")
    Path("nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path.cwd()}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    stacks = []

    def start(number=1, visible=None, on_cluster=False):
        """What a new process would see, and the means to end it."""
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible or "")
        if visible is None:
            del os.environ["CUDA_VISIBLE_DEVICES"]
        stacks.append(stack := ExitStack())
        stack.enter_context(least_used_gpus(number, on_cluster))
        return os.environ.get("CUDA_VISIBLE_DEVICES"), stack

    runs = [start() for _ in range(4)]
    assert [gpu for gpu, _ in runs] == ["GPU-a", "GPU-b", "GPU-a", "GPU-b"]
    runs[1][1].close()
    assert start()[0] == "GPU-b"
    given = [start(visible="3,5", on_cluster=True) for _ in range(3)]
    assert [gpu for gpu, _ in given] == ["3", "5", "3"]
    assert [start(2, visible="3,5,7")[0], start(2, visible="3,5")[0]] == ["7,5", "3,5"]
    assert [start(0)[0], start(on_cluster=True)[0]] == [None] * 2
