import subprocess
import sys
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import gymnasium as gym
import pytest

from helpers import ON_POLICY, planned, train
from seedbed.errors import UserError
from seedbed.runners.sb3.envs.base import base_env
from seedbed.runners.sb3.envs.building import training_envs
from seedbed.runners.sb3.training.machine import this_machine
from seedbed.store import provenance

PPO = {"algo": "ppo", "params": ON_POLICY}
REGISTERS = "import gymnasium\ngymnasium.register({}, 'gymnasium.envs.classic_control:CartPoleEnv')\n"


def needs(*modules):
    return pytest.mark.skipif(not all(map(find_spec, modules)), reason=f"needs {', '.join(modules)}")


@pytest.fixture
def own_registry():
    yield
    # Real packages register their ids only once, so theirs must stay.
    gym.registry.pop("Orchard/Pick-v0", None)


def install(name, source):
    """Lays a package out as pip does."""
    folder = Path("site-packages").absolute()
    info = folder / f"{name}-1.2.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Name: {name}\nVersion: 1.2\nRequires-Dist: gymnasium>=1\n")
    (info / "RECORD").write_text(f"{name}.py,,\n")
    (folder / f"{name}.py").write_text(source)
    sys.path.append(str(folder))


def env_versions(env, agent=PPO):
    spec = planned(agent, env).spec
    with closing(training_envs(spec)) as vec_env:
        return this_machine(spec, vec_env).versions.keys() - provenance.versions().keys()


@needs("ale_py", "minigrid")
def test_atari_and_minigrid_ids_need_no_import_in_a_fresh_process():
    code = (
        "import gymnasium; from seedbed.runners.sb3.envs.packages import register\n"
        "for name in ('Breakout-v4', 'MiniGrid-DoorKey-5x5-v0'):\n"
        "    register(name); print(gymnasium.spec(name).entry_point)"
    )
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert ran.stdout.split()[-2:] == ["ale_py.env:AtariEnv", "minigrid.envs:DoorKeyEnv"]


@pytest.mark.parametrize("written", ["'Orchard/Pick-v0'", "f'Orchard/{\"Pick\"}-v0'"])
def test_any_installed_package_that_registers_an_id_is_found(written, own_registry):
    install("orchard", REGISTERS.format(written))
    install("bystander", "open('imported', 'w')\n" + REGISTERS.format("'Other-v0'"))
    assert base_env(planned(PPO, "Orchard/Pick-v0").spec).spec.id == "Orchard/Pick-v0"
    assert not Path("imported").exists()


def test_an_unknown_id_says_what_to_install_or_write():
    if not find_spec("panda_gym"):
        with pytest.raises(UserError, match="PandaReach-v3 needs the package panda-gym, which is not installed"):
            base_env(planned(PPO, "PandaReach-v3").spec)
    # Importing it unasked would leave the user's code out of the fingerprint.
    Path("custom_envs.py").write_text(REGISTERS.format("'Mine-v0'"))
    with pytest.raises(UserError, match='write `id: "my_code:Mine-v0"`'):
        base_env(planned(PPO, "Mine-v0").spec)


# Box2D's import crashes Python if its deprecation warning is an error.
@pytest.mark.filterwarnings("ignore:builtin type:DeprecationWarning")
@needs("mujoco", "Box2D", "minigrid")
def test_only_the_envs_own_packages_are_recorded():
    assert env_versions("CartPole-v1") == set()
    assert env_versions("Hopper-v5") == {"mujoco"}
    assert env_versions("LunarLander-v3") == {"box2d"}
    assert env_versions("MiniGrid-Empty-5x5-v0", PPO | {"wrappers": "minigrid.wrappers.ImgObsWrapper"}) == {"minigrid"}


@needs("mujoco")
def test_packages_behind_the_users_code_are_recorded():
    install("physics", "def force(): pass")
    Path("own.py").write_text("import gymnasium\nfrom physics import force\nmake = lambda: gymnasium.make('Hopper-v5')")
    assert env_versions("own.make") == {"mujoco", "physics"}


def test_a_checkpoint_that_lists_other_envs_packages_resumes_exactly(monkeypatch):
    run = planned(PPO)
    with monkeypatch.context() as patch:
        patch.setattr(provenance, "package_versions", lambda modules: {"mujoco": "0.1", "box2d": "0.1"})
        train(run, kill_at=[100], finish=False)
    result = train(run).result()
    assert result.exact and "mujoco" not in result.versions
