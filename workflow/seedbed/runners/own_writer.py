"""Calls a writer class of the user's, and keeps the receipt for the steps that it has seen."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from seedbed.config.spec import Call, split_call
from seedbed.records import as_plain
from seedbed.runners.stats import Summary
from seedbed.store.tracking import Receipt, ReceiptFile, StepRange, TrackedRun
from seedbed.usercode.importing import instantiate


class OwnWriter:
    """One writer on one run. Its methods raise what the user's code raises."""

    def __init__(self, call: Call, run: TrackedRun, store: Path) -> None:
        self.name, _ = split_call(call)
        self.receipt = ReceiptFile(store, run, call)
        self._call = call
        self._run = run
        self._writer: Any = None

    def build(self) -> None:
        self._writer = instantiate(self._call)

    def start(self, step: int, final: Mapping[str, float]) -> None:
        if hasattr(self._writer, "start"):
            self._writer.start(as_plain(self._run) | {"step": step, "final": dict(final)})

    def write(self, step: int, values: Mapping[str, Summary | str]) -> None:
        self._writer.write(step, dict(values))

    def close(self) -> None:
        if hasattr(self._writer, "close"):
            self._writer.close()

    def record_seen_from(self, step: int) -> None:
        """Records that it gets every step from this one on. That is said ahead, since a kill leaves no time for it."""
        self.receipt.write(Receipt([*self.receipt.read().before(step), StepRange(step)]))

    def record_missed_from(self, step: int) -> None:
        self.receipt.write(Receipt(self.receipt.read().before(step)))
