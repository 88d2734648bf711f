"""What a run is trained with."""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import gymnasium as gym
import torch
from stable_baselines3.common.vec_env import VecEnv

from seedbed.config import engines
from seedbed.config.atari.wrappers import effects
from seedbed.runners.sb3.envs.batched.vec_env import BatchedVecEnv
from seedbed.runners.sb3.envs.packages import register
from seedbed.runners.sb3.envs.teams.vec_env import whole_envs
from seedbed.runners.sb3.randomness import SAVED_DEVICES
from seedbed.runners.sb3.spec import Sb3Spec
from seedbed.store import provenance
from seedbed.usercode.importing import import_object

# Of all that a library's env imports, only these decide its steps. The rest draw and record.
_SIMULATORS = ("mujoco", "Box2D", "pybullet", "dm_control", "pymunk", "jax")
# Their objects hold no env, and their versions are always recorded.
_CORE = ("numpy", "torch", "stable_baselines3", "sb3_contrib")
# Read as the libraries are imported, so that forks have the versions that they run, and need not read them again.
provenance.versions()


@dataclass(frozen=True)
class Machine:
    """The library versions and the hardware that a run's bits depend on."""

    versions: dict[str, str]
    hardware: dict[str, str]
    device: str

    def why_not_exact(self, versions: dict[str, str], hardware: dict[str, str]) -> list[str]:
        """Why a run may go otherwise here than on the machine that wrote its checkpoint, which had these."""
        reasons = provenance.describe_changes(versions, self.versions) + provenance.describe_changes(
            hardware, self.hardware
        )
        if not reasons and not all(map(provenance.has_cpu_model, (hardware, self.hardware))):
            reasons.append("it is not known whether this kind of processor wrote the checkpoint")
        if self.device.partition(":")[0] not in SAVED_DEVICES:
            reasons.append(f"a checkpoint does not hold the random generator of the device {self.device}")
        return reasons


def this_machine(spec: Sb3Spec, env: VecEnv) -> Machine:
    """Describes this machine, with the packages of the run's env, and its GPU if the run uses one."""
    hardware = provenance.hardware()
    if spec.device.startswith("cuda"):
        hardware["gpu"] = torch.cuda.get_device_name(spec.device)
    versions = provenance.versions() | provenance.package_versions(_env_packages(spec, env))
    if spec.engine == engines.FAST:
        versions |= provenance.package_versions(engines.LIBRARIES) | {engines.REVISION_NAME: engines.REVISION}
    return Machine(versions, hardware, spec.device)


def _env_packages(spec: Sb3Spec, env: VecEnv) -> set[str]:
    """The top-level modules that the env and its wrappers come from or rely on."""
    pending = {module for part in [*_named_parts(spec, env), *_held_classes(env)] for module in _defining_modules(part)}
    seen = set()
    while pending:
        name = pending.pop()
        seen.add(name)
        module = sys.modules.get(name)
        if module is None or _package(name) in ("seedbed", *_CORE, *sys.stdlib_module_names):
            continue
        used = {other for value in list(vars(module).values()) for other in _defining_modules(value)}
        if _is_library(module):
            used = {other for other in used if _package(other) in _SIMULATORS and _package(other) != _package(name)}
        pending |= used - seen
    packages = {_package(name) for name in seen}
    if not spec.batched and any(effect.preprocesses for effect in effects([*spec.env_wrappers, *spec.wrappers])):
        packages.add("cv2")
    return packages - {"seedbed", "gymnasium", *_CORE, *sys.stdlib_module_names}


def _named_parts(spec: Sb3Spec, env: VecEnv) -> Iterator[Any]:
    """The code that the spec and Gymnasium's registry name. It is all that is known of an env in another process."""
    env_only = replace(spec, algo="", policy="", params={}, callbacks=[])
    yield from map(import_object, env_only.import_paths())
    if spec.env_id and ":" not in spec.env_id:
        register(spec.env_id)
    # An env's text, such as <TimeLimit<HopperEnv<Hopper-v5>>>, has its id even where a function made it.
    [text] = env.env_method("__str__", indices=0)
    for env_id in re.findall(r"<([^<>]+)>", text):
        if env_id in gym.registry:
            entry_point = gym.registry[env_id].entry_point
            yield import_object(entry_point) if isinstance(entry_point, str) else entry_point


def _held_classes(env: VecEnv) -> set[type]:
    """The classes of an env in this process, and of all that its attributes lead to, such as a game or a simulator."""
    core = whole_envs(env)
    pending = list(vars(core).get("envs", [])[:1])
    if isinstance(core, BatchedVecEnv):
        pending = core.batch.layers()
    held = {}
    while pending:
        part = pending.pop()
        kind = type(part)
        is_opaque = _package(_module_of(kind)) in (*_CORE, *sys.stdlib_module_names) and not issubclass(kind, gym.Env)
        if id(part) not in held and not is_opaque:
            held[id(part)] = kind
            pending += getattr(part, "__dict__", {}).values()
    return set(held.values())


def _defining_modules(value: Any) -> list[str]:
    if isinstance(value, ModuleType):
        return [value.__name__]
    if isinstance(value, type):
        return [_module_of(base) for base in value.__mro__]
    if isinstance(value, FunctionType | BuiltinFunctionType):
        return [_module_of(value)]
    return []


def _module_of(definition: Any) -> str:
    # Types and functions of extension modules may name none.
    return str(getattr(definition, "__module__", None) or "builtins")


def _is_library(module: ModuleType) -> bool:
    folders = Path(vars(module).get("__file__") or "").parts
    return "site-packages" in folders or "dist-packages" in folders


def _package(module: str) -> str:
    return module.partition(".")[0]
