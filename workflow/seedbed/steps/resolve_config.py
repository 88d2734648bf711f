"""The resolve_config step."""

from seedbed.files import write_file
from seedbed.plan.jobs import ResolveConfig


def resolve_config(job: ResolveConfig) -> None:
    """Writes `config.resolved.yaml`, with the winner of each search that is over in its agent's place."""
    layout = job.layout
    with job.stamping() as files:
        text = job.text
        if job.searches:
            from seedbed.config.resolved import with_winners

            winners = {}
            for search in job.searches:
                if choice := search.last_choice(layout.folder):
                    for each, settings in zip(search.envs, choice.winner_settings, strict=True):
                        winners[each.recipe.options.env, search.agent] = settings
                else:
                    # While that file is missing, the job stays due.
                    files.append(layout.decision(f"{search.last_decision()}-to-come"))
            text = with_winners(text, winners)
        write_file(layout.resolved_config, text)
        files.append(layout.resolved_config)
