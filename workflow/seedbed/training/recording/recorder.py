"""The run's SB3 logger. It sends values to the segment's event file, the live CSV and the user's writers."""

from collections.abc import Callable
from typing import Any

import torch
from stable_baselines3.common.logger import Logger, TensorBoardOutputFormat
from torch.utils.tensorboard import SummaryWriter

from seedbed.logs.segments import SegmentWriter
from seedbed.training.envs.monitor import as_number
from seedbed.training.evaluation import Episode, column_means
from seedbed.training.randomness import own_generators
from seedbed.training.recording.live_csv import LiveCsv
from seedbed.training.recording.stats import Entry, Summary

_EPISODE_TAGS = {"return": "episode/return", "length": "episode/length"}
_EVALUATION_TAGS = {"return": "eval/mean_reward", "length": "eval/mean_ep_length"}
_SAVED = ("name_to_value", "name_to_count", "name_to_excluded", "pooled", "episodes", "texts", "step", "tags_at_step")


def _tag(column: str, section: str, own: dict[str, str]) -> str:
    if column in own:
        return own[column]
    key = column.removeprefix("info/")
    return f"{section}/info_{key}" if f"{section}/{key}" in own.values() else f"{section}/{key}"


class _SegmentSummaryWriter(SummaryWriter):
    """Lets torch encode images, figures, histograms and text into the segment, with no file of its own."""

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


class _MediaFormat(TensorBoardOutputFormat):
    def __init__(self, segment: SegmentWriter) -> None:
        self.writer = _SegmentSummaryWriter(segment)
        self._is_closed = False


class Recorder(Logger):
    def __init__(
        self,
        folder: str,
        segment: SegmentWriter,
        live_csv: LiveCsv,
        writers: list[Any],
        timers: Callable[[], dict[str, float]],
    ) -> None:
        self.media = _MediaFormat(segment)
        super().__init__(folder, [self.media])
        self.segment, self.live_csv, self.writers, self.timers = segment, live_csv, writers, timers
        self.pending: list[Entry] = []
        self.pooled: dict[str, Summary] = {}
        self.episodes: dict[str, Summary] = {}
        self.texts: dict[str, str] = {}
        self.step = -1
        self.tags_at_step: set[str] = set()

    def state(self) -> dict[str, Any]:
        self.pool_pending()
        return {name: getattr(self, name) for name in _SAVED} | {"live_csv": self.live_csv.state()}

    def restore(self, state: dict[str, Any]) -> None:
        self.pending.clear()
        vars(self).update({name: state[name] for name in _SAVED})
        self.live_csv.restore(state["live_csv"])

    def pool_pending(self) -> None:
        for key, value in self.pending:
            if isinstance(value, str):
                self.texts[key] = f"{self.texts[key]}\n{value}" if key in self.texts else value
            else:
                self.pooled.setdefault(key, Summary()).add(value)
        self.pending.clear()

    def add_episode(self, step: int, episode: Episode) -> None:
        self.segment.episode("episodes", {"step": step} | episode)
        for column, value in episode.items():
            tag = _tag(column, "episode", _EPISODE_TAGS)
            self.segment.scalar(step, tag, value)
            self.episodes.setdefault(tag, Summary()).add(value)

    def add_evaluation(self, step: int, episodes: list[Episode]) -> dict[str, float]:
        """Logs at once, and leaves the algorithm's own values waiting for their logging step."""
        for episode in episodes:
            self.segment.episode("evaluations", {"step": step} | episode)
        means = {_tag(column, "eval", _EVALUATION_TAGS): mean for column, mean in column_means(episodes).items()}
        if "eval/is_success" in means:
            means.setdefault("eval/success_rate", means["eval/is_success"])
        summaries: dict[str, Summary] = {}
        for episode in episodes:
            for column, value in episode.items():
                summaries.setdefault(_tag(column, "eval", _EVALUATION_TAGS), Summary()).add(value)
        self._write(step, means, {}, summaries)
        return means

    def dump(self, step: int = 0) -> None:
        self.pool_pending()
        values = dict(self.name_to_value) | self.texts
        for key, summary in self.pooled.items():
            values |= {key: summary.mean, f"{key}/std": summary.std, f"{key}/count": summary.count}
        self._write(step, values, self.name_to_excluded, self.episodes | self.pooled)
        for table in (self.name_to_value, self.name_to_count, self.name_to_excluded):
            table.clear()
        self.pooled, self.episodes, self.texts = {}, {}, {}

    def drop_repeats(self, step: int) -> None:
        """Before a run's last logging step, forgets what would give a tag a second point at that step."""
        for tag in self.tags_at_step if step == self.step else ():
            self.name_to_value.pop(tag, None)

    def _write(
        self, step: int, values: dict[str, Any], excluded: dict[str, Any], summaries: dict[str, Summary]
    ) -> None:
        if step != self.step:
            self.step, self.tags_at_step = step, set()
        values = values | {tag: value for tag, value in self.timers().items() if tag not in self.tags_at_step}
        self.tags_at_step.update(values)
        row: dict[str, Any] = {}
        for tag, value in sorted(values.items()):
            number = as_number(value.item() if isinstance(value, torch.Tensor) and value.numel() == 1 else value)
            skipped = excluded.get(tag, ())
            if "tensorboard" not in skipped:
                if number is None:
                    self.media.write({tag: value}, {tag: skipped}, step)
                else:
                    self.segment.scalar(step, tag, number)
            if (number is not None or isinstance(value, str)) and "csv" not in skipped:
                row[tag] = value if number is None else number
        self.live_csv.write({"step": step} | {tag: summary.mean for tag, summary in summaries.items()} | row)
        if self.writers:
            derived = {f"{key}/{part}" for key in summaries for part in ("std", "count")}
            singles = {k: v if isinstance(v, str) else Summary(v, 1) for k, v in row.items() if k not in derived}
            # Writers are no part of the fingerprint, so they must not be able to change the run.
            with own_generators(step):
                for writer in self.writers:
                    writer.write(step, singles | summaries)

    def close(self) -> None:
        self.segment.close()
        for writer in self.writers:
            if hasattr(writer, "close"):
                writer.close()
