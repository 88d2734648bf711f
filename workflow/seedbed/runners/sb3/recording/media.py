"""The TensorBoard output of a run's logger, which writes into the segment's event file."""

import time
from operator import attrgetter
from typing import Any, Protocol

from stable_baselines3.common.logger import TensorBoardOutputFormat
from torch.utils.tensorboard import FileWriter, SummaryWriter
from torch.utils.tensorboard.summary import hparams

from seedbed.logs.events.framing import frame
from seedbed.logs.segments import SegmentWriter
from seedbed.logs.tags import EvalTags

_SECTIONS_OF_SB3_AND_SEEDBED = ("rollout/", "train/", "time/", "eval/", "episode/")


class _Recorder(Protocol):
    """What this output needs of the run's logger."""

    segment: SegmentWriter
    eval_tags: EvalTags
    awaits_restore: bool

    def get_dir(self) -> str | None: ...


class MediaFormat(TensorBoardOutputFormat):
    """SB3's TensorBoard output, sent to the segment. Callbacks find it in `logger.output_formats`."""

    def __init__(self, recorder: _Recorder) -> None:
        self.recorder = recorder
        self.writer = _SegmentSummaryWriter(recorder)
        self._is_closed = False

    def close(self) -> None:
        """Does nothing, since the trainer logs on after a callback has ended."""

    def __reduce__(self) -> Any:
        # A checkpoint only names the recorder, so a callback that keeps this gets the next process's own.
        return attrgetter("media"), (self.recorder,)


class _SegmentSummaryWriter(SummaryWriter):
    """Lets torch do the encoding, and opens no file or folder of its own."""

    def __init__(self, recorder: _Recorder) -> None:
        self.recorder = recorder
        self.log_dir = recorder.get_dir()
        self.file_writer = _SegmentFileWriter(recorder)  # type: ignore[assignment]
        self.default_bins = "auto"  # type: ignore[assignment]

    def _get_file_writer(self) -> Any:
        return self.file_writer

    def add_scalar(self, tag: str, *arguments: Any, **options: Any) -> None:  # type: ignore[override]
        super().add_scalar(self.recorder.eval_tags.for_user(tag), *arguments, **options)

    def add_scalars(
        self, main_tag: str, tag_scalar_dict: dict[str, Any], global_step: Any = None, walltime: float | None = None
    ) -> None:
        """Logs each value as `main_tag/key`, where torch would start another run for each key."""
        for key, value in tag_scalar_dict.items():
            self.add_scalar(f"{main_tag}/{key}", value, global_step, walltime)

    def add_hparams(
        self,
        hparam_dict: dict[str, Any],
        metric_dict: dict[str, Any],
        hparam_domain_discrete: dict[str, list[Any]] | None = None,
        run_name: str | None = None,
        global_step: Any = None,
    ) -> None:
        """Logs them in this run, where torch would start another."""
        metrics = {}
        for tag, value in metric_dict.items():
            # A placeholder such as {"rollout/ep_rew_mean": 0} must not become a point of the real curve.
            is_taken = tag.startswith(_SECTIONS_OF_SB3_AND_SEEDBED)
            metrics[f"hparam/{tag}" if is_taken else tag] = value
        for summary in hparams(hparam_dict, metrics, hparam_domain_discrete):
            self._get_file_writer().add_summary(summary, global_step)
        for tag, value in metrics.items():
            self.add_scalar(tag, value, global_step)

    def flush(self) -> None:
        """Does nothing, since the trainer flushes the segment every few seconds."""

    def close(self) -> None:
        """Does nothing, since the trainer closes the segment."""

    def __reduce__(self) -> Any:
        return attrgetter("media.writer"), (self.recorder,)


class _SegmentFileWriter(FileWriter):
    """Appends torch's events to the segment."""

    def __init__(self, recorder: _Recorder) -> None:
        self.recorder = recorder

    def get_logdir(self) -> str | None:
        return self.recorder.get_dir()

    def add_event(self, event: Any, step: Any = None, walltime: float | None = None) -> None:
        if self.recorder.awaits_restore:
            return
        event.wall_time = time.time() if walltime is None else walltime
        if step is not None:
            event.step = int(step)
        self.recorder.segment.record(frame(event.SerializeToString()))

    def flush(self) -> None:
        """Does nothing, like the summary writer's."""

    def close(self) -> None:
        """Does nothing, like the summary writer's."""
