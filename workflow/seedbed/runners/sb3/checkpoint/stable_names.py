"""The names under which checkpoints refer to Seedbed's own classes and functions.

A checkpoint holds these names in place of module paths, so the code may move. The names, and the attributes of the
classes, are part of the format. So are the names of the records' fields.
"""

import pkgutil
import sys
from functools import cache
from typing import Any

# Paths and not imports, so that a run imports only what it uses.
_PATHS = {
    "code/add_stat": "seedbed.runners.stats:add_stat",
    "code/EpisodeMonitor": "seedbed.runners.sb3.envs.monitor:EpisodeMonitor",
    "code/Snapshot": "seedbed.runners.sb3.checkpoint.snapshots:Snapshot",
    "code/Stretch": "seedbed.runners.sb3.checkpoint.journal:ActionChunk",
    "code/Summary": "seedbed.runners.stats:Summary",
    "code/UserError": "seedbed.errors:UserError",
    "code/AdamState": "seedbed.runners.sb3.fast.optimizer_state:AdamState",
    "code/AdamwState": "seedbed.runners.sb3.fast.optimizer_state:AdamwState",
    "code/RmspropState": "seedbed.runners.sb3.fast.optimizer_state:RmspropState",
    "code/Match": "seedbed.selfplay.match:Match",
    "code/RewardsFromLast": "seedbed.runners.sb3.envs.teams.converters:RewardsFromLast",
    "code/MultiPlayerEnv": "seedbed.runners.sb3.envs.teams.multi_player:MultiPlayerEnv",
    "code/Padding": "seedbed.runners.sb3.envs.teams.padding:Padding",
    "code/MixturePolicy": "seedbed.selfplay.players:MixturePolicy",
    "code/ModelPlayer": "seedbed.selfplay.players:ModelPlayer",
    "code/RandomPlayer": "seedbed.runners.sb3.evaluation.players:RandomPlayer",
    "code/ScriptedPlayer": "seedbed.runners.sb3.evaluation.players:ScriptedPlayer",
    "code/StateCriticPolicy": "seedbed.runners.sb3.model.state_critic:StateCriticPolicy",
    "code/MaskableStateCriticPolicy": "seedbed.runners.sb3.model.state_critic:MaskableStateCriticPolicy",
    "code/load_network": "seedbed.selfplay.players:load_network",
}
# The fields of records that a file has under another name.
_STORED_FIELDS = {
    "attributes": "owners",
    "chunks": "stretches",
    "keyframe": "anchor",
    "step_checksums": "trail",
    "expected_digests": "marks",
}
_PRESENT_FIELDS = {stored: name for name, stored in _STORED_FIELDS.items()}


def as_stored(fields: dict[str, Any]) -> dict[str, Any]:
    return {_STORED_FIELDS.get(name, name): value for name, value in fields.items()}


def from_stored(fields: dict[str, Any]) -> dict[str, Any]:
    return {_PRESENT_FIELDS.get(name, name): value for name, value in fields.items()}


@cache
def resolve(name: str) -> Any:
    """The class or function of that name. Raises KeyError for an unknown name."""
    return pkgutil.resolve_name(_PATHS[name])


def imported_so_far() -> dict[str, Any]:
    """The named classes and functions that this process has imported, which are all that its objects can hold."""
    return {name: resolve(name) for name, path in _PATHS.items() if path.partition(":")[0] in sys.modules}


def is_internal(code: Any) -> bool:
    """Whether a class or function is Seedbed's own."""
    return str(getattr(code, "__module__", "")).startswith("seedbed.")
