"""Which stored runs the experiments on a store still use."""

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from seedbed.results.layout import Layout
from seedbed.results.record import read_game_record, read_run_record
from seedbed.store.usage import registrations, stored_runs


@dataclass(frozen=True)
class StoreUsage:
    fingerprints: set[str]
    # Experiments that are not where they last ran. They may only have moved, so their runs count as used.
    missing: list[Path]
    # The runs of each experiment that is there, by its folder.
    experiments: dict[Path, set[str]]


def store_usage(store: Path, forgotten: Collection[Path] = ()) -> StoreUsage:
    """The runs that any experiment's results hold, or its latest real command asked for.

    :param forgotten: the folders of missing experiments whose runs no longer count as used.
    """
    results_dir = store.resolve().parent
    used: set[str] = set()
    missing = []
    beside = [folder.resolve() for folder in results_dir.iterdir() if folder.is_dir()] if results_dir.is_dir() else []
    experiments: dict[Path, set[str]] = {}
    for registration in registrations(store):
        places = registration.places()
        present = [place for place in places if place.is_dir()]
        planned = registration.fingerprints()
        for place in present:
            experiments.setdefault(place, set()).update(planned or ())
        # A folder that is gone from beside the store was deleted, or renamed to one of the others there.
        is_missing = places and not present and places[0].parent != results_dir
        if is_missing and not any(place in forgotten for place in places):
            missing.append(places[-1])
            used |= {run.fingerprint for run in stored_runs(store)} if planned is None else planned
    for folder in {*beside, *experiments} - {store.resolve()}:
        published = {fingerprint for fingerprint, _ in published_fingerprints(Layout(folder))}
        if published or os.path.isdir(Layout(folder).work):
            experiments.setdefault(folder, set()).update(published)
    return StoreUsage(used.union(*experiments.values()), missing, experiments)


def published_fingerprints(layout: Layout) -> Iterator[tuple[str, Path]]:
    """Each trained run and each member of a game that the results hold, with its folder there."""
    for folder in map(layout.run, layout.published_runs()):
        record = read_run_record(folder)
        if record is not None and record.fingerprint is not None:
            yield record.fingerprint, folder
    for folder in map(layout.game, layout.published_games()):
        if game_record := read_game_record(folder):
            yield from ((member.fingerprint, folder) for member in game_record.runs)
