"""What counts as solving an env."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Threshold:
    tag: str
    value: float
    below: bool = False

    def is_met_by(self, values: Any) -> Any:
        """Whether a number reaches the threshold. An array gets an answer for each entry, in its own precision."""
        if self.below:
            return values <= self.value
        return values >= self.value
