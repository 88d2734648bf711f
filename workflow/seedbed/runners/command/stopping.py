"""When a script is asked to stop, and how long it may take."""

import math
import signal
import time

from seedbed.runners.command.process import ScriptProcess
from seedbed.runners.interrupts import Interrupts

TIME_LIMIT = "time limit"
# From SIGINT to SIGKILL. Only a script that resumes has something to save.
_SECONDS_TO_SAVE = 90.0
_SECONDS_TO_LEAVE = 6.0


class Stopper:
    """Stops a script on a signal, or before the job's time limit. Its times are Unix times."""

    def __init__(self, interrupts: Interrupts) -> None:
        self.interrupts = interrupts
        deadline = math.inf if interrupts.deadline is None else interrupts.deadline
        margin = max(0.0, min(interrupts.margin, interrupts.seconds_left() / 4))
        # What is left then is for storing the logs, and for the job's other processes to end.
        self.kill_at = deadline - margin * 2 / 3
        self.interrupt_at = self.kill_at - min(_SECONDS_TO_SAVE, margin)
        # From then on, a script with the helper saves and leaves. SIGINT would also end its envs' workers.
        self.pause_at = self.interrupt_at - margin / 2

    def reason(self) -> str | None:
        """Why the script should stop now, if it should."""
        return self.signal() or (TIME_LIMIT if time.time() >= self.interrupt_at else None)

    def signal(self) -> str | None:
        """The name of the signal that the job has had."""
        return None if self.interrupts.signal is None else signal.Signals(self.interrupts.signal).name

    def stop(self, script: ScriptProcess, resumes: bool) -> None:
        """Sends SIGINT, SIGTERM and SIGKILL, until the script has ended."""
        seconds = min(_SECONDS_TO_SAVE if resumes else _SECONDS_TO_LEAVE, max(0.0, self.kill_at - time.time()))
        for number, share in ((signal.SIGINT, 2 / 3), (signal.SIGTERM, 1 / 3)):
            script.send_signal(number)
            if script.has_ended(share * seconds):
                return
        script.send_signal(signal.SIGKILL)
        script.has_ended(None)
