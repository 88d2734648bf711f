"""The links in `live/`, by which TensorBoard finds the store's runs under readable names."""

import os
from contextlib import suppress
from pathlib import Path

from seedbed.results.layout import Layout
from seedbed.results.manifests import move_to_replaced
from seedbed.store.run import StoredRun


def link_logs(layout: Layout, run: StoredRun, link: Path) -> None:
    """Makes a relative symbolic link to a run's event files, for TensorBoard.

    :param link: where the link goes. Anything else at that path moves to `replaced/`.
    """
    target = os.path.relpath(run.segments.resolve(), link.parent.resolve())
    if link.is_symlink():
        if os.readlink(link) == target:
            return
        link.unlink()
    elif link.exists():
        move_to_replaced(layout, link, "stands where Seedbed keeps a link, as after a copy that followed links")
    link.parent.mkdir(parents=True, exist_ok=True)
    with suppress(OSError):  # Some file systems have no links, and training does not need them.
        link.symlink_to(target, target_is_directory=True)
