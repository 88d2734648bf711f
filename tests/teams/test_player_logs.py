import gymnasium as gym

from seedbed.info_keys import PLAYER_STEPS
from seedbed.runners.sb3.envs.monitor import EpisodeMonitor


class Replay(gym.Env):
    """Gives these infos, and then ends."""

    observation_space = action_space = gym.spaces.Discrete(1)

    def __init__(self, infos):
        self.infos = list(infos)

    def step(self, action):
        info = self.infos.pop(0)
        return 0, 0.0, not self.infos, False, info


def measured(steps, rules=None, **own):
    monitor = EpisodeMonitor(Replay({PLAYER_STEPS: step} | own for step in steps), rules)
    monitor.ended = []
    for _ in steps:
        monitor.step(0)
    return monitor.ended[0]


def test_each_player_has_its_return_and_its_keys_and_the_team_has_their_mean():
    episode = measured(
        [
            {"a": (1.0, {"hits": 2, "speed": 5.0, "is_success": True}), "total": (0.5, {"hits": 1, "caught": True})},
            {"a": (2.0, {"hits": 2, "speed": 3.0, "is_success": False, "return": 9}), "total": (0.5, {"hits": 1})},
        ],
        rules={"speed": "min", "re*": "last"},
    )
    assert {column.removeprefix("info/"): value for column, value in episode.row.items() if "/" in column} == {
        **{"a/return": 3, "a/hits": 4, "a/speed": 3, "a/is_success": 0, "a/info_return": 9},
        **{"total/return": 1, "total/hits": 2, "total/caught": 1},
        **{"hits": 3, "speed": 3, "is_success": 0, "caught": 0.5, "return": 9},
    }
    assert episode.reductions["speed"].rule == "min" and episode.reductions["caught"].is_flag


def test_a_key_that_the_team_has_itself_is_no_mean_of_its_players():
    assert measured([{0: (1.0, {"win": 0.0})}], win=1.0).row["info/win"] == 1
