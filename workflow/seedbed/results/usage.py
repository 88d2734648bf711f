"""Which stored runs the experiments on a store still use."""

from collections.abc import Collection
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


def store_usage(store: Path, forgotten: Collection[Path] = ()) -> StoreUsage:
    """The runs that any experiment's results hold, or its latest real command asked for.

    :param forgotten: the folders of missing experiments whose runs no longer count as used.
    """
    results_dir = store.resolve().parent
    used: set[str] = set()
    missing = []
    folders = {folder for folder in results_dir.iterdir() if folder.is_dir()} if results_dir.is_dir() else set()
    for registration in registrations(store):
        places = registration.places()
        present = [place for place in places if place.is_dir()]
        planned = registration.fingerprints()
        if present:
            folders.update(present)
            used |= planned or set()
        # A folder that is gone from beside the store was deleted, or renamed to one of the others there.
        elif places and places[0].parent != results_dir and not any(place in forgotten for place in places):
            missing.append(places[-1])
            used |= {run.fingerprint for run in stored_runs(store)} if planned is None else planned
    for folder in folders - {store.resolve()}:
        used |= _published_fingerprints(Layout(folder))
    return StoreUsage(used, missing)


def _published_fingerprints(layout: Layout) -> set[str]:
    found = set()
    for run in layout.published_runs():
        record = read_run_record(layout.run(run))
        if record is not None and record.fingerprint is not None:
            found.add(record.fingerprint)
    for game in layout.published_games():
        if game_record := read_game_record(layout.game(game)):
            found.update(member.fingerprint for member in game_record.runs)
    return found
