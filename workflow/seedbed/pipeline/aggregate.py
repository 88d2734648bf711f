"""The aggregate step: from single runs to tables, and to the findings that figures are drawn from."""

import pickle
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from seedbed.analysis.curves import Curve
from seedbed.analysis.findings import Band, Bands, Findings, iqm_over_training
from seedbed.analysis.tables import ScoreSets, comparison_table, count_note, summary_table, threshold_table
from seedbed.errors import some
from seedbed.files import read_json, read_json_or, replacing, write_file, write_json
from seedbed.logs.discovery import MERGED_NAME
from seedbed.logs.events.writer import write_events
from seedbed.logs.points import Points, matches
from seedbed.logs.tabular.csv_writer import cell, line, write_lines
from seedbed.names import folder_name
from seedbed.pipeline import cautions
from seedbed.pipeline.game_results import load_games
from seedbed.pipeline.layout import RESULTS_FORMAT, Layout
from seedbed.pipeline.run_data import ENDED, SCORE_COLUMNS, RunData, load_run
from seedbed.reporting import typeset

_CURVE_STATISTICS = ("n", "mean", "std", "median", "iqm", "low", "high")
_DEFAULT_TAGS = ["eval/mean_reward", "episode/*"]
_DIAGNOSTICS = [
    "*loss*",
    "*entropy*",
    "train/ent_coef",
    "train/approx_kl",
    "train/explained_variance",
    "time/fps",
    "*/SPS",
]
_MOST_AGENTS_IN_PAIRS = 50
_MOST_FALLBACK_TAGS = 20


