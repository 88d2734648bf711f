"""The resolve_config step."""

from seedbed.files import write_file
from seedbed.plan.jobs import ResolveConfig


def resolve_config(job: ResolveConfig) -> None:
    """Writes `config.resolved.yaml`, with the winner of each search that is over in its agent's place."""
    with job.publishing() as staged:
        text = job.text
        if job.searches:
            from seedbed.config.resolved import with_winners

            winners = {}
            for search in job.searches:
                staged.follow(search.last_decision_file())
                if choice := search.last_choice(job.layout.folder):
                    for each, settings in zip(search.envs, choice.winner_settings, strict=True):
                        winners[each.template.options.env, search.agent] = settings
                    for _, template in job.ablations:
                        if template.winner and template.winner.decision == search.last_decision():
                            tuned, _ = template.winner.of_ablation(choice, template.place)
                            winners[template.options.env, template.agent] = tuned.model_dump()
            text = with_winners(text, winners, {template.agent: full for full, template in job.ablations})
        write_file(staged.layout.resolved_config, text)
