"""One run's numbers, as the aggregate step takes them."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from seedbed.analysis.curves import Curve, run_curve
from seedbed.files import read_json, read_json_or
from seedbed.logs.points import Points
from seedbed.logs.segments import read_segments
from seedbed.pipeline.layout import Layout
from seedbed.store.run import StoredRun
from seedbed.store.status import run_status

SCORE_COLUMNS = [
    *("env", "agent", "seed", "score", "score_source", "status", "stop_reason", "steps", "seconds", "reached"),
    *("steps_to_threshold", "fingerprint", "seconds_to_threshold"),
]
ENDED = ("finished", "diverged", "imported")


@dataclass
class RunData:
    planned: dict[str, Any]
    record: dict[str, Any]
    points: Points
    evaluations: dict[str, dict[str, float]] = field(default_factory=dict)

    @cached_property
    def rows(self) -> dict[str, np.ndarray]:
        return self.points.rows_by_tag()

    def series(self, tag: str) -> Curve:
        return self.points.step[self.rows[tag]], self.points.value[self.rows[tag]]

    @cached_property
    def clock(self) -> Curve | None:
        """Training time at each step, without the time between segments."""
        if "time/train_seconds" in self.rows:
            return run_curve(*self.series("time/train_seconds"))
        if spans := self.record.get("wall_spans"):
            timed = self.points.take(self.points.wall_time > 0)
            steps, seconds = run_curve(timed.step, sum(np.clip(timed.wall_time - a, 0, b - a) for a, b in spans))  # type: ignore[arg-type]
            return steps, np.maximum.accumulate(seconds)
        return run_curve(*self.series("time/time_elapsed")) if "time/time_elapsed" in self.rows else None

    def curve(self, tag: str, x: str = "step", smooth: int = 1) -> Curve | None:
        if tag not in self.rows or (x == "seconds" and self.clock is None):
            return None
        steps, values = run_curve(*self.series(tag), smooth)
        return run_curve(np.interp(steps, *self.clock), values) if x == "seconds" and self.clock else (steps, values)

    def score_row(self, threshold: dict[str, Any] | None) -> dict[str, Any]:
        row = {key: self.planned[key] for key in ("env", "agent", "seed")}
        row |= {key: self.record.get(key) for key in SCORE_COLUMNS if key not in row}
        if self.evaluations.get("final"):
            row |= {"score": self.evaluations["final"]["return"], "score_source": "final_evaluation"}
        if row["seconds"] is None and self.clock is not None:
            row["seconds"] = round(float(self.clock[1][-1]), 3)
        curve = self.curve(threshold["tag"]) if threshold and row["status"] in ENDED else None
        if threshold and curve is not None:
            # Event files hold 32 bits, in which a win rate of 0.9 lies below 0.9.
            steps, values, goal = curve[0], curve[1].astype(np.float32), np.float32(threshold["value"])
            hits = steps[values <= goal if threshold["below"] else values >= goal]
            row["reached"] = bool(len(hits))
            if len(hits):
                row["steps_to_threshold"] = int(hits[0])
                row["seconds_to_threshold"] = round(float(np.interp(hits[0], *self.clock)), 3) if self.clock else None
        return row


def load_run(layout: Layout, planned: dict[str, Any]) -> RunData:
    """The run as it stands: published, or else as far as it has trained."""
    work = layout.run_work(planned["path"])
    if (work / "points.npz").exists():
        record = read_json(layout.run(planned["path"]) / "run.json")
        evaluations = read_json_or(work / "evaluation.json", {})
        if record["status"] == "finished" and not evaluations:
            record["status"] = "unscored"
        return RunData(planned, record, Points.load(work / "points.npz"), evaluations)
    source = read_json(work / "source.json")
    if "stored" not in source:
        return RunData(planned, {"status": "failed"}, Points.from_rows([]))
    run = StoredRun(Path(source["stored"]))
    status = run_status(run)
    record = {"status": "unscored" if status["state"] == "finished" else status["state"], "steps": status["steps"]}
    record |= {"fingerprint": run.fingerprint, "warnings": [status["error"]] if status["error"] else []}
    return RunData(planned, record, read_segments(run.segments, run.logs_so_far())[0])
