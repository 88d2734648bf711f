"""What the config says to the analysis of each env and agent."""

from typing import Any

from seedbed.config.atari.protocol import atari_protocol
from seedbed.config.experiment import Experiment
from seedbed.config.schema.analysis import Analysis
from seedbed.config.schema.envs import Env
from seedbed.config.stock_envs import stock_env
from seedbed.config.sweeps import swept_text
from seedbed.importers.plan.imports import Imports
from seedbed.plan.metrics import headline_metric, other_metrics, return_metric, with_stock_bounds
from seedbed.stats.study import AnalysisSettings, EnvSettings, SweepPoint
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
    score = headline_metric(config, name, imports.score_keys.get(name, {}), is_trained=bool(specs))
    metrics = other_metrics(config, name, score)
    stock = stock_env(name, env, specs)
    threshold = Threshold(**env.threshold.model_dump()) if env.threshold else None
    atari = {}
    for pairing in experiment.pairings:
        if pairing.env_name == name and (protocol := atari_protocol(pairing.spec)):
            atari[pairing.agent_name] = protocol
    swept = experiment.swept_envs.get(name)
    return EnvSettings(
        threshold=threshold,
        score=with_stock_bounds(score, env, stock),
        metrics={key: with_stock_bounds(metric, env, stock) for key, metric in metrics.items()},
        returns=with_stock_bounds(return_metric(env), env, stock),
        atari=atari,
        sweep=_point(swept.entry, swept.shown) if swept else None,
        tests_elsewhere=[key for key, test in env.tests.items() if test.is_on_another_env],
    )


def sweep_points(experiment: Experiment) -> dict[str, SweepPoint]:
    return {
        pairing.agent_name: _point(pairing.entry, pairing.swept) for pairing in experiment.pairings if pairing.swept
    }


def _point(entry: str, swept: dict[str, Any]) -> SweepPoint:
    return SweepPoint(entry, {key: swept_text(value) for key, value in swept.items()})
