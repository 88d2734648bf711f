"""The aggregate step: from single runs to tables, and to the findings that figures are drawn from."""

import pickle
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from seedbed.analysis.aggregation import aggregate
from seedbed.analysis.findings import Findings
from seedbed.analysis.run_data import RunData
from seedbed.analysis.study import AnalysisSettings, EnvSettings, ImportedScore, Study, SweepPoint
from seedbed.files import read_json, read_json_or, replacing, write_json
from seedbed.pipeline.game_results import load_games
from seedbed.pipeline.layout import RESULTS_FORMAT, Layout
from seedbed.pipeline.run_data import load_run
from seedbed.reporting.tables import write_tables
from seedbed.reporting.tensorboard import write_bands
from seedbed.threshold import Threshold


def _study(plan: dict[str, Any]) -> Study:
    envs = {}
    for name, env in plan["envs"].items():
        threshold = Threshold(**env["threshold"]) if env.get("threshold") else None
        envs[name] = EnvSettings(threshold, env.get("score_range"))
    return Study(
        name=plan["name"],
        seedbed_version=plan["seedbed"],
        analysis=AnalysisSettings(**plan["analysis"]),
        envs=envs,
        agents=plan["agents"],
        sweep_points={agent: SweepPoint(point["family"], point["values"]) for agent, point in plan["swept"].items()},
        imported_scores=[ImportedScore(**row) for row in plan["imported_scores"]],
        warnings=plan["warnings"],
    )


def _groups(layout: Layout, plan: dict[str, Any]) -> Iterator[list[RunData]]:
    groups: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for planned in plan["runs"]:
        groups.setdefault((planned["env"], planned["agent"]), []).append(planned)
    for env in plan["envs"]:
        for agent in plan["agents"]:
            if (env, agent) in groups:
                yield [load_run(layout, planned) for planned in groups[env, agent]]


def aggregate_step(plan_file: Path) -> Findings:
    plan = read_json(plan_file)
    layout = Layout(Path(plan["folder"]))
    games = list(load_games(layout, plan["games"]))
    findings = aggregate(_study(plan), _groups(layout, plan), games, len(plan["games"]))
    write_tables(layout.folder / "tables", findings)
    write_bands(layout.folder / "tensorboard", findings)
    _remove_other_runs(layout, plan)
    write_json(
        layout.folder / "experiment.json",
        {"format": RESULTS_FORMAT, "name": plan["name"], "partial": bool(findings.partial)},
    )
    (layout.folder / "report.html").unlink(missing_ok=True)
    with replacing(layout.findings) as file:
        pickle.dump(findings, file)
    warnings = [warning for warning in findings.warnings if warning not in plan["warnings"]]
    for warning in warnings[:20]:
        print(f"Warning: {warning}", file=sys.stderr)
    if len(warnings) > 20:
        print(f"The report lists {len(warnings) - 20} more warnings.", file=sys.stderr)
    return findings


def _remove_other_runs(layout: Layout, plan: dict[str, Any]) -> None:
    """Removes the copies of runs that left the config, unless they are the last copies."""
    planned = {run["path"] for run in plan["runs"]}
    for root in (layout.folder / "runs", layout.folder / "live", layout.work / "runs"):
        for folder in root.glob("*/*/seed-*"):
            if folder.relative_to(root).as_posix() in planned or folder.relative_to(root).parts[0] == "games":
                continue
            fingerprint = read_json_or(folder / "run.json", {}).get("fingerprint")
            if fingerprint is None or Path(plan["store"], fingerprint, "result.json").exists():
                folder.unlink() if folder.is_symlink() else shutil.rmtree(folder)
                for parent in list(folder.parents)[:2]:
                    if not any(parent.iterdir()):
                        parent.rmdir()
