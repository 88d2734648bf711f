"""Why figures and tables are missing from `paper/`. The job that makes them notes it for the report."""

from collections.abc import Iterable

from seedbed.records import read_record_if_intact, write_record
from seedbed.results.layout import Layout


def write_failures(layout: Layout, failures: dict[str, str]) -> None:
    """Notes a message for each missing part, by the digest of its job."""
    write_record(layout.paper_failures, failures)


def failures_of(layout: Layout, parts: Iterable[str]) -> list[str]:
    """The messages of those of these jobs that failed."""
    failures = read_record_if_intact(layout.paper_failures, dict[str, str]) or {}
    return [failures[digest] for digest in parts if digest in failures]
