"""Finds and imports the installed package that registers an env's id."""

import importlib
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import gymnasium as gym

from seedbed.config.atari.games import atari_game
from seedbed.errors import UserError
from seedbed.usercode.modules import is_installed

ATARI_EXTRA = "Install Seedbed's `atari` extra, or run `pip install ale-py opencv-python-headless`."


@dataclass(frozen=True)
class _Package:
    module: str
    # Its name for pip.
    distribution: str
    # Matches the start of its ids.
    pattern: str


_KNOWN = (
    _Package("minigrid", "minigrid", r"MiniGrid-|BabyAI-"),
    _Package("pybullet_envs_gymnasium", "pybullet_envs_gymnasium", r"\w+BulletEnv-v"),
    _Package("highway_env", "highway-env", r"(highway|merge|roundabout|parking|intersection|racetrack)(-\w+)*-v\d"),
    _Package("panda_gym", "panda-gym", r"Panda[A-Z]"),
    _Package("gym_donkeycar", "gym-donkeycar", r"donkey-"),
    _Package("rocket_lander_gym", "rocket_lander_gym", r"RocketLander-v"),
    _Package("gymnasium_robotics", "gymnasium-robotics", r"Fetch[A-Z]|Hand[A-Z]|Adroit|(Point|Ant)Maze_|FrankaKitchen"),
    _Package("rl_zoo3.import_envs", "rl-zoo3", r"\w+NoVel-v"),
)
# These build on Gymnasium, and name other packages' ids without registering them.
_NO_ENV_PACKAGES = ("stable_baselines3", "sb3_contrib", "rl_zoo3", "seedbed", "gymnasium")


def register(env_id: str) -> None:
    """Imports installed packages until Gymnasium knows the id. Raises if its usual package is missing."""
    if _is_registered(env_id):
        return
    if atari_game(env_id) and is_installed("ale_py"):
        importlib.import_module("ale_py")
        return
    usual = next((package for package in _KNOWN if re.match(package.pattern, env_id)), None)
    if usual and is_installed(usual.module.partition(".")[0]):
        importlib.import_module(usual.module)
        return
    for module in _other_candidates(env_id):
        # A broken package that may have nothing to do with this id must not hide the message about the id.
        with suppress(Exception):
            importlib.import_module(module)
        if _is_registered(env_id):
            return
    if atari_game(env_id):
        raise UserError(f"{env_id} needs ale-py, which is not installed. {ATARI_EXTRA}")
    if usual:
        raise UserError(
            f"{env_id} needs the package {usual.distribution}, which is not installed. Install it with pip. "
            f'For an id that your own module registers, write `id: "my_code:{env_id}"`.'
        )


def _is_registered(env_id: str) -> bool:
    """Gymnasium takes the newest version for an id that has none."""
    return env_id in gym.registry or any(known.rpartition("-v")[0] == env_id for known in gym.registry)


def _other_candidates(env_id: str) -> Iterator[str]:
    """Installed packages that may register the id, the likeliest first.

    Modules beside the config are never tried: only code that the config names enters a fingerprint.
    """
    name = re.sub(r"-v\d+$", "", env_id)
    # Many packages build their ids from parts, so their source holds only the first.
    stem = re.split(r"[/_-]", name)[0]
    sources = dict(_registering_sources())
    for text in dict.fromkeys([name, stem]):
        quoted = re.compile(f"[\"']{re.escape(text)}".encode())
        yield from (package for package, source in sources.items() if quoted.search(source))
    yield from (entry.module for entry in metadata.entry_points(group="gymnasium.envs"))
    yield from (package.module for package in _KNOWN if package.module in sources)


def _registering_sources() -> Iterator[tuple[str, bytes]]:
    """Each installed package that depends on Gymnasium, with the text of its files that register something."""
    for distribution in metadata.distributions():
        # Parsing the metadata of every package would take a second.
        needs = distribution.read_text("METADATA") or ""
        if not re.search(r"^(Requires-Dist: gymnasium|Name: custom.envs)\b", needs, re.MULTILINE | re.IGNORECASE):
            continue
        sources: dict[str, bytes] = {}
        for file in distribution.files or []:
            package = file.parts[0].removesuffix(".py")
            path = Path(str(file.locate()))
            if file.suffix == ".py" and package.isidentifier() and package not in _NO_ENV_PACKAGES and path.is_file():
                source = path.read_bytes()
                if b"register(" in source:
                    sources[package] = sources.get(package, b"") + source
        yield from sources.items()
