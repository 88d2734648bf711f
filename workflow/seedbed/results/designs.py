"""The settings of `decide` under which an experiment's runs have been looked at."""

import time

from msgspec.structs import replace

from seedbed.records import Record, read_record_if_intact, write_record
from seedbed.results.layout import RESULTS_FORMAT, Layout


class SequentialDesign(Record, frozen=True):
    seeds: int
    max_seeds: int
    margin: float | None
    # The fingerprint of each agent's first run. Other runs are another experiment, under the same name.
    runs: list[str]
    date: str = ""

    def change_from(self, earlier: "SequentialDesign") -> str | None:
        """In words. None if nothing differs, or if the earlier design looked at other runs."""
        if set(self.runs).isdisjoint(earlier.runs):
            return None
        changes = []
        if self.max_seeds != earlier.max_seeds:
            way = "raised" if self.max_seeds > earlier.max_seeds else "lowered"
            changes.append(f"max_seeds was {way} from {earlier.max_seeds} to {self.max_seeds}")
        if self.seeds != earlier.seeds:
            changes.append(f"seeds was changed from {earlier.seeds} to {self.seeds}")
        if self.margin != earlier.margin:
            changes.append(f"margin was changed from {earlier.margin or 'none'} to {self.margin or 'none'}")
        return " and ".join(changes) or None


class _Designs(Record, frozen=True):
    designs: list[SequentialDesign]


def earlier_designs(layout: Layout, env: str) -> list[SequentialDesign]:
    """The oldest first."""
    recorded = read_record_if_intact(layout.designs(env), _Designs, RESULTS_FORMAT)
    return recorded.designs if recorded else []


def record_design(layout: Layout, env: str, design: SequentialDesign) -> None:
    designs = earlier_designs(layout, env)
    if design not in [replace(each, date="") for each in designs]:
        dated = replace(design, date=time.strftime("%Y-%m-%d"))
        write_record(layout.designs(env), _Designs([*designs, dated]), RESULTS_FORMAT)
