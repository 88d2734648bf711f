"""What is known of an agent that `ablate` adds. The statistics read this, so it stays light."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Ablation:
    """How an agent differs from its full agent."""

    # Its key under `ablate`.
    name: str
    full_agent: str
    # By dotted key, without secrets.
    changes: dict[str, Any]
    # Whether it takes the values that won the full agent's search.
    is_tuned: bool = False


def ablated_name(entry: str, ablation: str) -> str:
    return f"{entry}-{ablation}"
