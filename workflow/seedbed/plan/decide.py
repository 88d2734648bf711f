"""How `decide:` enters the plan."""

from collections.abc import Iterator

from seedbed.config.experiment import Experiment
from seedbed.config.validation import ConfigError
from seedbed.errors import truncated_list
from seedbed.plan.interim_analyses import SequentialTest
from seedbed.plan.runs import ImportedRun
from seedbed.plan.templates import RunTemplate, first_seeds
from seedbed.results.designs import SequentialDesign, earlier_designs
from seedbed.results.layout import Layout
from seedbed.stats.inference.decisions import compared_pairs
from seedbed.stats.study import Study

_ALPHA = 0.05


def plan_sequential_tests(
    experiment: Experiment, study: Study, templates: list[RunTemplate], imported: list[ImportedRun]
) -> list[SequentialTest]:
    """One for each env on which an agent that trains has another to be compared with."""
    config = experiment.config
    if config.decide is None:
        for name, env in config.envs.items():
            if env.margin:
                raise ConfigError(f"envs.{name}.margin: has no effect without `decide: {{max_seeds: N}}`. Add that.")
        return []
    pairs = {env: _pairs(study, env, templates, imported) for env in study.envs}
    count = sum(map(len, pairs.values()))
    if count == 0:
        raise ConfigError("decide: has nothing to compare. It needs an agent that trains, and another on its env.")
    planned, cap = [], config.decide.max_seeds
    for name in filter(pairs.get, pairs):
        compared = {agent for pair in pairs[name] for agent in pair}
        own = [template for template in templates if template.options.env == name and template.agent in compared]
        for template in own:
            upstream = template.upstream
            if upstream and (lacking := set(first_seeds(template.seeds, cap)) - set(upstream.seeds)):
                raise ConfigError(
                    f"{template.place}.init_from: `decide` may add seed {min(lacking)}, which {upstream.agent} "
                    f"does not have. Give that agent `seeds: {cap}` on an env of its own, or remove `decide`."
                )
        test = SequentialTest(
            env=name,
            store=str(experiment.store),
            templates=own,
            imported_runs=[run for run in imported if run.name.env == name],
            imported_scores=[each for each in study.imported_scores if each.env == name and each.agent in compared],
            pairs=pairs[name],
            seed_counts=_seed_counts(name, own, cap),
            alpha=_ALPHA / count,
            margin=config.envs[name].margin or config.decide.margin,
            metric=study.envs[name].score,
            is_played_elsewhere=study.envs[name].score.measure.test in study.envs[name].tests_elsewhere,
        )
        planned.append(test)
    return planned


def _pairs(study: Study, env: str, templates: list[RunTemplate], imported: list[ImportedRun]) -> list[tuple[str, str]]:
    """Those of `comparisons.csv` that more seeds can settle."""
    trained = {template.agent for template in templates if template.options.env == env}
    others = {run.name.agent for run in imported if run.name.env == env}
    others |= {each.agent for each in study.imported_scores if each.env == env}
    if trained & others:
        raise ConfigError(
            f"decide: {truncated_list(sorted(trained & others))} on {env} has imported runs beside those that train, "
            "and added seeds could clash with them. Give the import another agent name."
        )
    agents = [agent for agent in study.agents if agent in trained | others]
    pairs = compared_pairs(agents, study.analysis.baseline, study.ablations)
    return [pair for pair in pairs if trained.intersection(pair)]


def _seed_counts(env: str, templates: list[RunTemplate], max_seeds: int) -> list[int]:
    counts = {template.agent: len(template.seeds) for template in templates}
    [first, *others] = set(counts.values())
    if others:
        listed = truncated_list(f"{agent}: {count}" for agent, count in counts.items())
        raise ConfigError(
            f"decide: the agents on {env} start with unlike numbers of seeds ({listed}). Give all the same."
        )
    if first < 2:
        raise ConfigError(f"decide: its first analysis of {env} has one seed, which gives no interval. Set `seeds: 5`.")
    if first > max_seeds:
        raise ConfigError(f"decide.max_seeds: is {max_seeds}, and {env} starts with {first} seeds. Raise it.")
    return [*range(first, max_seeds, first), max_seeds]


def design_of(test: SequentialTest) -> SequentialDesign:
    runs = [template.identity(template.seeds[0]) for template in test.templates]
    return SequentialDesign(test.seed_counts[0], test.seed_counts[-1], test.margin, runs)


def warnings_about(planned: list[SequentialTest], layout: Layout) -> Iterator[str]:
    envs_by_change: dict[str, list[str]] = {}
    for test in planned:
        design = design_of(test)
        for earlier in earlier_designs(layout, test.env):
            if change := design.change_from(earlier):
                envs_by_change.setdefault(change, []).append(test.env)
    for change, envs in envs_by_change.items():
        yield (
            f"decide: {change} after runs on {truncated_list(dict.fromkeys(envs))} had been looked at. The verdicts "
            "take the present settings as fixed from the start, so false claims are likelier than 5%. Say so in "
            "your paper."
        )
