"""Chooses the tags that get curves, and joins each agent's runs into bands."""

import numpy as np

from seedbed.errors import UserError, truncated_list
from seedbed.logs.points import matches
from seedbed.metrics import RETURN_TAG, Metric, Scale
from seedbed.stats.curves.bands import Band, Bands
from seedbed.stats.curves.diverged import floored_curves
from seedbed.stats.curves.iqm import Returns
from seedbed.stats.curves.joining import Curve, align, averaged
from seedbed.stats.curves.step_axes import separate_axes
from seedbed.stats.inference.bounds import ObservedRange, drop_violated_bounds
from seedbed.stats.inference.score_sets import RunCount
from seedbed.stats.runs.measuring import return_tag
from seedbed.stats.runs.run_data import RunData
from seedbed.stats.study import AnalysisSettings, EnvSettings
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
# Figures average a tag that is logged for each episode in so many windows of the shortest run.
WINDOWS = 50


class CurveCollector:
    """Takes one agent's runs on one env at a time, and keeps only their bands. It adds to the given `warnings`."""

    def __init__(self, settings: AnalysisSettings, envs: dict[str, EnvSettings], warnings: list[str]) -> None:
        self.by_step: Bands = {}
        self.by_seconds: Bands = {}
        # What figures show of those.
        self.shown: Bands = {}
        self.diagnostics: Bands = {}
        # By env and tag.
        self.reductions: dict[str, dict[str, str]] = {}
        # Of the score's tag on the envs that have a range for it, for the IQM across envs.
        self.returns: Returns = {}
        self._settings = settings
        self._envs = envs
        self._warnings = warnings
        self._matched_globs: set[str] = set()

    def add(self, runs: list[RunData]) -> list[str]:
        """Joins the runs, and returns the tags that got curves."""
        env = runs[0].env
        agent = runs[0].agent
        drawn, logged = _drawn(runs)
        tags = self._chosen_tags(env, logged, drawn)
        for tag in tags:
            self._add_curves(runs, tag, "step", self.by_step)
        if self._settings.x == "seconds":
            for tag in tags:
                self._add_curves(runs, tag, "seconds", self.by_seconds)
            if any(run.tags and run.clock is None for run in drawn):
                self._warnings.append(
                    f"{agent} on {env}: runs whose logs have no times are left out of curves by seconds."
                )
        diagnostic_tags = [tag for tag in logged if matches(tag, _DIAGNOSTIC_GLOBS)]
        for tag in diagnostic_tags[:_MOST_UNASKED_TAGS]:
            _put(self.diagnostics, runs, tag, self._band(runs, self._curves(runs, tag, "step"), tag, "step"))
        if env in self._envs and self._envs[env].score.scale.range:
            self.returns.setdefault(env, {})[agent] = self._curves_of_the_score(runs)
        return tags

    def add_live(self, runs: list[RunData]) -> None:
        """Like `add`, but fills only `shown`, and a run that still trains does not cut its agent's band short."""
        drawn, logged = _drawn(runs)
        env, x = runs[0].env, self._settings.x
        for tag in self._chosen_tags(env, logged, drawn):
            curves = self._curves(runs, tag, x)
            if any(curves) and not self._lacks_an_agent(env, tag):
                window = _window(runs, curves, tag, x, _live_end(runs, curves))
                _put(self.shown, runs, tag, self._band(runs, curves, tag, x, window=window, is_live=True))

    def _curves_of_the_score(self, runs: list[RunData]) -> list[Curve]:
        tag = self._envs[runs[0].env].score_tag
        by_steps = [run for run in runs if not run.counter_of(tag)]
        curves = [curve for curve in self._curves(by_steps, tag, "step") if curve is not None]
        end = min((float(curve.x[-1]) for curve in curves), default=0.0)
        if tag.startswith("episode/") and end > 0 and any(len(curve.x) > WINDOWS for curve in curves):
            return [averaged(curve, end / WINDOWS) for curve in curves]
        return curves

    def separate_axes(self) -> None:
        """To be called when all runs are added."""
        moved = [each for bands in (self.by_step, self.shown, self.diagnostics) for each in separate_axes(bands)]
        for env, agent, counter in dict.fromkeys(moved):
            self._warnings.append(
                f"{agent} on {env} counts {counter.lower()}s, so its curves are drawn apart from the others. "
                f"To join them, give its import or logs `steps_per`: the env steps in one {counter.lower()}."
            )

    def warn_of_unmatched_tags(self) -> None:
        """Warns of the entries of `analysis.tags` that matched nothing in the runs added so far."""
        globs = self._settings.tags
        unmatched = [glob for glob in globs if glob not in self._matched_globs]
        if unmatched and globs != _DEFAULT_GLOBS:
            self._warnings.append(
                f"analysis.tags: no run logged {truncated_list(unmatched)}. A run's scalars.csv lists its tags."
            )

    def _chosen_tags(self, env: str, logged: list[str], runs: list[RunData]) -> list[str]:
        for run in runs:
            self.reductions.setdefault(env, {}).update(run.info_tags.reductions)
        chosen = []
        for glob in self._settings.tags:
            matching = [tag for tag in logged if matches(tag, [glob])]
            if matching:
                self._matched_globs.add(glob)
            chosen += matching
        if self._settings.tags == _DEFAULT_GLOBS and chosen and env in self._envs:
            first = self._envs[env].score_tag
            others = [metric.measure.tag for metric in self._envs[env].metrics.values()]
            chosen = [tag for tag in (first, *chosen, *others) if tag and tag in logged]
        if self._settings.tags != _DEFAULT_GLOBS or (chosen and not _have_names_of_their_own(runs)):
            return list(dict.fromkeys(chosen))
        # Another tool's logs may have none of the default tags, and should still get curves.
        chosen += filter(None, (return_tag(run, as_curve=True) for run in runs))
        own = [tag for tag in logged if not any(tag in run.tag_aliases for run in runs)]
        if len(own) > _MOST_UNASKED_TAGS:
            self._warnings.append(
                f"{env}: only {_MOST_UNASKED_TAGS} of {len(own)} tags get curves. Choose with analysis.tags."
            )
        return list(dict.fromkeys(chosen + own[:_MOST_UNASKED_TAGS]))

    def _lacks_an_agent(self, env: str, tag: str) -> bool:
        """Whether the default figure of evaluations gives way to one of training episodes, which all agents have."""
        if tag != RETURN_TAG or self._settings.tags != _DEFAULT_GLOBS or env not in self._envs:
            return False
        return self._envs[env].return_tag not in (RETURN_TAG, None)

    def _add_curves(self, runs: list[RunData], tag: str, x: str, published: Bands) -> None:
        is_shown = x == self._settings.x and not self._lacks_an_agent(runs[0].env, tag)
        keep_runs = is_shown and self._settings.show_runs
        curves = self._curves(runs, tag, x)
        band = self._band(runs, curves, tag, x, keep_runs)
        _put(published, runs, tag, band)
        if band is None or not is_shown:
            return
        if window := _window(runs, curves, tag, x, band.end):
            band = self._band(runs, curves, tag, x, keep_runs, window)
        _put(self.shown, runs, tag, band)

    def _band(
        self,
        runs: list[RunData],
        own_curves: list[Curve | None],
        tag: str,
        x: str,
        keep_runs: bool = False,
        window: float | None = None,
        is_live: bool = False,
    ) -> Band | None:
        curves = []
        left_out = []
        diverged = 0
        for run, curve in zip(runs, own_curves, strict=True):
            if curve is None:
                left_out.append(run.status)
            else:
                curves.append(averaged(curve, window))
                diverged += run.status == Status.DIVERGED
        if not curves:
            return None
        note = RunCount.of(len(curves), diverged, left_out, "this tag", is_live).note
        metric = self._metric_of(runs[0].env, tag)
        scale = self._bounds(runs[0], tag, metric, curves)
        seen = ObservedRange(*metric.seen) if metric.seen else None
        is_level = not any(run.trains for run in runs if run.tags)
        fixed_episodes = runs[0].final_episodes if is_level else None
        end = _live_end(runs, own_curves, window) if is_live else None
        band = Band.of(curves, self._settings.interval, note, keep_runs, scale, seen, fixed_episodes, end)
        band.is_level = is_level
        band.window = window
        if x == "step":
            band.counter = next(filter(None, (run.counter_of(tag) for run in runs)), None)
        return band

    def _curves(self, runs: list[RunData], tag: str, x: str) -> list[Curve | None]:
        seen = self._metric_of(runs[0].env, tag).seen if runs else None
        return floored_curves(runs, tag, x, self._settings.smooth, seen[0] if seen else None)

    def _metric_of(self, env: str, tag: str) -> Metric:
        return self._envs[env].metric_of(tag) if env in self._envs else Metric()

    def _bounds(self, run: RunData, tag: str, metric: Metric, curves: list[Curve]) -> Scale:
        """The metric's scale, without its bounds if the curves pass them."""
        if metric.scale == metric.scale.without_bounds():
            return metric.scale
        scale = drop_violated_bounds(metric.scale, np.concatenate([curve.values for curve in curves]))
        if scale != metric.scale and metric.has_given_bounds:
            self._warnings.append(f"{run.agent} on {run.env}: {tag} passes the bounds, so its band ignores them.")
        return scale


