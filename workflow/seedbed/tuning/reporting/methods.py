"""The methods' sentences on tuning."""

from collections.abc import Callable, Iterator

from seedbed.reporting.text.setting_words import alternatives, setting_with_article
from seedbed.reporting.text.wording import capitalised, count_phrase, join_labels, join_names
from seedbed.stats.findings import Findings
from seedbed.stats.inference.score_sets import ALL
from seedbed.tuning.reporting.trials import range_text, score_rule
from seedbed.tuning.schedule import SearchPhase, rounds_of, seed_count
from seedbed.tuning.state import TENTHS, Dimension, SearchFindings


def on_tuning(findings: Findings) -> Iterator[str]:
    """What several searches share is said once."""
    if not findings.searches:
        return
    for subject, budget in _grouped(findings, _budget):
        yield f"We searched for the hyperparameters of {subject} {budget}."
    spaces = list(_grouped(findings, _space))
    for subject, space in spaces:
        yield f"The search covered {space}." if len(spaces) == 1 else f"For {subject}, it covered {space}."
    yield "The first trial had the agent's own settings, and Optuna's TPE sampler proposed the others in waves."
    for describe in (lambda search: _scoring(findings, search), _cut, _race, _seeds):
        for subject, sentence in _grouped(findings, describe):
            if {describe(search) for search in findings.searches} == {sentence}:
                yield f"{capitalised(sentence)}."
            else:
                yield f"For {subject}, {sentence}."
    yield (
        "Failed trials ranked last. The winning settings were then trained on fresh seeds that the search never "
        "used, and only those runs are reported."
    )
    if undecided := [search for search in findings.searches if search.state.winner is None]:
        yield f"The tuning of {_subject(findings, undecided)} has no winner so far."


def _grouped(findings: Findings, describe: Callable[[SearchFindings], str]) -> Iterator[tuple[str, str]]:
    """Each distinct description that is not empty, after the names of the searches that have it."""
    searches_by_text: dict[str, list[SearchFindings]] = {}
    for search in findings.searches:
        if text := describe(search):
            searches_by_text.setdefault(text, []).append(search)
    for text, searches in searches_by_text.items():
        yield _subject(findings, searches), text


def _subject(findings: Findings, searches: list[SearchFindings]) -> str:
    """Such as "ppo and a2c on Acrobot-v1"."""
    envs_by_agent: dict[str, list[str]] = {}
    for search in searches:
        envs_by_agent.setdefault(search.agent, []).extend(search.envs)
    agents_by_envs: dict[tuple[str, ...], list[str]] = {}
    for agent, envs in envs_by_agent.items():
        agents_by_envs.setdefault(tuple(envs), []).append(agent)
    parts = [
        f"{join_labels(findings, agents)} on {join_labels(findings, envs)}" for envs, agents in agents_by_envs.items()
    ]
    return ", and ".join(parts)


def _budget(search: SearchFindings) -> str:
    budget = f"with a budget of {count_phrase([search.design.budget], 'full run')} per agent and environment"
    if search.env == ALL:
        return f"{budget}, seeking one setting for all environments"
    return budget


def _space(search: SearchFindings) -> str:
    space = search.design.space
    return join_names([f"{setting_with_article(key)} ({_range_words(space[key])})" for key in space], most=len(space))


def _range_words(dimension: Dimension) -> str:
    return alternatives(dimension.values) if dimension.kind == "choice" else range_text(dimension)


def _scoring(findings: Findings, search: SearchFindings) -> str:
    if search.design.restarts:
        return f"a trial was scored by {score_rule(findings, search)}"
    return f"a trial was evaluated at each tenth of its steps, and scored by {score_rule(findings, search)}"


def _cut(search: SearchFindings) -> str:
    if search.design.cut is None:
        return "no trial was stopped early"
    then = "were trained again, to the end" if search.design.restarts else "went on"
    return f"after {search.design.cut / TENTHS:.0%} of the steps, only the best third of the trials {then}"


def _race(search: SearchFindings) -> str:
    races = [round_ for round_ in rounds_of(search.design) if round_.phase is SearchPhase.RACE]
    if not races:
        return ""
    first, last = races[0], races[-1]
    return (
        f"up to {first.trials} of the best trials got a second seed, and the best {last.trials} of those "
        f"{len(last.seed_indices)} more, over which their scores were averaged"
    )


def _seeds(search: SearchFindings) -> str:
    first, *others = search.seeds[: seed_count(search.design)]
    if not others:
        return f"the tuning seed was {first}"
    return f"the tuning seeds were {join_names(map(str, [first, *others]), most=len(others))}"
