"""An agent on an env, ready to give the run of any seed."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from seedbed.config.spec import RunSpec
from seedbed.plan.decisions import Publication, Slot
from seedbed.plan.runs import Requests, RunName, StoredSource, TrainedRun
from seedbed.records import Record
from seedbed.results.layout import Layout
from seedbed.store.fingerprint import fingerprint
from seedbed.store.run import RunOptions


class Recipe(Record, frozen=True):
    spec: RunSpec
    options: RunOptions
    requests: Requests
    # The agent's entry in the config, for messages.
    place: str
    store: str
    # The seeds that it trains in any case.
    seeds: list[int]
    # The `init_from` of each seed, if the agent starts from files.
    starts: dict[int, dict[str, Any]]

    @property
    def agent(self) -> str:
        return self.options.agent

    def name(self, seed: int) -> RunName:
        return RunName(self.options.env, self.options.agent, seed)

    def run(self, seed: int) -> TrainedRun:
        spec = replace(self.spec, seed=seed, init_from=self.starts.get(seed))
        source = StoredSource(str(Path(self.store, fingerprint(spec))), self.options.code)
        return TrainedRun(self.name(seed), source, spec, self.options, self.requests, self.place)

    def slot(self, folder: Path, seed: int) -> Slot:
        """The place of a run that a decision may ask for."""
        name = self.name(seed)
        return Slot(
            name.key, self.options, Layout(folder).live / name.key, Publication(name, self.requests, self.place)
        )


def first_seeds(given: list[int], count: int) -> list[int]:
    """The given seeds, and then those that follow the largest, up to `count` in all."""
    return [*given, *range(max(given) + 1, max(given) + 1 + count - len(given))][:count]