class _Aggregation:
    """Takes one agent's runs on one env at a time, so that memory does not grow with the experiment."""

    def __init__(self, plan: dict[str, Any]) -> None:
        self.plan, self.analysis, self.layout = plan, plan["analysis"], Layout(Path(plan["folder"]))
        self.warnings: list[str] = []
        self.scores: list[dict[str, Any]] = list(plan["imported_scores"])
        self.tests: list[dict[str, Any]] = []
        self.curves: dict[str, Bands] = {"step": {}, "seconds": {}}
        self.diagnostics: Bands = {}
        self.returns: dict[str, dict[str, list[Curve]]] = {}
        self.matched_globs: set[str] = set()
        self.provenance: dict[str, Any] = {"seedbed": plan["seedbed"], "fast": [], "final_evaluations": []}
        self.provenance |= {"versions": {}, "hardware": {}, "git": {}}

    def add_runs(self, env: str, agent: str, runs: list[RunData]) -> None:
        for run in runs:
            row = run.score_row(self.plan["envs"][env].get("threshold"))
            self.scores.append(row | {"budget": run.record.get("spec", row).get("steps")})
            for name, means in run.evaluations.items():
                if name.startswith("test/"):
                    test = {"env": env, "agent": agent, "seed": row["seed"], "test": name.removeprefix("test/")}
                    self.tests.append(test | {"score" if k == "return" else k: v for k, v in means.items()})
            self._note_provenance(run)
        tags = self.add_curves(env, agent, runs)
        self.warnings += cautions.about_runs(runs, tags)

    def add_curves(self, env: str, agent: str, runs: list[RunData]) -> list[str]:
        drawn = [run for run in runs if run.record["status"] != "diverged"]
        logged = sorted({tag for run in drawn for tag in run.rows})
        globs, smooth = self.analysis["tags"], self.analysis["smooth"]
        self.matched_globs |= {glob for glob in globs if any(matches(tag, [glob]) for tag in logged)}
        tags = list(dict.fromkeys(tag for glob in globs for tag in logged if matches(tag, [glob])))
        if not tags and globs == _DEFAULT_TAGS:
            tags = logged[:_MOST_FALLBACK_TAGS]
            if len(logged) > len(tags):
                self.warnings.append(
                    f"{env}: only {len(tags)} of {len(logged)} tags get curves. Choose with analysis.tags."
                )

        def add(bands: Bands, tag: str, x: str, keep_runs: bool = False) -> None:
            curves = {
                index: curve for index, run in enumerate(drawn) if (curve := run.curve(tag, x, smooth)) is not None
            }
            missing = [run.record["status"] for index, run in enumerate(drawn) if index not in curves]
            note = count_note(len(curves), missing + ["diverged"] * (len(runs) - len(drawn)), "this tag")
            if curves:
                band = Band.of(list(curves.values()), self.analysis["interval"], note, keep_runs)
                bands.setdefault(env, {}).setdefault(tag, {})[agent] = band

        for x in dict.fromkeys(["step", self.analysis["x"]]):
            for tag in tags:
                add(self.curves[x], tag, x, self.analysis["show_runs"] and x == self.analysis["x"])
        if self.analysis["x"] == "seconds" and any(len(run.points) and run.clock is None for run in drawn):
            self.warnings.append(f"{agent} on {env}: runs whose logs have no times are left out of curves by seconds.")
        for tag in [tag for tag in logged if matches(tag, _DIAGNOSTICS)][:_MOST_FALLBACK_TAGS]:
            add(self.diagnostics, tag, "step")
        if self.plan["envs"].get(env, {}).get("score_range"):
            found = (run.curve("eval/mean_reward", "step", smooth) for run in drawn)
            self.returns.setdefault(env, {})[agent] = [curve for curve in found if curve is not None]
        return tags

    def _note_provenance(self, run: RunData) -> None:
        def note(values: list[str], value: str) -> None:
            values += [value] * (value not in values)

        for part in ("versions", "hardware", "git"):
            for name, value in (run.record.get(part) or {}).items():
                note(self.provenance[part].setdefault(f"git {name}" if part == "git" else name, []), str(value))
        if run.record.get("spec", {}).get("engine") == "fast":
            note(self.provenance["fast"], run.planned["agent"])
        if final := run.planned["requests"].get("final"):
            kind = "deterministic" if final["deterministic"] else "stochastic"
            note(self.provenance["final_evaluations"], f"{final['episodes']} {kind} episodes")

    def score_table(self) -> pd.DataFrame:
        envs, agents = ({name: at for at, name in enumerate(self.plan[key])} for key in ("envs", "agents"))
        rows = sorted(self.scores, key=lambda row: (envs[row["env"]], agents[row["agent"]]))
        numbers = dict.fromkeys(["score", "seconds", "seconds_to_threshold", "budget"], float)
        types = numbers | {"steps": "Int64", "steps_to_threshold": "Int64", "reached": "boolean"}
        return pd.DataFrame(rows, columns=[*SCORE_COLUMNS, "budget"]).astype(types)

    def findings(self) -> Findings:
        plan, interval, baseline = self.plan, self.analysis["interval"], self.analysis["baseline"]
        games, roles, unfinished_games = load_games(self.layout, plan["games"], self.warnings)
        for (game, role), runs in roles.items():
            self.add_curves(game, role, runs)
            self._note_provenance(runs[0])
        scores = self.score_table()
        ranges = {env: about["score_range"] for env, about in plan["envs"].items() if about.get("score_range")}
        sets = ScoreSets.of(scores, ranges, plan["agents"])
        self.warnings += cautions.about_scores(scores, sets)
        if self.analysis["tags"] != _DEFAULT_TAGS and (
            idle := [g for g in self.analysis["tags"] if g not in self.matched_globs]
        ):
            self.warnings.append(f"analysis.tags: no run logged {some(idle)}. A run's scalars.csv lists its tags.")
        for env, about in plan["envs"].items():
            if about.get("threshold") and scores[scores["env"] == env]["reached"].isna().all():
                self.warnings.append(
                    f"{env}: no run that has ended logged {about['threshold']['tag']}, its threshold's tag."
                )
        if baseline is None and len(plan["agents"]) > _MOST_AGENTS_IN_PAIRS:
            baseline = plan["agents"][0]
            self.warnings.append(
                f"There are too many pairs of agents, so each is compared with {baseline}. Set analysis.baseline."
            )
        swept = [{"agent": agent} | plan["swept"].get(agent, {}).get("values", {}) for agent in plan["agents"]]
        test_columns = [
            "env",
            "agent",
            "seed",
            "test",
            "score",
            *sorted({k for row in self.tests for k in row if "/" in k}),
        ]
        tables = {
            "scores": scores,
            "summary": summary_table(sets, interval),
            "comparisons": comparison_table(sets, interval, baseline),
            "thresholds": threshold_table(scores),
            "tests": pd.DataFrame(self.tests, columns=test_columns),
            "agents": pd.DataFrame(swept, columns=None if swept else ["agent"]),
        }
        waiting = int((~scores["status"].isin(ENDED)).sum()) + unfinished_games
        total = len(scores) + len(plan["games"])
        iqm_curves, iqm_by_share = iqm_over_training(self.returns, sets, interval)
        return Findings(
            name=plan["name"],
            analysis=self.analysis,
            envs=plan["envs"] | {name: {} for name in games},
            agents=list(dict.fromkeys([*plan["agents"], *(role for _, role in roles)])),
            tables=tables,
            sets=sets,
            curves=self.curves[self.analysis["x"]],
            diagnostics=self.diagnostics,
            iqm_curves=iqm_curves,
            iqm_by_share=iqm_by_share,
            games=games,
            swept=plan["swept"],
            warnings=list(dict.fromkeys([*plan["warnings"], *self.warnings])),
            provenance=self.provenance,
            partial=f"Partial results: {waiting} of {total} runs have not finished." if waiting else "",
        )


