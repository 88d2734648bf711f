from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

import pytest
import yaml

from helpers import TINY, report_on
from seedbed.config.atari.games import atari_game
from seedbed.config.atari.protocol import atari_protocol
from seedbed.config.atari.wrappers import ATARI_WRAPPER
from seedbed.config.experiment import expand
from seedbed.errors import UserError
from seedbed.plan.plan import plan_experiment
from seedbed.reporting.text.methods import methods
from seedbed.runners.sb3.envs.building import make_env
from texts import numbers_in

pytestmark = pytest.mark.skipif(
    not all(map(find_spec, ["ale_py", "cv2", "rl_zoo3"])), reason="needs the atari and zoo extras"
)
SB3 = "stable_baselines3.common.atari_wrappers"
OWN = "gymnasium.wrappers.RecordEpisodeStatistics"


def plan(agent, env_id="ALE/Breakout-v5", **env):
    config = {"name": "a", "seeds": 1, "steps": 10, "envs": {env_id: env}, "agents": {"agent": {"algo": "ppo"} | agent}}
    return plan_experiment(expand(config))


def preset_spec(agent, env_id="ALE/Breakout-v5", **env):
    return plan(agent, env_id, **env).runs[0].spec


def frames_in_an_action(spec):
    with make_env(spec, 0) as env:
        env.reset(seed=0)
        numbers = [env.step(0)[4]["episode_frame_number"] for _ in range(4)]
    return {after - before for before, after in pairwise(numbers)}


@pytest.mark.parametrize(
    ("env_id", "agent", "env"),
    [
        ("ALE/Breakout-v5", {"zoo": True}, {}),
        ("Breakout-v4", {}, {}),
        ("Breakout-v4", {"wrappers": [ATARI_WRAPPER]}, {}),
        ("BreakoutNoFrameskip-v4", {"wrappers": []}, {}),
        ("ALE/Breakout-v5", {"zoo": True}, {"kwargs": {"frameskip": 4}}),
    ],
)
def test_an_action_lasts_four_frames(env_id, agent, env):
    made = plan(agent, env_id, **env)
    assert frames_in_an_action(made.runs[0].spec) == {4}
    assert atari_protocol(made.runs[0].spec).frames == "4"
    assert made.study.warnings == []


def test_frames_are_skipped_twice_only_if_the_config_says_so():
    assert frames_in_an_action(preset_spec({"zoo": True}, preset="none")) == {16}
    with pytest.raises(UserError, match="would last 16 frames, because the emulator and AtariWrapper"):
        plan({"wrappers": [ATARI_WRAPPER]}, kwargs={"frameskip": 4})
    with pytest.raises(UserError, match="would last 16 frames, because AtariWrapper and MaxAndSkipEnv"):
        plan({"wrappers": [f"{SB3}.MaxAndSkipEnv"]}, preset="atari")


OWN_WRAPPERS = f"""
import gymnasium as gym
from {SB3} import AtariWrapper
class Mine(AtariWrapper): pass
class Crop(gym.ObservationWrapper): pass
class Bonus(gym.Wrapper): pass
class Objects(gym.Wrapper):
    def __init__(self, env): self.observation_space = None
def wrap(env): return env
"""


@pytest.mark.parametrize(
    ("agent", "env", "takes_it"),
    [
        ({}, {}, True),
        ({"policy": "CnnPolicy", "wrappers": ["own.Bonus"]}, {"wrappers": [OWN]}, True),
        ({}, {"preset": "none"}, False),
        ({}, {"kwargs": {"obs_type": "ram"}}, False),
        ({}, {"wrappers": ["gymnasium.wrappers.GrayscaleObservation"]}, False),
        ({"wrappers": [ATARI_WRAPPER]}, {}, False),
        ({"wrappers": ["own.Crop"]}, {}, False),
        ({"wrappers": ["own.Objects"]}, {}, False),
        ({"policy": "MlpPolicy", "wrappers": ["own.wrap"]}, {}, False),
    ],
)
def test_the_preset_is_the_default_unless_the_config_preprocesses(agent, env, takes_it):
    Path("own.py").write_text(OWN_WRAPPERS)
    chosen = "atari" if takes_it else "none"
    spec = preset_spec(agent, "PongNoFrameskip-v4", **env)
    assert spec == preset_spec(agent, "PongNoFrameskip-v4", **env | {"preset": chosen})
    assert (spec.frame_stack, spec.eval_deterministic) == ((4, False) if takes_it else (1, True))


