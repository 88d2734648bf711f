"""Refuses an experiment that would publish equal command lines as different things, or has keys that reach no run."""

from seedbed.config.experiment import Experiment, Pairing
from seedbed.config.fingerprint import digest
from seedbed.config.schema.envs import Env
from seedbed.config.validation import ConfigError
from seedbed.runners.command.placeholders import placeholders_in
from seedbed.runners.command.spec import CommandSpec

# These keys of an env take effect only where Seedbed builds it.
_FOR_BUILT_ENVS = ("own_process", "batched", "replay", "info", "tests", "evaluation", "env_seeds")


def check_commands(own: list[Pairing], experiment: Experiment) -> None:
    by_line: dict[str, Pairing] = {}
    for pairing in own:
        spec = CommandSpec.of(pairing.spec)
        _require_seed(pairing, spec, experiment)
        line = digest([spec.words(spec.values() | {"seed": 0}), spec.params])
        _refuse_same_line(pairing, by_line.setdefault(line, pairing))
    built = {
        each.env_name for each in experiment.pairings if each.settings.policy or not isinstance(each.spec, CommandSpec)
    }
    for name, env in {each.env_name: each.env for each in own if each.env_name not in built}.items():
        _refuse_unused_keys(name, env)


def _require_seed(pairing: Pairing, spec: CommandSpec, experiment: Experiment) -> None:
    if "seed" in placeholders_in(spec.command):
        return
    fix = "Add it to the command, as in `--seed {seed}`"
    if len(pairing.settings.seeds or []) > 1:
        raise ConfigError(f"{pairing.place}.command: has no {{seed}}, so all seeds would be the same run. {fix}.")
    for key, is_used in (("tune", experiment.config.agents[pairing.entry].tune), ("decide", experiment.config.decide)):
        if is_used:
            raise ConfigError(f"{pairing.place}.command: has no {{seed}}, and `{key}` needs several seeds. {fix}.")


def _refuse_same_line(pairing: Pairing, first: Pairing) -> None:
    start = (
        f"{pairing.place}.command: {pairing.agent_name} on {pairing.env_name} would run the same command line as "
        f"{first.agent_name} on {first.env_name}"
    )
    if _task(pairing.env) != _task(first.env):
        fix = "Tell the script its env" if CommandSpec.of(pairing.spec).env else "Add {env} to the command, or tell it"
        raise ConfigError(f"{start}. {fix} by `params` under `per_env`.")
    if pairing.spec.steps != first.spec.steps:
        raise ConfigError(f"{start}, though their `steps` differ. Add {{steps}} to the command.")


def _task(env: Env) -> list[object]:
    return [env.source, env.kwargs, env.wrappers]


def _refuse_unused_keys(name: str, env: Env) -> None:
    defaults = Env()
    unused = [key for key in _FOR_BUILT_ENVS if getattr(env, key) != getattr(defaults, key)]
    if env.preset not in (None, "none"):
        unused.append("preset")
    if unused:
        raise ConfigError(
            f"envs.{name}.{unused[0]}: only scripts use this env, and they build it themselves. Remove it."
        )
