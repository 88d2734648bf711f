"""The spec of a run that only evaluates a policy."""

from dataclasses import dataclass
from typing import Any

from seedbed.config.spec import Capabilities
from seedbed.runners.sb3.spec import Sb3Spec

# The two kinds of `policy` that are no import path.
RANDOM_POLICY = "random"
SAVED_POLICY = "saved"


@dataclass(frozen=True)
class FixedSpec(Sb3Spec):
    """It plays on SB3's vector envs, so it has their fields. A saved policy's file is its `init_from`."""

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(trains=False, plays=True)

    def settings(self) -> dict[str, Any]:
        settings = super().settings()
        return {
            key: settings[key] for key in ("algo", "policy", "wrappers", "init_from", "team.ids") if key in settings
        }
