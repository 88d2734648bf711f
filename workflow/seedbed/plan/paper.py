"""Checks the names in the config's `paper` section before anything trains."""

from seedbed.analysis.choosing import chosen_agents, chosen_envs, chosen_metric
from seedbed.analysis.study import EnvSettings, Study
from seedbed.config.models import Config
from seedbed.config.paper_parts import PaperPart
from seedbed.config.validation import ConfigError
from seedbed.errors import UserError, suggest
from seedbed.store.user_code import is_installed


def check_paper(config: Config, study: Study) -> None:
    envs = study.envs | dict.fromkeys(config.games, EnvSettings())
    agents = [*study.agents, *(role for game in config.games.values() for role in game.roles)]
    parts: dict[str, PaperPart] = {f"figures.{name}": part for name, part in config.paper.figures.items()}
    parts |= {f"tables.{name}": part for name, part in config.paper.tables.items()}
    for place, part in parts.items():
        try:
            chosen_metric(part.metric, study.metric_names())
            chosen_envs(part.envs, envs)
            chosen_agents(part.agents, agents, study.sweep_points)
        except UserError as error:
            raise ConfigError(f"paper.{place}.{error}") from None
    for name, figure in config.paper.figures.items():
        module = figure.kind.partition(".")[0]
        if figure.is_users and not is_installed(module):
            raise ConfigError(
                f"paper.figures.{name}.kind: there is no module {module}. Put {module}.py beside the config."
            )
    known = list(dict.fromkeys([*agents, *(point.entry for point in study.sweep_points.values())]))
    for agent in config.analysis.colors:
        if agent not in known:
            raise ConfigError(f"analysis.colors: {agent} is no agent. {suggest(agent, known)}")
