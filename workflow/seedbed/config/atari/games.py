"""What an Atari id stands for, without importing ale-py."""

import csv
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

# ALE's frame skip: a number, or the range [low, high) from which each step draws one.
Frameskip = int | tuple[int, int]

_ID = re.compile(r"(ALE/)?(\w+?)(NoFrameskip|Deterministic)?-v(\d)")
# With the 57, these are the games that have ids without "ALE/".
_UNSCORED_GAMES = ("Adventure", "AirRaid", "Carnival", "ElevatorAction", "JourneyEscape", "Pooyan")


@dataclass(frozen=True)
class AtariGame:
    """A game, with the settings that its id gives to the emulator."""

    name: str
    frameskip: Frameskip
    sticky_probability: float

    @property
    def score_range(self) -> list[float] | None:
        """The scores of random play and of a human, for the 57 games of the usual benchmark."""
        return _scores().get(self.name)


def atari_game(env_id: str | None) -> AtariGame | None:
    """The game of an id such as ALE/Pong-v5, Pong-v4 or PongNoFrameskip-v4, or None for any other id."""
    module, _, plain_id = (env_id or "").rpartition(":")
    found = _ID.fullmatch(plain_id)
    if found is None:
        return None
    namespace, name, variant, version = found.groups()
    if namespace:
        return AtariGame(name, 4, 0.25)
    sticky_probability = 0.25 if version == "0" else 0.0
    if variant == "NoFrameskip":
        return AtariGame(name, 1, sticky_probability)
    if variant == "Deterministic":
        return AtariGame(name, 3 if name == "SpaceInvaders" else 4, sticky_probability)
    if module in ("", "ale_py") and version in "04" and (name in _scores() or name in _UNSCORED_GAMES):
        return AtariGame(name, (2, 5), sticky_probability)
    return None


@cache
def _scores() -> dict[str, list[float]]:
    """The figures are those of dqn_zoo/atari_data.py in DeepMind's DQN Zoo."""
    with Path(__file__).with_name("scores.csv").open(newline="") as file:
        return {row["game"]: [float(row["random"]), float(row["human"])] for row in csv.DictReader(file)}
