"""The run's SB3 logger."""

from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from stable_baselines3.common.logger import Logger

from seedbed.info_keys import IS_SUCCESS, reduction_of
from seedbed.logs.segments import SegmentWriter
from seedbed.logs.tags import ROLLOUT_SUCCESS, EvalTags, episode_tag
from seedbed.runners.sb3.recording.episodes import Episode, column_means
from seedbed.runners.sb3.recording.live_csv import LiveCsv
from seedbed.runners.sb3.recording.media import MediaFormat
from seedbed.runners.sb3.recording.writers import LiveWriters
from seedbed.runners.sb3.spec import Sb3Spec
from seedbed.runners.stats import Entry, Summary, as_number
from seedbed.store.checkpoints import SavedCheckpoint
from seedbed.store.run import StoredRun

T = TypeVar("T")
# Gives the seconds that the run has spent so far, by tag.
Timers = Callable[[], dict[str, float]]

# Checkpoints hold these attributes by name.
_SAVED = ("name_to_value", "name_to_count", "name_to_excluded", "pooled", "episodes", "texts", "step", "tags_at_step")
_SB3_WINDOW = 100


class Recorder(Logger):
    """Sends a run's values to the segment's event file, the live CSV and the user's writers."""

    def __init__(
        self,
        folder: str,
        segment: SegmentWriter,
        live_csv: LiveCsv,
        writers: LiveWriters,
        timers: Timers,
        resumes: bool,
        success_window: int = 0,
    ) -> None:
        """:param success_window: how many episodes `rollout/success_rate` is of. 0 leaves that tag to SB3."""
        super().__init__(folder, [])
        self.media = MediaFormat(self)
        self.output_formats.append(self.media)
        # Callbacks start again before a restore. What they log then is in the first segment already.
        self.awaits_restore = resumes
        self.eval_tags = EvalTags()
        self.segment = segment
        self.live_csv = live_csv
        self.writers = writers
        self.timers = timers
        # What `add_stat` gave, until it is pooled.
        self.pending: list[Entry] = []
        # What has come since the last logging step.
        self.pooled: dict[str, Summary] = {}
        self.episodes: dict[str, Summary] = {}
        self.texts: dict[str, str] = {}
        # The latest episodes' `is_success`. None stands for an episode before the run first met that key.
        self.successes: deque[float | None] = deque(maxlen=success_window)
        # The last logging step, and what was logged at it.
        self.step = -1
        self.tags_at_step: set[str] = set()

    def state(self) -> dict[str, Any]:
        """The values that wait for a logging step, for a checkpoint."""
        self.pool_pending()
        state = {name: getattr(self, name) for name in _SAVED}
        state["successes"] = self.successes
        return state | {"live_csv": self.live_csv.state(), "eval_tags": self.eval_tags.is_ours}

    def restore(self, state: dict[str, Any]) -> None:
        self.pending.clear()
        for name in _SAVED:
            setattr(self, name, state[name])
        self.live_csv.restore(state["live_csv"])
        self.eval_tags.is_ours = state["eval_tags"]
        self.successes = state.get("successes", deque(maxlen=0))
        self.awaits_restore = False

    def pool_pending(self) -> None:
        """Adds the pending statistics to those of their keys."""
        for key, value in self.pending:
            if not isinstance(value, str):
                self.pooled.setdefault(key, Summary()).add(value)
            elif key in self.texts:
                self.texts[key] += f"\n{value}"
            else:
                self.texts[key] = value
        self.pending.clear()

    def add_episode(self, step: int, episode: Episode) -> None:
        """Logs an episode of training."""
        self.segment.episode("episodes", {"step": step} | episode)
        self.successes.append(episode.get(f"info/{IS_SUCCESS}"))
        for column, value in episode.items():
            tag = episode_tag(column)
            if tag not in self.episodes:
                self.eval_tags.claim(column)  # Evaluations may meet this key later.
                self.episodes[tag] = Summary()
            self.segment.scalar(step, tag, value)
            self.episodes[tag].add(value)

    def add_evaluation(self, step: int, episodes: list[Episode]) -> dict[str, float]:
        """Logs an evaluation at once, and returns its means by tag. The algorithm's own values go on waiting."""
        summaries: dict[str, Summary] = {}
        for episode in episodes:
            self.segment.episode("evaluations", {"step": step} | episode)
            for column, value in episode.items():
                tag, *_ = self.eval_tags.claim(column)
                summaries.setdefault(tag, Summary()).add(value)
        means: dict[str, float] = {}
        for column, mean in column_means(episodes).items():
            tag, *synonyms = self.eval_tags.claim(column)
            means[tag] = mean
            for synonym in synonyms:
                means.setdefault(synonym, mean)
        self._write(step, means, {}, summaries)
        return means

    def dump(self, step: int = 0) -> None:
        """Logs all that has come since the last logging step."""
        self.pool_pending()
        values = self._with_users_tags(self.name_to_value | self.texts)
        if "rollout/ep_len_mean" in values and self.successes and self.successes[-1] is not None:
            # SB3 leaves out the episodes whose last step lacks the key.
            values[ROLLOUT_SUCCESS] = sum(filter(None, self.successes)) / len(self.successes)
        pooled = self._with_users_tags(self.pooled)
        for key, summary in pooled.items():
            values |= {key: summary.mean, f"{key}/std": summary.std, f"{key}/count": summary.count}
        if not self.awaits_restore:
            self._write(step, values, self._with_users_tags(self.name_to_excluded), self.episodes | pooled)
        self.name_to_value.clear()
        self.name_to_count.clear()
        self.name_to_excluded.clear()
        self.pooled = {}
        self.episodes = {}
        self.texts = {}

    def has_logged(self, tag: str, step: int) -> bool:
        """Whether `step` is the last logging step, and had this tag."""
        return step == self.step and tag in self.tags_at_step

    def dump_without_repeats(self, step: int) -> None:
        """Like `dump`, but forgets the values that would give a tag a second point at this step."""
        for tag in list(self.name_to_value):
            if self.has_logged(self.eval_tags.for_user(tag), step):
                del self.name_to_value[tag]
        self.dump(step)

    def close(self) -> None:
        self.segment.close()
        self.writers.close()

    def _with_users_tags(self, by_key: dict[str, T]) -> dict[str, T]:
        return {self.eval_tags.for_user(key): value for key, value in by_key.items()}

    def _write(
        self, step: int, values: dict[str, Any], excluded: dict[str, Any], summaries: dict[str, Summary]
    ) -> None:
        if step != self.step:
            self.step = step
            self.tags_at_step = set()
        timers = {tag: seconds for tag, seconds in self.timers().items() if tag not in self.tags_at_step}
        values = values | timers
        self.tags_at_step.update(values)

        row: dict[str, float | str] = {}
        for tag, value in sorted(values.items()):
            number = _logged_number(value)
            skipped_outputs = excluded.get(tag, ())
            if "tensorboard" not in skipped_outputs:
                if number is None:
                    self.media.write({tag: value}, {tag: skipped_outputs}, step)
                else:
                    self.segment.scalar(step or 0, tag, number)  # SB3's logger takes None for a step.
            if "csv" not in skipped_outputs:
                if number is not None:
                    row[tag] = number
                elif isinstance(value, str):
                    row[tag] = value
        means = {tag: summary.mean for tag, summary in summaries.items()}
        self.live_csv.write({"step": step, **means, **row})
        if self.writers.wants_values:
            self._send_to_writers(step, row, summaries)

    def _send_to_writers(self, step: int, row: dict[str, float | str], summaries: dict[str, Summary]) -> None:
        in_summaries = {f"{key}/{part}" for key in summaries for part in ("std", "count")}
        singles: dict[str, Summary | str] = {}
        for tag, value in row.items():
            if tag not in in_summaries:
                singles[tag] = value if isinstance(value, str) else Summary(mean=value, count=1)
        self.writers.write(step, singles | summaries)


def open_recorder(run: StoredRun, saved: SavedCheckpoint | None, timers: Timers) -> Recorder:
    """Starts a new segment of the run's logs, after the checkpoint if there is one, and starts the writers."""
    if saved is None:
        segment = SegmentWriter(run.segments, {}, first_step=0)
    else:
        segment = SegmentWriter(run.segments, saved.logs, first_step=saved.step + 1)
    live_csv = LiveCsv(run.segments / "progress.csv", run.options().required_fields)
    writers = LiveWriters(run, saved.step if saved else None)
    spec = Sb3Spec.of(run.spec())
    success_window = 0
    if reduction_of(spec.info, IS_SUCCESS).rule == "last":
        success_window = spec.params.get("stats_window_size", _SB3_WINDOW)
    return Recorder(str(run.segments), segment, live_csv, writers, timers, saved is not None, success_window)


def _logged_number(value: Any) -> float | None:
    number = as_number(value)
    if number is None and isinstance(value, torch.Tensor) and value.numel() == 1:
        return as_number(value.item())
    return number
