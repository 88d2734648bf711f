"""What the config says to the analysis of each env and agent."""

from seedbed.analysis.study import EnvSettings, SweepPoint
from seedbed.config.atari_protocol import atari_protocol
from seedbed.config.envs import Env
from seedbed.config.experiment import Experiment
from seedbed.config.sweeps import swept_text
from seedbed.metrics import Scale
from seedbed.plan.imports import Imports
from seedbed.plan.metrics import headline_metric, other_metrics
from seedbed.threshold import Threshold


def env_settings(experiment: Experiment, name: str, imports: Imports) -> EnvSettings:
    config = experiment.config
    env = config.envs.get(name) or Env()
    is_trained = any(pairing.env_name == name for pairing in experiment.pairings)
    score = headline_metric(config, name, imports.score_keys.get(name, {}), is_trained)
    threshold = Threshold(**env.threshold.model_dump()) if env.threshold else None
    low, high = env.bounds or (None, None)
    atari = {}
    for pairing in experiment.pairings:
        if pairing.env_name == name and (protocol := atari_protocol(pairing.spec)):
            atari[pairing.agent_name] = protocol
    return EnvSettings(threshold, score, other_metrics(config, name, score), Scale(low=low, high=high), atari)


def sweep_points(experiment: Experiment) -> dict[str, SweepPoint]:
    return {
        pairing.agent_name: SweepPoint(pairing.entry, {key: swept_text(value) for key, value in pairing.swept.items()})
        for pairing in experiment.pairings
        if pairing.swept
    }