@pytest.mark.parametrize(("wrapper", "message"), [("own.wrap", "preprocesses"), ("own.Mine", "may skip them again")])
def test_a_wrapper_with_two_readings_is_refused(wrapper, message):
    Path("own.py").write_text(OWN_WRAPPERS)
    with pytest.raises(UserError, match=f"{message}.*`preset: none`"):
        plan({"wrappers": [wrapper]})


def test_ids_are_read_as_ale_registers_them():
    import ale_py
    import gymnasium as gym

    gym.register_envs(ale_py)
    scored = set()
    for env_id, registered in gym.registry.items():
        game = atari_game(env_id)
        assert (game is not None) == (registered.entry_point == "ale_py.env:AtariEnv"), env_id
        if game:
            assert game.frameskip == registered.kwargs["frameskip"]
            assert game.sticky_probability == registered.kwargs["repeat_action_probability"]
            if game.score_range:
                scored.add(game.name)
    assert len(scored) == 57


def test_the_presets_defaults_give_way_to_the_configs_keys():
    spec = preset_spec({})
    assert (spec.policy, spec.frame_stack, spec.eval_deterministic) == ("CnnPolicy", 4, False)
    assert (spec.env_wrappers, spec.wrappers, spec.env_kwargs) == ([], [ATARI_WRAPPER], {"frameskip": 1})
    assert preset_spec({"algo": "recurrent_ppo"}).policy == "CnnLstmPolicy"
    assert preset_spec({"algo": "trpo", "zoo": True}).policy == "CnnPolicy"
    own = preset_spec({"policy": "MlpPolicy", "frame_stack": 1, "evaluation": {"deterministic": True}})
    assert (own.policy, own.frame_stack, own.eval_deterministic) == ("MlpPolicy", 1, True)
    ram = preset_spec({"env_kwargs": {"obs_type": "ram"}}, "Breakout-v4", preset="atari")
    assert (ram.policy, ram.wrappers, ram.env_kwargs["frameskip"]) == ("MlpPolicy", [], 4)
    stacked = {"vec_wrappers": [{"stable_baselines3.common.vec_env.VecFrameStack": {"n_stack": 2}}]}
    assert preset_spec(stacked).frame_stack == 1


def test_preprocessing_happens_once_whatever_wrappers_the_agent_has():
    assert preset_spec({"wrappers": [OWN]}).wrappers == [ATARI_WRAPPER, OWN]
    assert preset_spec({"wrappers": [OWN], "zoo": True}).wrappers == [ATARI_WRAPPER, OWN]
    whole_games = [{ATARI_WRAPPER: {"terminal_on_life_loss": False}}]
    assert preset_spec({"algo": "recurrent_ppo", "zoo": True}).wrappers == whole_games
    Path("own.py").write_text(OWN_WRAPPERS)
    subclass = preset_spec({"wrappers": ["own.Mine"]}, preset="atari")
    assert subclass.wrappers == ["own.Mine"] and not atari_protocol(subclass).is_certain


def test_the_preset_gives_a_score_range_where_the_config_has_none():
    assert plan({}, "Pong-v4").study.envs["Pong-v4"].score.scale.range == (-20.7, 14.6)
    assert plan({}, "Pong-v4", preset="atari", score_range=[0, 1]).study.envs["Pong-v4"].score.scale.range == (0, 1)
    assert plan({}, "ALE/Tetris-v5", preset="atari").study.envs["ALE/Tetris-v5"].score.scale.range is None
    assert plan({}, "Pong-v4", preset="none").study.envs["Pong-v4"].score.scale.range is None


def test_the_resolved_config_gives_the_same_runs():
    envs = {name: {} for name in ("ALE/Pong-v5", "Breakout-v4", "QbertNoFrameskip-v4")}
    envs["ALE/Boxing-v5"] = {"preset": "atari", "kwargs": {"frameskip": 3}}
    agents = {
        "ppo": {"wrappers": [OWN], "sweep": {"frame_stack": [1, 4]}},
        "dqn": {"zoo": True},
        "a2c": {"wrappers": []},
        "qrdqn": {"wrappers": ["gymnasium.wrappers.GrayscaleObservation"], "only": ["ALE/Pong-v5"]},
        "trpo": {"env_kwargs": {"obs_type": "ram"}},
    }
    first = plan_experiment(expand(TINY | {"envs": envs | {"CartPole-v1": {}}, "agents": agents}))
    again = plan_experiment(expand(yaml.safe_load(first.resolved_config)))
    assert [run.stored.fingerprint for run in again.runs] == [run.stored.fingerprint for run in first.runs]
    assert again.study.envs == first.study.envs