def aggregate_step(plan_file: Path) -> Findings:
    plan = read_json(plan_file)
    aggregation = _Aggregation(plan)
    layout = aggregation.layout
    groups: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for planned in plan["runs"]:
        groups.setdefault((planned["env"], planned["agent"]), []).append(planned)
    envs, agents = ({name: at for at, name in enumerate(plan[key])} for key in ("envs", "agents"))
    for env, agent in sorted(groups, key=lambda pair: (envs[pair[0]], agents[pair[1]])):
        aggregation.add_runs(env, agent, [load_run(layout, planned) for planned in groups[env, agent]])
    findings = aggregation.findings()
    _write_tables(layout.folder / "tables", findings, aggregation.curves)
    _write_bands(layout.folder / "tensorboard", aggregation.curves["step"])
    _remove_other_runs(layout, plan)
    write_json(
        layout.folder / "experiment.json",
        {"format": RESULTS_FORMAT, "name": plan["name"], "partial": bool(findings.partial)},
    )
    (layout.folder / "report.html").unlink(missing_ok=True)
    with replacing(layout.findings) as file:
        pickle.dump(findings, file)
    for warning in dict.fromkeys(aggregation.warnings[:20]):
        print(f"Warning: {warning}", file=sys.stderr)
    if len(aggregation.warnings) > 20:
        print(f"The report lists {len(aggregation.warnings) - 20} more warnings.", file=sys.stderr)
    return findings


def _each_band(bands: Bands) -> Iterator[tuple[str, str, str, Band]]:
    for env, by_tag in bands.items():
        for tag, by_agent in by_tag.items():
            yield from ((env, agent, tag, band) for agent, band in by_agent.items())


def _curve_lines(bands: Bands) -> Iterator[str]:
    for env, agent, tag, band in _each_band(bands):
        start = f"{cell(env)},{cell(agent)},{cell(tag)},"
        columns = [map(repr, column.tolist()) for column in (band.x, *(band.statistics[s] for s in _CURVE_STATISTICS))]
        numbers = "\n".join(map(",".join, zip(*columns, strict=True))).replace("nan", "")
        yield start + numbers.replace("\n", f"\n{start}") + "\n"


def _write_tables(folder: Path, findings: Findings, curves: dict[str, Bands]) -> None:
    for name in findings.tables:
        frame = findings.published(name)
        if findings.partial and "note" in frame:
            frame = frame.assign(note=("partial; " + frame["note"].astype(str)).str.removesuffix("; "))
        rows = frame.astype(object).where(frame.notna(), None).itertuples(index=False)
        write_lines(folder / f"{name}.csv", list(frame.columns), map(line, rows))
    write_lines(
        folder / "curves.csv", ["env", "agent", "tag", "step", *_CURVE_STATISTICS], _curve_lines(curves["step"])
    )
    by_seconds = folder / "curves_by_seconds.csv"
    by_seconds.unlink(missing_ok=True)
    if curves["seconds"]:
        write_lines(by_seconds, ["env", "agent", "tag", "seconds", *_CURVE_STATISTICS], _curve_lines(curves["seconds"]))
    headline = typeset.headline(findings)
    write_file(folder / "headline.md", typeset.markdown(headline))
    write_file(folder / "headline.tex", typeset.latex(headline))


def _write_bands(folder: Path, bands: Bands) -> None:
    """Each agent's mean and bounds as three runs with the same tags, so that TensorBoard draws them together."""
    shutil.rmtree(folder, ignore_errors=True)
    parts: dict[Path, list[Points]] = {}
    for env, agent, tag, band in _each_band(bands):
        for name in ("mean", "low", "high"):
            steps, values = band.shown(name)
            points = Points.of([tag], np.zeros(len(steps)), steps, np.zeros(len(steps)), values)
            parts.setdefault(folder / folder_name(env) / folder_name(agent) / name, []).append(
                points.take(np.isfinite(values))
            )
    for path, each in parts.items():
        write_events(path / MERGED_NAME, Points.join(each))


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
