"""What the config says to the analysis of each env and agent."""

from typing import Any

from seedbed.config.algorithms.ancestry import source_as_of
from seedbed.config.atari.protocol import atari_protocol
from seedbed.config.experiment import Experiment
from seedbed.config.schema.analysis import Analysis
from seedbed.config.schema.envs import Env
from seedbed.config.spec import called_paths
from seedbed.config.stock_envs import stock_env
from seedbed.config.sweeps import swept_text
from seedbed.config.validation import ConfigError
from seedbed.importers.plan.imports import Imports
from seedbed.plan.metrics import headline_metric, other_metrics, return_metric, with_stock_bounds
from seedbed.stats.study import AnalysisSettings, EnvSettings, NamedCommit, SweepPoint
from seedbed.threshold import Threshold


def analysis_settings(analysis: Analysis) -> AnalysisSettings:
    return AnalysisSettings(
        **analysis.model_dump(exclude={"labels"}),
        labels={name: label.text for name, label in analysis.labels.items() if label.text},
        tex_labels={name: label.tex for name, label in analysis.labels.items() if label.tex},
    )


def env_settings(experiment: Experiment, name: str, imports: Imports) -> EnvSettings:
    config = experiment.config
    env = config.envs.get(name) or Env()
    specs = [pairing.spec for pairing in experiment.pairings if pairing.env_name == name]
    _check_team_return(experiment, name, env, imports)
    score = headline_metric(config, name, imports.score_keys.get(name, {}), is_trained=bool(specs))
    metrics = other_metrics(config, name, score)
    stock = stock_env(name, env, specs)
    threshold = Threshold(**env.threshold.model_dump()) if env.threshold else None
    atari, commits = {}, {}
    for pairing in (each for each in experiment.pairings if each.env_name == name):
        if commit := pairing.commit:
            commits[pairing.agent_name] = NamedCommit(commit.name, commit.id)
        with source_as_of(commit.id if commit else None, but=called_paths(env.wrappers)):
            if protocol := atari_protocol(pairing.spec):
                atari[pairing.agent_name] = protocol
    swept = experiment.swept_envs.get(name)
    return EnvSettings(
        threshold=threshold,
        score=with_stock_bounds(score, env, stock),
        metrics={key: with_stock_bounds(metric, env, stock) for key, metric in metrics.items()},
        returns=with_stock_bounds(return_metric(env), env, stock),
        atari=atari,
        commits=commits,
        sweep=_point(swept.entry, swept.shown) if swept else None,
        tests_elsewhere=[key for key, test in env.tests.items() if test.is_on_another_env],
    )


def _check_team_return(experiment: Experiment, name: str, env: Env, imports: Imports) -> None:
    """No log says whether its return is the players' sum or their mean, so beside one the config must say it."""
    if not env.team or "team_return" in env.model_fields_set:
        return
    others = [each.agent_name for each in experiment.pairings if each.env_name == name and each.spec.program_words()]
    others += [run.name.agent for run in imports.runs if run.name.env == name]
    others += [score.agent for score in imports.scores if score.env == name]
    if others:
        swept = experiment.swept_envs.get(name)
        raise ConfigError(
            f"envs.{swept.entry if swept else name}: {others[0]} brings its own returns, which may be the sum or the "
            "mean of the players'. Say which, so that all agents count alike: add `team_return: sum`, which is "
            "EPyMARL's default, or `team_return: mean`."
        )


def sweep_points(experiment: Experiment) -> dict[str, SweepPoint]:
    return {
        pairing.agent_name: _point(pairing.family, pairing.swept) for pairing in experiment.pairings if pairing.swept
    }


def _point(entry: str, swept: dict[str, Any]) -> SweepPoint:
    return SweepPoint(entry, {key: swept_text(value) for key, value in swept.items()})
