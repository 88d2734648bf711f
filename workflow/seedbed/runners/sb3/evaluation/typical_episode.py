"""Films a typical episode of a trained policy."""

from dataclasses import dataclass, field, replace
from typing import Any

from stable_baselines3.common.vec_env import VecEnv

from seedbed.info_keys import IS_SUCCESS
from seedbed.runners.sb3.envs.teams.vec_env import whole_envs
from seedbed.runners.sb3.evaluation.evaluate import evaluate_policy
from seedbed.runners.sb3.model.agents import TrainedModel
from seedbed.runners.sb3.recording.episodes import Episode
from seedbed.runners.sb3.spec import Sb3Spec
from seedbed.runners.video import EpisodeVideo, VideoRecorder

_SAMPLE_EPISODES = 11


def record_typical_episode(spec: Sb3Spec, trained: TrainedModel) -> EpisodeVideo:
    """Plays a sample of episodes, and then plays them again to film the median one, since rendering is slow.

    An env that does not repeat itself is filmed until an episode lies in the middle half of the sample.
    """
    spec = replace(spec, eval_n_envs=1)
    evaluate_policy(spec, trained, 1, "video", _require_a_picture)
    sample = evaluate_policy(spec, trained, _SAMPLE_EPISODES, "video", lambda env, ended: True).episodes
    ranked = sorted(sample, key=_rank)
    quarter = _SAMPLE_EPISODES // 4
    filmer = _EpisodeRecorder(sample.index(ranked[_SAMPLE_EPISODES // 2]), ranked[quarter], ranked[-1 - quarter])
    filmed = evaluate_policy(spec, trained, filmer.number + _SAMPLE_EPISODES, "video", filmer.on_frame).episodes[-1]
    return EpisodeVideo(filmer.film, filmed["return"], filmer.is_typical(filmed))


def _require_a_picture(env: VecEnv, ended: list[Episode]) -> bool:
    """An env that cannot render fails here, before any episode is played."""
    VideoRecorder().add(_filmed(env))
    return False


def _filmed(env: VecEnv) -> Any:
    return vars(whole_envs(env))["envs"][0]


def _rank(episode: Episode) -> tuple[float, float]:
    """A failed episode can have a middling return, so success comes first."""
    return episode.get(f"info/{IS_SUCCESS}", 0), episode["return"]


@dataclass
class _EpisodeRecorder:
    # Of the episode to film.
    number: int
    lower_quartile: Episode
    upper_quartile: Episode
    film: VideoRecorder = field(default_factory=VideoRecorder)

    def is_typical(self, episode: Episode) -> bool:
        return _rank(self.lower_quartile) <= _rank(episode) <= _rank(self.upper_quartile)

    def on_frame(self, env: VecEnv, ended: list[Episode]) -> bool:
        if len(ended) > self.number:
            if self.is_typical(ended[-1]):
                return False
            self.number, self.film = len(ended), VideoRecorder()
        if len(ended) == self.number:
            self.film.add(_filmed(env))
        return True
