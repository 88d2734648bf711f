"""The step behind `seedbed try`: a brief run through every stage, measured."""

from seedbed.errors import UserError
from seedbed.process.script import heavy_imports, prepare_libraries
from seedbed.runners.sb3.meters import PeakMemory, unhindered_seconds
from seedbed.runners.sb3.smoke_test.costs import Costs
from seedbed.status import Status
from seedbed.steps.own_code import training_code
from seedbed.store.run import StoredRun


def try_run(run: StoredRun) -> Costs:
    """Trains the run briefly, and plays its final evaluation and its tests."""
    started = unhindered_seconds()
    prepare_libraries(run.spec().torch_threads)
    with heavy_imports():
        from seedbed.runners.sb3.playing.evaluation import final_evaluation
        from seedbed.runners.sb3.smoke_test.brief_trainer import BriefTrainer

    with training_code(run) as guard, PeakMemory() as memory:
        trainer = BriefTrainer(run, memory, guard)
        trainer.train()
        result = run.require_result()
        if result.status == Status.DIVERGED:
            raise UserError(f"The weights were no longer finite at step {result.steps}. Lower the learning rate.")
        for request in run.options().evaluations:
            final_evaluation(trainer.evaluation.spec, run.folder, request)
    return trainer.costs(started, result.warnings)
