"""Chooses the tags that get curves, and joins each agent's runs into bands."""

import numpy as np

from seedbed.analysis.bands import Band, Bands
from seedbed.analysis.bounds import unless_passed
from seedbed.analysis.curves import Curve
from seedbed.analysis.iqm_curves import Returns
from seedbed.analysis.run_data import RunData
from seedbed.analysis.score_sets import count_note
from seedbed.analysis.study import Study
from seedbed.errors import some
from seedbed.logs.points import matches
from seedbed.metrics import RETURN_TAG, Scale
from seedbed.status import Status

_DEFAULT_GLOBS = ["eval/mean_reward", "episode/*"]
_DIAGNOSTIC_GLOBS = [
    "*loss*",
    "*entropy*",
    "train/ent_coef",
    "train/approx_kl",
    "train/explained_variance",
    "time/fps",
    "*/SPS",
]
# Of the tags that the config does not ask for by name.
_MOST_UNASKED_TAGS = 20


class CurveCollector:
    """Takes one agent's runs on one env at a time, and keeps only their bands. It adds to the given `warnings`."""

    def __init__(self, study: Study, warnings: list[str]) -> None:
        self.by_step: Bands = {}
        self.by_seconds: Bands = {}
        self.diagnostics: Bands = {}
        # By env and tag.
        self.reductions: dict[str, dict[str, str]] = {}
        # Of the score's tag on the envs that have a range for it, for the IQM across envs.
        self.returns: Returns = {}
        self._settings = study.analysis
        self._envs = study.envs
        self._warnings = warnings
        self._matched_globs: set[str] = set()

    def add(self, runs: list[RunData]) -> list[str]:
        """Joins the runs that did not diverge, and gives the tags that got curves."""
        env = runs[0].env
        agent = runs[0].agent
        drawn = [run for run in runs if run.status != Status.DIVERGED]
        logged = sorted({tag for run in drawn for tag in run.tags})
        tags = self._chosen_tags(env, logged)
        for run in drawn:
            self.reductions.setdefault(env, {}).update(run.reductions)
        for tag in tags:
            self._add_band(self.by_step, runs, tag, "step", may_show_runs=True)
        if self._settings.x == "seconds":
            for tag in tags:
                self._add_band(self.by_seconds, runs, tag, "seconds", may_show_runs=True)
            if any(len(run.points) and run.clock is None for run in drawn):
                self._warnings.append(
                    f"{agent} on {env}: runs whose logs have no times are left out of curves by seconds."
                )
        diagnostic_tags = [tag for tag in logged if matches(tag, _DIAGNOSTIC_GLOBS)]
        for tag in diagnostic_tags[:_MOST_UNASKED_TAGS]:
            self._add_band(self.diagnostics, runs, tag, "step", may_show_runs=False)
        if env in self._envs and (score := self._envs[env].score).scale.range:
            curves = [run.curve(score.measure.tag or RETURN_TAG, "step", self._settings.smooth) for run in drawn]
            self.returns.setdefault(env, {})[agent] = [curve for curve in curves if curve is not None]
        return tags

    def warn_of_unmatched_tags(self) -> None:
        """Warns of the entries of `analysis.tags` that matched nothing in the runs added so far."""
        globs = self._settings.tags
        unmatched = [glob for glob in globs if glob not in self._matched_globs]
        if unmatched and globs != _DEFAULT_GLOBS:
            self._warnings.append(
                f"analysis.tags: no run logged {some(unmatched)}. A run's scalars.csv lists its tags."
            )

    def _chosen_tags(self, env: str, logged: list[str]) -> list[str]:
        chosen = []
        for glob in self._settings.tags:
            matching = [tag for tag in logged if matches(tag, [glob])]
            if matching:
                self._matched_globs.add(glob)
            chosen += matching
        if self._settings.tags == _DEFAULT_GLOBS and chosen and env in self._envs:
            metrics = [self._envs[env].score, *self._envs[env].metrics.values()]
            first, *others = [metric.measure.tag for metric in metrics]
            chosen = [tag for tag in (first, *chosen, *others) if tag and tag in logged]
        if chosen or self._settings.tags != _DEFAULT_GLOBS:
            return list(dict.fromkeys(chosen))
        # Another tool's logs may have none of the default tags, and should still get curves.
        if len(logged) > _MOST_UNASKED_TAGS:
            self._warnings.append(
                f"{env}: only {_MOST_UNASKED_TAGS} of {len(logged)} tags get curves. Choose with analysis.tags."
            )
        return logged[:_MOST_UNASKED_TAGS]

    def _add_band(self, bands: Bands, runs: list[RunData], tag: str, x: str, may_show_runs: bool) -> None:
        settings = self._settings
        curves = []
        left_out = []
        for run in runs:
            curve = None if run.status == Status.DIVERGED else run.curve(tag, x, settings.smooth)
            if curve is None:
                left_out.append(run.status)
            else:
                curves.append(curve)
        if not curves:
            return
        note = count_note(len(curves), left_out, lacking="this tag")
        keep_runs = may_show_runs and settings.show_runs and x == settings.x
        scale = self._bounds(runs[0].env, runs[0].agent, tag, curves)
        by_agent = bands.setdefault(runs[0].env, {}).setdefault(tag, {})
        band = Band.of(curves, settings.interval, note, keep_runs, scale)
        band.is_level = all(run.is_fixed for run in runs if len(run.points))
        by_agent[runs[0].agent] = band

    def _bounds(self, env: str, agent: str, tag: str, curves: list[Curve]) -> Scale:
        """The tag's bounds, unless the curves pass them."""
        given = self._envs[env].bounds_of(tag) if env in self._envs else Scale()
        if given == given.without_bounds():
            return given
        scale = unless_passed(given, np.concatenate([curve.values for curve in curves]))
        if scale != given:
            self._warnings.append(f"{agent} on {env}: {tag} passes the bounds, so its band ignores them.")
        return scale
