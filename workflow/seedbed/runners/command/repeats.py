"""Tells when a script ignores its seed, so that one training would count as several."""

import hashlib
import os
from contextlib import suppress
from dataclasses import replace

import numpy as np

from seedbed.config.fingerprint import digest, fingerprint
from seedbed.stats.runs.measuring import return_tag
from seedbed.stats.runs.run_data import RunData
from seedbed.store.run import StoredRun

# Curves with fewer different returns are equal by chance, as when no run ever reaches a sparse reward.
_LEAST_DIFFERENT_RETURNS = 5


def digest_of_returns(data: RunData) -> str | None:
    """None if another seed could well log the same."""
    tag = return_tag(data, as_curve=True)
    if tag not in data.tags:
        return None
    steps, values = data.series(tag).whole()
    if len(np.unique(values)) < _LEAST_DIFFERENT_RETURNS:
        return None
    return hashlib.sha256(steps.tobytes() + values.tobytes()).hexdigest()


def first_seed_with(returns: str, run: StoredRun) -> int:
    """The seed whose run, with this run's settings, first logged these returns. It is the run's own if none has."""
    spec = run.spec()
    claim = run.folder.parent / "returns" / digest([fingerprint(replace(spec, seed=0)), returns])
    claim.parent.mkdir(exist_ok=True)
    with suppress(FileExistsError):  # Making a link is atomic, so one of two runs that end at once wins.
        claim.symlink_to(str(spec.seed))
    return int(os.readlink(claim))
