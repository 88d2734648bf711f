"""Writes images, figures, histograms and text into a segment's event file."""

from typing import Any

from stable_baselines3.common.logger import TensorBoardOutputFormat
from torch.utils.tensorboard import SummaryWriter

from seedbed.logs.segments import SegmentWriter


class MediaFormat(TensorBoardOutputFormat):
    """SB3's TensorBoard output, sent to the segment."""

    def __init__(self, segment: SegmentWriter) -> None:
        self.writer = _SegmentSummaryWriter(segment)
        self._is_closed = False


class _SegmentSummaryWriter(SummaryWriter):
    """Lets torch do the encoding, with no file of its own: it is its own file writer."""

    def __init__(self, segment: SegmentWriter) -> None:
        self.segment = segment
        self.default_bins = "auto"  # type: ignore[assignment]

    def _get_file_writer(self) -> Any:
        return self

    @property
    def file_writer(self) -> Any:  # type: ignore[override]
        return self

    def add_summary(self, summary: Any, global_step: int | None = None, walltime: float | None = None) -> None:
        self.segment.summary(global_step or 0, summary.SerializeToString())

    def flush(self) -> None:
        pass
