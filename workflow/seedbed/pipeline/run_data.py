"""Reads a run's files for the aggregate step."""

from pathlib import Path
from typing import Any

from seedbed.analysis.run_data import Origin, RunData
from seedbed.files import read_json, read_json_or
from seedbed.logs.points import Points
from seedbed.logs.segments import read_segments
from seedbed.pipeline.layout import Layout
from seedbed.status import Status, StopReason
from seedbed.store.run import StoredRun
from seedbed.store.status import run_status


def run_data(env: str, agent: str, seed: int | str, record: dict[str, Any], points: Points) -> RunData:
    """The run that a record such as `run.json` describes."""
    git = {name: str(value) for name, value in (record.get("git") or {}).items()}
    return RunData(
        env,
        agent,
        seed,
        Status(record["status"]),
        points,
        steps=record.get("steps"),
        budget=record.get("spec", record).get("steps"),
        seconds=record.get("seconds"),
        stop_reason=StopReason(record["stop_reason"]) if record.get("stop_reason") else None,
        fingerprint=record.get("fingerprint"),
        score=record.get("score"),
        score_source=record.get("score_source"),
        warnings=record.get("warnings", []),
        wall_spans=record.get("wall_spans", []),
        origin=Origin(record.get("versions") or {}, record.get("hardware") or {}, git),
        engine=record.get("spec", {}).get("engine"),
    )


def load_run(layout: Layout, planned: dict[str, Any]) -> RunData:
    """The run as it stands: published, or else as far as it has trained."""
    work = layout.run_work(planned["path"])
    evaluations = {}
    if (work / "points.npz").exists():
        record = read_json(layout.run(planned["path"]) / "run.json")
        points = Points.load(work / "points.npz")
        evaluations = read_json_or(work / "evaluation.json", {})
    else:
        record, points = _unpublished(read_json(work / "source.json"))
    run = run_data(planned["env"], planned["agent"], planned["seed"], record, points)
    if run.status == Status.FINISHED and not evaluations:
        run.status = Status.UNSCORED
    if evaluations.get("final"):
        run.score = evaluations["final"]["return"]
        run.score_source = "final_evaluation"
    run.tests = {name.removeprefix("test/"): means for name, means in evaluations.items() if name.startswith("test/")}
    if final := planned["requests"].get("final"):
        run.final_episodes = final["episodes"]
        run.final_deterministic = final["deterministic"]
    return run


def _unpublished(source: dict[str, Any]) -> tuple[dict[str, Any], Points]:
    if "stored" not in source:
        return {"status": Status.FAILED}, Points.from_rows([])
    run = StoredRun(Path(source["stored"]))
    status = run_status(run)
    record = {"status": status["state"], "steps": status["steps"]}
    record |= {"fingerprint": run.fingerprint, "warnings": [status["error"]] if status["error"] else []}
    return record, read_segments(run.segments, run.logs_so_far())[0]
