"""The state of a stored run, for people."""

from typing import Any

from seedbed.store.run import StoredRun


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "?"
    minutes = int(seconds // 60)
    return f"{seconds:.0f} s" if minutes < 2 else f"{minutes} min" if minutes < 120 else f"{minutes / 60:.1f} h"


def run_status(run: StoredRun | None) -> dict[str, Any]:
    """`state` is pending, running, paused, failed, finished or diverged."""
    status: dict[str, Any] = dict.fromkeys(["state", "steps", "rate", "seconds_left", "latest_return", "error"])
    if run is None:
        return status | {"state": "pending", "steps": 0}
    if result := run.result():
        rate = result["steps"] / result["seconds"] if result["seconds"] else None
        ended = {"state": result["status"], "steps": result["steps"], "latest_return": result["latest_return"]}
        return status | ended | {"rate": rate, "seconds_left": 0}
    progress = run.note("progress")
    latest = progress.get("return")
    status["latest_return"] = latest if latest == latest else None
    if run.is_locked():
        live = {"steps": progress.get("steps", 0), "rate": progress.get("rate"), "seconds_left": progress.get("left")}
        return status | live | {"state": "running"}
    failure = run.note("failure").get("error")
    state = "failed" if failure else "paused" if run.segments.exists() else "pending"
    return status | {"state": state, "steps": run.checkpoint_step(), "error": failure}
