"""What captions and legends call an interval or a band. They go by the methods that were used, not by the config."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping

import pandas as pd

from seedbed.reporting.text.wording import join_names
from seedbed.stats.curves.bands import Band
from seedbed.stats.findings import Findings
from seedbed.stats.inference.caveats import Method
from seedbed.stats.inference.score_sets import ALL

# More bands than this cannot be read in one panel.
MOST_BANDS = 4
# Past this many, a caption does not list what has another method than the rest.
_MOST_EXCEPTIONS = 6
_METHODS = {
    Method.T: "Student's t interval",
    Method.GAFFKE: "Gaffke's interval",
    Method.PERCENTILE: "percentile bootstrap interval (too narrow with few seeds)",
    Method.BOOTSTRAP_T: "t interval from the stratified bootstrap's standard error",
    Method.ORDER: "interval of order statistics",
    Method.WELCH: "Welch's interval",
    Method.MOVER: "interval combined from each env's (MOVER)",
}
SPREADS = {"se": "± one standard error", "sd": "± one standard deviation", "range": "lowest to highest run"}


def interval_name(methods: Mapping[str, Method | None]) -> str:
    """Such as "95% Student's t interval, but Gaffke's interval for ppo". `methods` is by what the reader sees."""
    known = {subject: method for subject, method in methods.items() if isinstance(method, Method)}
    used = [method for method, _ in Counter(known.values()).most_common()]
    if not used:
        return "95% interval"
    usual, *others = used
    if sum(method != usual for method in known.values()) > _MOST_EXCEPTIONS:
        return any_interval(used)
    exceptions = [
        f"{_METHODS[other]} for {join_names(subject for subject, method in known.items() if method == other)}"
        for other in others
    ]
    if not exceptions:
        return f"95% {_METHODS[usual]}"
    return f"95% {_METHODS[usual]}, but {', and '.join(exceptions)}"


def any_interval(methods: Collection[Method | None]) -> str:
    """Names the methods, and not what has which."""
    names = [name for method, name in _METHODS.items() if method in methods and method != Method.GAFFKE]
    if Method.GAFFKE in methods:
        names.append("Gaffke's where runs tie or crowd a bound" if names else _METHODS[Method.GAFFKE])
    return f"95% {', or '.join(names) or 'interval'}"


def interval_of_rows(findings: Findings, rows: pd.DataFrame) -> str:
    """The interval of these rows of the summary."""
    if rows.duplicated(["env", "agent"]).any():
        return any_interval(set(rows["method"]))
    has_one_env = rows["env"].nunique() == 1
    methods = {}
    for row in rows.itertuples():
        subject = findings.label(row.agent)
        if not has_one_env:
            subject += " across envs" if row.env == ALL else f" on {findings.label(row.env)}"
        methods[subject] = row.method
    return interval_name(methods)


def band_name(kind: str, bands: Iterable[Band] | Mapping[str, Band]) -> str:
    """Says what the shading of some bands shows, for a caption.

    :param kind: a value of `analysis.band`.
    :param bands: if they are given by name, those with another method than the rest are named.
    """
    if kind in SPREADS:
        return SPREADS[kind]
    if isinstance(bands, Mapping):
        return interval_name({subject: band.method for subject, band in bands.items()})
    return any_interval({band.method for band in bands})
