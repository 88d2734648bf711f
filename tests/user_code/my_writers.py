import json
import os
import signal
import time
from pathlib import Path

from stable_baselines3.common.callbacks import BaseCallback

import seedbed


class Diary:
    """Appends all that it gets to a file. While the file `down` exists, it fails from step 100 on."""

    def __init__(self, path):
        self.path = Path(path)

    def start(self, run):
        self.add({"start": run})

    def write(self, step, values):
        if step >= 100 and Path("down").exists():
            raise ConnectionError("no route")
        numbers = {tag: [v.mean, v.std, v.count] for tag, v in values.items() if not isinstance(v, str)}
        self.add({"step": step, "values": numbers})

    def add(self, entry):
        with self.path.open("a") as file:
            file.write(json.dumps(entry) + "\n")


class KilledOnCue:
    """While the file `wait` exists, it stops at step 112, and kills its trainer when the file goes."""

    def write(self, step, values):
        if step == 96 and Path("wait").exists():
            time.sleep(2.1)  # The trainer then flushes its logs.
        if step == 112 and Path("wait").exists():
            while Path("wait").exists():
                time.sleep(0.05)
            os.kill(os.getpid(), signal.SIGKILL)


class OddTags(BaseCallback):
    def _on_step(self):
        seedbed.add_stat("queue", self.num_timesteps)
        for value, tag in enumerate(["cost [$]", "cost (%)", "../up"]):
            self.logger.record(tag, value)
        return True