@pytest.mark.parametrize(
    ("wrapper", "fault"),
    [
        (ATARI_WRAPPER, "cover one life and sum clipped rewards"),
        (f"{SB3}.EpisodicLifeEnv", "cover one life."),
        ({"gymnasium.wrappers.ClipReward": {"min_reward": -1}}, "sum clipped rewards"),
    ],
)
def test_wrappers_that_change_an_envs_scores_are_refused(wrapper, fault):
    with pytest.raises(UserError, match=f"envs.BreakoutNoFrameskip-v4.wrappers: .*{fault}.* an agent's `wrappers`"):
        plan({}, "BreakoutNoFrameskip-v4", wrappers=[wrapper])
    assert preset_spec({}, "BreakoutNoFrameskip-v4", wrappers=[wrapper], preset="none").env_wrappers == [wrapper]


def test_wrappers_that_leave_scores_whole_are_taken():
    harmless = {ATARI_WRAPPER: {"terminal_on_life_loss": False, "clip_reward": False}}
    assert plan({}, "BreakoutNoFrameskip-v4", wrappers=[harmless]).study.warnings == []
    assert (
        plan({}, "Pendulum-v1", wrappers=[{"gymnasium.wrappers.ClipReward": {"min_reward": -1}}]).study.warnings == []
    )


def test_a_lost_life_ends_the_agents_episode_and_not_the_scored_one():
    ends = []
    with make_env(preset_spec({}), 0) as env:
        env.reset(seed=0)
        while not any(ends):
            _, _, terminated, _, info = env.step(1)
            if terminated:
                ends.append(info["lives"] == 0)
                assert ("episode" in info) == ends[-1]
                env.reset()
    assert len(ends) == 5


def test_an_unknown_atari_id_is_shown_the_known_forms():
    with pytest.raises(UserError, match=r"Did you mean: `Pong`\? Atari ids look like ALE/Pong-v5"):
        make_env(preset_spec({}, "ALE/Pongg-v5"), 0)


def test_the_preset_needs_an_atari_id():
    with pytest.raises(UserError, match=r"envs.CartPole-v1.preset: CartPole-v1 is no Atari id"):
        preset_spec({}, "CartPole-v1", preset="atari")


@pytest.mark.parametrize(("module", "package"), [("ale_py", "ale-py"), ("cv2", "OpenCV")])
def test_a_missing_package_names_the_extra(module, package, monkeypatch):
    for owner in ("base", "packages"):
        monkeypatch.setattr(f"seedbed.runners.sb3.envs.{owner}.is_installed", lambda name: name != module)
    monkeypatch.setattr("seedbed.runners.sb3.envs.packages._other_candidates", lambda env_id: [])
    with pytest.raises(UserError, match=f"needs {package}, which is not installed. Install Seedbed's `atari` extra"):
        make_env(preset_spec({}, "ALE/Unheard-v5"), 0)


def test_scores_are_raw_and_the_methods_say_how_the_game_was_played():
    small = {"features_extractor_kwargs": {"features_dim": 8}}
    _, findings = report_on(
        {
            "seeds": 1,
            "steps": 5,
            "evaluation": {"every": 0, "episodes": 1, "final_episodes": 1},
            "envs": ["ALE/Asterix-v5"],
            "agents": {"a2c": {"params": {"policy_kwargs": small}}},
        }
    )
    [run] = findings.scores.itertuples()
    # Asterix pays 50 points at a time, which the agent sees as 1.
    assert run.score >= 50 and run.score % 50 == 0
    assert [numbers_in(text) for text in methods(findings).split(". ") if "sticky" in text] == [[4, 0.25]]
    assert findings.provenance.versions.keys() >= {"ale-py"}
    assert any(name.startswith("opencv") for name in findings.provenance.versions)
