"""Which figures the searches of an experiment get."""

from seedbed.names import folder_name
from seedbed.stats.findings import Findings
from seedbed.tuning.reporting.trials import best_outcome, key_importances

# Each of its drawers takes the search's env and agent.
SEARCH_DRAWERS = "tuning.reporting.figures."


def search_figures(findings: Findings) -> list[tuple[str, str, str, str, tuple[str | int, ...]]]:
    """The section, name, title, drawer and arguments of each figure."""
    figures: list[tuple[str, str, str, str, tuple[str | int, ...]]] = []
    for search in findings.searches:
        if best_outcome(search) is None:
            continue
        kinds = [("curves", "The trials' curves", "trial_curves"), ("keys", "Score by key", "score_by_keys")]
        if len(search.design.space) > 1 and key_importances(search):
            kinds.append(("importance", "The keys' importance", "importance"))
        for kind, title, drawer in kinds:
            name = f"tuning-{folder_name(search.agent)}-{kind}"
            figures.append((search.env, name, title, SEARCH_DRAWERS + drawer, (search.env, search.agent)))
    return figures
