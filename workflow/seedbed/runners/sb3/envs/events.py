"""What envs tell Seedbed beside their steps. No wrapper, policy or callback sees it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from seedbed.info_keys import Reductions
from seedbed.runners.sb3.envs.faults import EnvFault
from seedbed.runners.sb3.recording.episodes import Episode
from seedbed.runners.stats import Entry

# The key of `info` under which events leave an env, since that is the only way out of an env's own process.
EVENTS_KEY = "seedbed/events"


class EndedEpisode(NamedTuple):
    env_index: int
    row: Episode
    # Whether `evaluation.max_episode_steps` ended it.
    was_cut: bool
    reductions: Reductions


@dataclass
class EnvEvents:
    episodes: list[EndedEpisode] = field(default_factory=list)
    # What `add_stat` gave in an env's own process.
    stats: list[Entry] = field(default_factory=list)
    fault: EnvFault | None = None
