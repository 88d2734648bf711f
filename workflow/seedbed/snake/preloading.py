"""Which libraries the fork server imports for a study."""

from seedbed.engines import registry
from seedbed.plan.plan import Plan

_FOR_EVERY_RUN = ["seedbed.training.trainer", "seedbed.training.precheck"]
# Torch's optimisers import it as the first one is made.
_TORCH_COMPILER = "torch._dynamo"


def modules_to_preload(plan: Plan) -> list[str]:
    """What the study's runs import before any code of the user's has a say."""
    specs = [run.spec for run in plan.runs_to_try()] + [role.spec for each in plan.games for role in each.game.roles]
    modules = list(_FOR_EVERY_RUN)
    for engine, algo in sorted({(spec.engine, spec.algo) for spec in specs if not spec.is_fixed}):
        if engine != registry.SB3:
            modules.append(registry.class_path(engine, algo).rpartition(".")[0])
        # On any engine, torch's own Adam holds the state of the entropy coefficient.
        if engine == registry.SB3 or algo in ("sac", "tqc"):
            modules.append(_TORCH_COMPILER)
    return list(dict.fromkeys(modules))
