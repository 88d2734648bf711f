"""Saves and restores simulators in place, so that whatever refers to them or to their memory stays valid."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np


def simulators_of(layers: Mapping[str, Any]) -> dict[str, Any]:
    """MuJoCo's models and data and ALE's emulators among the layers' attributes, by the first path to each."""
    kinds: list[type] = []
    if mujoco := sys.modules.get("mujoco"):
        kinds += [mujoco.MjModel, mujoco.MjData]
    if ale_py := sys.modules.get("ale_py"):
        kinds.append(ale_py.ALEInterface)
    found: dict[str, Any] = {}
    for name, layer in layers.items():
        for attribute, value in vars(layer).items():
            if isinstance(value, tuple(kinds)) and not any(value is known for known in found.values()):
                found[f"{name}.{attribute}"] = value
    return found


def parts_of(simulator: Any) -> dict[str, Any]:
    """The objects within a simulator that other code may hold, such as `data.qpos` and `model.opt`."""
    if _is_emulator(simulator):
        return {}
    # MuJoCo makes the arrays of contacts anew at each access, and each step computes them again.
    parts = {name: array for name, array in _arrays(simulator).items() if getattr(simulator, name) is array}
    if hasattr(simulator, "opt"):
        parts["opt"] = simulator.opt
        parts |= {f"opt.{name}": array for name, array in _arrays(simulator.opt).items()}
    return parts


def state_of(simulator: Any) -> Any:
    """A copy of the simulator's state."""
    if _is_emulator(simulator):
        return simulator.cloneState(include_rng=True)  # Sticky actions draw from that generator.
    state = {name: array.copy() for name, array in _arrays(simulator).items()}
    if not hasattr(simulator, "opt"):
        return state | {"time": simulator.time}
    options = {name: getattr(simulator.opt, name) for name in dir(simulator.opt) if not name.startswith("_")}
    return state | {"opt": {name: np.copy(value) for name, value in options.items() if not callable(value)}}


def set_state(simulator: Any, state: Any) -> None:
    """Puts back what `state_of` gave."""
    if _is_emulator(simulator):
        simulator.restoreState(state)
        return
    for name, value in state.items():
        present = getattr(simulator, name)
        if isinstance(value, dict):
            set_state(present, value)
        elif not isinstance(present, np.ndarray):
            setattr(simulator, name, type(present)(value))
        elif present.shape == value.shape:
            present[...] = value


def frames_played(simulators: Mapping[str, Any]) -> int:
    """How far the emulators are into their games."""
    return sum(each.getEpisodeFrameNumber() for each in simulators.values() if _is_emulator(each))


def is_renderer(value: Any) -> bool:
    """Whether a value is a renderer, a window or the like, which each process makes for itself."""
    kind = type(value)
    if kind.__name__ in ("Surface", "Clock", "Font"):
        return kind.__module__.startswith("pygame")
    return kind.__name__ in ("MujocoRenderer", "Renderer") and "mujoco" in kind.__module__


def remembers_past_episodes(value: Any) -> bool:
    """Whether a value is a Box2D world. Its order of contacts depends on all bodies that it has ever held."""
    return type(value).__name__ == "b2World"


def _is_emulator(simulator: Any) -> bool:
    return hasattr(simulator, "cloneState")


def _arrays(struct: Any) -> dict[str, np.ndarray]:
    # `plugin_data` holds addresses.
    fields = {name: getattr(struct, name) for name in dir(struct) if not name.startswith(("_", "plugin_data"))}
    return {name: value for name, value in fields.items() if isinstance(value, np.ndarray)}