def _drawn(runs: list[RunData]) -> tuple[list[RunData], list[str]]:
    """The runs that decide which tags get curves, and the tags that they have logged."""
    drawn = [run for run in runs if run.status != Status.DIVERGED] or runs
    if len({run.counter for run in drawn if run.tags}) > 1:
        listed = truncated_list(f"seed {run.seed}: {run.steps_from or 'env steps'}" for run in drawn)
        raise UserError(
            f"The runs of {runs[0].agent} on {runs[0].env} count unlike things ({listed}). "
            "Give its import or its `logs` a `step_column` or `steps_per`."
        )
    return drawn, sorted({tag for run in drawn for tag in run.tags if run.has_curve(tag)})


def _window(runs: list[RunData], curves: list[Curve | None], tag: str, x: str, end: float) -> float | None:
    """The width in x over which figures average a tag, if it is logged for each episode."""
    if end <= 0 or not any(run.series(tag).count > WINDOWS for run in runs if run.has_logged(tag)):
        return None
    # Runs that log at steps of their own log each episode, unless those are Seedbed's evaluations.
    is_evaluation = tag.startswith("eval/") and not any(run.has_foreign_logs for run in runs)
    may_be_per_episode = x == "step" and not is_evaluation
    if tag.startswith("episode/") or (may_be_per_episode and align(list(filter(None, curves))).interpolated):
        return float(end) / WINDOWS
    return None


def _live_end(runs: list[RunData], curves: list[Curve | None], window: float | None = None) -> float:
    """Where the shortest finished run ends, as in the report. Until one has finished, where the longest run is."""
    finished = [curve for run, curve in zip(runs, curves, strict=True) if curve and run.has_ended_well]
    if finished:
        return min(averaged(curve, window).x[-1] for curve in finished)
    return averaged(max(filter(None, curves), key=lambda curve: curve.x[-1]), window).x[-1]


def _have_names_of_their_own(runs: list[RunData]) -> bool:
    """Whether any default tags among them came from a stand-in or a monitor file, and not from their library's log."""
    is_logged = any(run.has_logged(RETURN_TAG) and RETURN_TAG not in run.tag_aliases for run in runs)
    return not is_logged and any(
        run.steps_from or set(run.tag_aliases) & {RETURN_TAG, "episode/return"} for run in runs
    )


def _put(bands: Bands, runs: list[RunData], tag: str, band: Band | None) -> None:
    if band is not None:
        bands.setdefault(runs[0].env, {}).setdefault(tag, {})[runs[0].agent] = band
