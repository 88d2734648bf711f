"""Keeps curves over epochs or episodes off the axes of curves over env steps."""

from seedbed.stats.curves.bands import Bands

BY_COUNTER = " (by "


def by_counter(tag: str, counter: str | None) -> str:
    """The name under which a counter's curves go where others of their tag have another axis."""
    return f"{tag}{BY_COUNTER}{counter.lower()})" if counter else tag


def separate_axes(bands: Bands) -> list[tuple[str, str, str]]:
    """Gives each tag of an env one kind of step. Returns the env, agent and counter of the curves that were moved."""
    moved = []
    for env, by_tag in bands.items():
        for tag, by_agent in list(by_tag.items()):
            if len({band.counter for band in by_agent.values()}) < 2:
                continue
            for agent, band in list(by_agent.items()):
                if band.counter:
                    by_tag.setdefault(by_counter(tag, band.counter), {})[agent] = by_agent.pop(agent)
                    moved.append((env, agent, band.counter))
            if not by_agent:
                del by_tag[tag]
    return moved
