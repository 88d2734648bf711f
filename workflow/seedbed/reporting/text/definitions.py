"""What a metric is, in words, from the source that its runs' values really have."""

from seedbed.reporting.text.wording import count_phrase, in_a_sentence, join_labels, metric_name, on_envs, quantity_name
from seedbed.stats.findings import Findings
from seedbed.stats.inference.score_sets import ALL
from seedbed.stats.runs.value_source import SourceKind, ValueSource
from seedbed.status import Status


def definition(findings: Findings) -> str:
    """The present metric, such as "mean return of the final policy over 50 deterministic episodes"."""
    texts = [f"{words} {where}".strip() for words, where in sources(findings).items()]
    text = "; ".join(texts) or metric_name(findings, next(iter(findings.sets.by_env), ALL))
    costs = [env for env in findings.sets.by_env if findings.metric_on(env).scale.lower_is_better]
    if not costs:
        return text
    return f"{text}; lower is better{on_envs(findings, costs)}"


def sources(findings: Findings) -> dict[str, str]:
    """The words for each source of the runs' values, and whom it holds for: "on e", "for a", or "" for all."""
    runs = findings.scores[findings.scores["status"].isin([Status.FINISHED, Status.IMPORTED])]
    runs = runs[runs["score"].notna() & runs["score_source"].notna()]
    places: dict[str, list[tuple[str, str]]] = {}
    for env, agent, source in runs[["env", "agent", "score_source"]].drop_duplicates().itertuples(index=False):
        words = _source_words(findings, source)
        if reduction := findings.reduction_on(env):
            words += f" ({reduction} per episode)"
        places.setdefault(words, []).append((env, agent))
    everywhere = {place for own in places.values() for place in own}
    return {words: _where(findings, own, everywhere) for words, own in places.items()}


def _where(findings: Findings, own: list[tuple[str, str]], everywhere: set[tuple[str, str]]) -> str:
    envs, agents = (list(names) for names in zip(*own, strict=True))
    parts = []
    if any(env in envs and agent not in agents for env, agent in everywhere):
        parts.append(f"for {join_labels(findings, agents)}")
    if any(env not in envs and (agent in agents or not parts) for env, agent in everywhere):
        parts.append(f"on {join_labels(findings, envs)}")
    return " ".join(parts)


def _source_words(findings: Findings, source: ValueSource) -> str:
    if source.is_an_evaluation:
        return _evaluation_words(findings, source)
    tag = source.return_tag or source.tag
    match source.kind:
        case SourceKind.SCORE_TABLE:
            return f"value given in {source}"
        case SourceKind.AREA:
            return f"area under the curve of {_the(findings, tag)}, divided by its steps"
        case SourceKind.AT:
            return f"value of {_the(findings, tag)} at {source.detail}"
        case SourceKind.LAST_VALUES if tag.startswith("episode/"):
            return f"mean {quantity_name(findings, tag)} of the last {source.detail} training episodes"
        case SourceKind.LAST_VALUES:
            return f"mean of the last {source.detail} logged values of {_the(findings, tag)}"
    return f"last logged value of {_the(findings, tag)}"


def _evaluation_words(findings: Findings, source: ValueSource) -> str:
    quantity = quantity_name(findings, source.tag)
    mean = quantity if quantity.endswith(" rate") else f"mean {quantity}"
    if source.kind == SourceKind.TEST:
        return f"{mean} in the test {findings.label(source.detail)}"
    model = "best model" if source.kind == SourceKind.BEST_MODEL else "final policy"
    return f"{mean} of the {model} over {_final_episodes(findings) or 'the episodes of its evaluation'}"


def _final_episodes(findings: Findings) -> str:
    played = findings.provenance.final_evaluations
    kinds: dict[bool | None, str] = {True: "deterministic ", False: "stochastic "}
    # Where a user's loader chooses some agent's actions, no kind is true of all.
    if any(is_deterministic is None for _, is_deterministic in played):
        kinds = {}
    phrases = (count_phrase([count], f"{kinds.get(is_deterministic, '')}episode") for count, is_deterministic in played)
    return " or ".join(dict.fromkeys(phrases))


def _the(findings: Findings, tag: str) -> str:
    name = in_a_sentence(findings, tag)
    return tag if name == tag else f"the {name}"
