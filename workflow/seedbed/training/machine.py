"""What a run is trained with."""

from dataclasses import dataclass

import torch
from stable_baselines3.common.vec_env import VecEnv

from seedbed.config.spec import RunSpec
from seedbed.store import provenance


@dataclass(frozen=True)
class Machine:
    """The library versions and the hardware that a run's bits depend on."""

    versions: dict[str, str]
    hardware: dict[str, str]


def this_machine(spec: RunSpec, env: VecEnv) -> Machine:
    """Describes this machine, with its GPU if the run uses one."""
    hardware = provenance.hardware()
    if spec.device.startswith("cuda"):
        hardware["gpu"] = torch.cuda.get_device_name(spec.device)
    return Machine(provenance.versions(), hardware)
