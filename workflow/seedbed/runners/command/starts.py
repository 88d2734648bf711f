"""What a run remembers of its script's starts, and the checkpoints that the next one may go on from."""

import glob
import os
from pathlib import Path

from seedbed.runners.command.placeholders import fill
from seedbed.runners.command.spec import CommandSpec
from seedbed.store.state import StateRecord

# It also allows for a file server's clock.
_SECONDS_AROUND_A_KILL = 15.0


class Starts(StateRecord, frozen=True):
    """The starts since the run last began afresh."""

    file_name = "starts.json"

    count: int = 0
    # How long the script has run in all.
    seconds: float = 0.0
    # The farthest step at which a time limit has stopped it, also before that.
    farthest: int = 0
    # Of the processes of the last start, until they are known to have ended.
    mark: str | None = None
    # The Unix time at which a start was last cut off. While one runs, it is the time at which it was last seen.
    cut_off_at: float | None = None

    def may_have_cut_short(self, checkpoint: Path) -> bool:
        """Whether the script was writing this file or folder as it was stopped."""
        if self.cut_off_at is None:
            return False
        written_at = max(path.lstat().st_mtime for path in (checkpoint, *checkpoint.glob("**/*")))
        return abs(written_at - self.cut_off_at) < _SECONDS_AROUND_A_KILL


def checkpoints_of(spec: CommandSpec, written: list[Path], folder: Path) -> list[Path]:
    """The matches of `checkpoints` that the script has made, the newest first. A match may be a folder."""
    if spec.checkpoints is None:
        return []
    pattern = fill(spec.checkpoints, {name: glob.escape(str(value)) for name, value in spec.values().items()})
    names = glob.glob(pattern, root_dir=folder, recursive=True)
    matches = {Path(os.path.normpath(folder / name)) for name in names}
    times: dict[Path, int] = {}
    for file in written:
        for match in matches.intersection([file, *file.parents]):
            times[match] = max(times.get(match, 0), file.lstat().st_mtime_ns)
    # Where a file system's clock is coarse, `10.pt` still counts as newer than `9.pt`.
    return sorted(times, key=lambda match: (times[match], len(str(match)), match), reverse=True)
