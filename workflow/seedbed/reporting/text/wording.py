"""What sentences, captions and axes call a metric, and how they list names."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from seedbed.metrics import RETURN_TAG, SUCCESS_TAGS, Measure
from seedbed.stats.curves.step_axes import BY_COUNTER
from seedbed.stats.findings import Findings
from seedbed.stats.grouping import grouped
from seedbed.stats.inference.score_sets import ALL

_PLAIN_SCORE = "score"
_MOST_NAMES = 12
_TAG_NAMES = {
    "eval/mean_reward": "evaluation return",
    "eval/mean_ep_length": "evaluation episode length",
    "eval/success_rate": "evaluation success rate",
    "episode/return": "training return",
    "episode/length": "training episode length",
    "rollout/ep_rew_mean": "mean return of recent episodes",
    "rollout/ep_len_mean": "mean length of recent episodes",
    "rollout/success_rate": "success rate of recent episodes",
    "rollout/exploration_rate": "exploration rate",
    "train/loss": "loss",
    "train/value_loss": "value loss",
    "train/policy_loss": "policy loss",
    "train/policy_gradient_loss": "policy gradient loss",
    "train/entropy_loss": "entropy loss",
    "train/actor_loss": "actor loss",
    "train/critic_loss": "critic loss",
    "train/ent_coef": "entropy coefficient",
    "train/ent_coef_loss": "entropy coefficient loss",
    "train/approx_kl": "approximate KL",
    "train/explained_variance": "explained variance",
    "time/fps": "steps per second",
}


def join_names(texts: Iterable[str], most: int = _MOST_NAMES) -> str:
    """Joins texts as in "a, b and c", or "a, b and 7 more".

    :param most: how many are named if at least two more would follow.
    """
    shown = list(texts)
    if len(shown) > most + 1:
        shown = [*shown[:most], f"{len(shown) - most} more"]
    if len(shown) < 2:
        return "".join(shown)
    return f"{', '.join(shown[:-1])} and {shown[-1]}"


def join_labels(findings: Findings, names: Iterable[str]) -> str:
    """The labels of these agents, envs or metrics."""
    return join_names(map(findings.label, dict.fromkeys(names)))


def on_envs(findings: Findings, envs: list[str]) -> str:
    """Such as " on a and b". Empty if they are all the envs."""
    return "" if len(envs) == len(findings.sets.by_env) else f" on {join_labels(findings, envs)}"


def entry_of(findings: Findings, agent: str) -> str:
    """The entry of `agents` that an agent comes from. A sweep makes several agents of one entry."""
    point = findings.sweep_points.get(agent)
    return point.entry if point else agent


def count_phrase(counts: Iterable[float], noun: str) -> str:
    """The range of some counts in words, such as "1 seed", "5 seeds" or "3 to 5 seeds".

    :param noun: in the singular.
    """
    ordered = sorted(counts) or [0]
    lowest, highest = ordered[0], ordered[-1]
    if lowest != highest:
        return f"{lowest:,.0f} to {highest:,.0f} {noun}s"
    if lowest == 1:
        return f"1 {noun}"
    return f"{lowest:,.0f} {noun}s"


def counts_sentence(counts: Mapping[str, str]) -> str:
    """Gives the usual count of runs once, and then those that differ. `counts` has one for each line, panel or cell."""
    if not counts:
        return ""
    [(usual, times)] = Counter(counts.values()).most_common(1)
    if times == len(counts):
        return f"In each case, {usual}."
    subjects_by_count = grouped((count, subject) for subject, count in counts.items() if count != usual or times == 1)
    parts = [f"for {join_names(subjects)}, {count}" for count, subjects in subjects_by_count.items()]
    if times > 1:
        parts.append(f"for the others, {usual}")
    return f"{capitalised('; '.join(parts))}."


def sign_on(findings: Findings, env: str) -> int:
    """Times this, a larger value is a better one. Across envs it always is, since values are normalised."""
    if env == ALL:
        return 1
    return findings.metric_on(env).scale.sign


def pools_a_cost(findings: Findings) -> bool:
    """Whether the results across envs turn round the values of an env on which lower is better."""
    return any(sign_on(findings, env) < 0 for env in findings.sets.shared_envs)


def metric_name(findings: Findings, env: str) -> str:
    """What a sentence calls the present metric on an env, or across envs: "score", "success rate" or "cost"."""
    if findings.metric is not None:
        return findings.label(findings.metric)
    if env != ALL:
        return _score_name(findings, findings.metric_on(env).measure)
    names = {metric_name(findings, shared) for shared in findings.sets.shared_envs}
    return names.pop() if len(names) == 1 else _PLAIN_SCORE


def _score_name(findings: Findings, measure: Measure) -> str:
    if measure == Measure():
        return _PLAIN_SCORE
    quantity = quantity_name(findings, measure.tag or RETURN_TAG)
    if measure.tag and measure.tag.startswith("episode/"):
        if measure.last and measure.last > 1:
            return f"{quantity} of the last {measure.last} training episodes"
        if measure.tag not in findings.analysis.labels:
            quantity = f"training {quantity}"
    if measure.at:
        return f"{quantity} at {measure.at}"
    if measure.area:
        return f"area under the {quantity} curve"
    if measure.last and measure.last > 1:
        return f"{quantity} over the last {measure.last} points"
    if measure.test:
        return f"{quantity} in the test {findings.label(measure.test)}"
    if measure.model == "best":
        return f"{quantity} of the best model"
    return quantity


def quantity_name(findings: Findings, tag: str) -> str:
    """What a tag measures, be it in training or in an evaluation: "return", "success rate" or "makespan"."""
    if tag in findings.analysis.labels:
        return findings.label(tag)
    if tag in SUCCESS_TAGS:
        return "success rate"
    if tag in (RETURN_TAG, "episode/return"):
        return "return"
    if tag in ("eval/mean_ep_length", "episode/length"):
        return "episode length"
    return _TAG_NAMES.get(tag) or tag.removeprefix("eval/").removeprefix("episode/")


def reduction_sentences(findings: Findings) -> list[str]:
    """How the present metric was reduced over an episode, on the envs where it comes from a key of `info`."""
    envs_by_text: dict[str, list[str]] = {}
    for env in findings.sets.by_env:
        if reduction := findings.reduction_on(env):
            text = f"Values are of {findings.metric_on(env).measure.tag} ({reduction} per episode)"
            envs_by_text.setdefault(text, []).append(env)
    return [f"{text}{on_envs(findings, envs)}." for text, envs in envs_by_text.items()]


def cut_episode_sentences(findings: Findings) -> Iterator[str]:
    """One for each env on which `max_episode_steps` ended episodes of an evaluation."""
    for env, steps in findings.cut_at.items():
        if env in findings.sets.by_env:
            yield f"On {findings.label(env)}, evaluation cut episodes at {steps:,} steps."


def is_final_score(findings: Findings, env: str) -> bool:
    """Whether the present metric is the score, and the config leaves it as the final return."""
    return findings.metric is None and findings.metric_on(env).measure == Measure()


def axis_name(findings: Findings, env: str) -> str:
    """The label of an axis that shows the present metric on an env."""
    name = "Final score" if is_final_score(findings, env) else metric_name(findings, env)
    # "Success rate" says it already, if that is SB3's.
    if (reduction := findings.reduction_on(env)) and (name, reduction) != ("success rate", "last"):
        name += f" ({reduction} per episode)"
    return with_direction(findings, env, name)


def with_direction(findings: Findings, env: str, text: str) -> str:
    """The text, followed by which way is better wherever a reader could take it wrongly."""
    if env != ALL:
        return f"{text} (lower is better)" if sign_on(findings, env) < 0 else text
    if pools_a_cost(findings):
        return f"{text} (higher is better)"
    return text


def is_lower_better(findings: Findings, env: str, tag: str) -> bool:
    """Whether a metric that is taken from the tag says so."""
    metrics = [findings.envs[env].score, *findings.envs[env].metrics.values()]
    return any(metric.scale.lower_is_better for metric in metrics if (metric.measure.tag or RETURN_TAG) == tag)


def in_a_sentence(findings: Findings, tag: str) -> str:
    """A tag's label, or plain words for one of SB3's."""
    return findings.analysis.labels.get(tag) or _TAG_NAMES.get(tag, tag)


def tag_name(findings: Findings, tag: str) -> str:
    """The same, on an axis."""
    own, by, counter = tag.partition(BY_COUNTER)
    return findings.analysis.labels.get(tag) or (capitalised(_TAG_NAMES.get(own, "")) or own) + by + counter


def curve_name(findings: Findings, env: str, tag: str) -> str:
    """The label of an axis that shows a tag's curve on an env."""
    name = findings.with_reduction(tag_name(findings, tag), env, tag)
    return f"{name} (lower is better)" if is_lower_better(findings, env, tag) else name


def normalised_name(findings: Findings) -> str:
    """What a sentence calls the present metric across envs."""
    return with_direction(findings, ALL, f"normalised {metric_name(findings, ALL)}")


def capitalised(text: str) -> str:
    """Unlike `str.capitalize`, it leaves the user's names after the first letter as they are."""
    return text[:1].upper() + text[1:]
