"""What a metric is, in words, from the source that its runs' values really have."""

import re

import pandas as pd

from seedbed.logs.column_names import RETURNS, first_named
from seedbed.metrics import RETURN_TAG
from seedbed.reporting.text.wording import in_a_sentence, listed, metric_name, quantity_name
from seedbed.stats.findings import Findings
from seedbed.stats.inference.score_sets import ALL
from seedbed.stats.runs.measuring import FINAL_EVALUATION
from seedbed.status import Status

# The forms of the column `score_source`.
_EVALUATION = re.compile(rf"(?:{FINAL_EVALUATION}|(?P<best>best_model)|test (?P<test>.+?))(?:: (?P<tag>.+))?")
_CURVE = re.compile(r"(?P<tag>.+) \((?:(?P<area>area)|last (?P<last>\d+)|at (?P<at>.+))\)")
_TABLE = re.compile(r".*\.(csv|tsv|json|jsonl|txt|parquet|xlsx?)(\.gz)?", re.IGNORECASE)


def definition(findings: Findings) -> str:
    """The present metric, such as "mean return of the final policy over 50 deterministic episodes"."""
    measured = findings.scores[findings.scores["status"].isin([Status.FINISHED, Status.IMPORTED])]
    texts = [f"{words} {where}".strip() for words, where in sources(findings, measured).items()]
    text = "; ".join(texts) or metric_name(findings, next(iter(findings.sets.by_env), ALL))
    costs = [env for env in findings.sets.by_env if findings.metric_on(env).scale.lower_is_better]
    if not costs:
        return text
    where = "" if len(costs) == len(findings.sets.by_env) else f" on {listed(findings, costs)}"
    return f"{text}; lower is better{where}"


def sources(findings: Findings, runs: pd.DataFrame) -> dict[str, str]:
    """The words for each source of these runs' values, and whom it holds for: "on e", "for a", or "" for all."""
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
        parts.append(f"for {listed(findings, agents)}")
    if any(env not in envs and (agent in agents or not parts) for env, agent in everywhere):
        parts.append(f"on {listed(findings, envs)}")
    return " ".join(parts)


def _source_words(findings: Findings, source: str) -> str:
    if found := _EVALUATION.fullmatch(source):
        quantity = quantity_name(findings, found["tag"] or RETURN_TAG)
        mean = quantity if quantity.endswith(" rate") else f"mean {quantity}"
        if found["test"]:
            return f"{mean} in the test {findings.label(found['test'])}"
        episodes = " or ".join(findings.provenance.final_evaluations) or "the episodes of its evaluation"
        return f"{mean} of the {'best model' if found['best'] else 'final policy'} over {episodes}"
    if found := _CURVE.fullmatch(source):
        tag = _own_tag(found["tag"])
        if found["area"]:
            return f"area under the curve of {_the(findings, tag)}, divided by its steps"
        if found["at"]:
            return f"value of {_the(findings, tag)} at {found['at']}"
        if tag.startswith("episode/"):
            return f"mean {quantity_name(findings, tag)} of the last {found['last']} training episodes"
        return f"mean of the last {found['last']} logged values of {_the(findings, tag)}"
    if _TABLE.fullmatch(source):
        return f"value given in {source}"
    return f"last logged value of {_the(findings, _own_tag(source))}"


def _own_tag(tag: str) -> str:
    """Our tag for what another library logs under this one."""
    return next((own for own, names in RETURNS.items() if first_named(names, [tag])), tag)


def _the(findings: Findings, tag: str) -> str:
    name = in_a_sentence(findings, tag)
    return tag if name == tag else f"the {name}"
