"""Makes a saved model play as it did in training.

SB3's `load` builds a new policy from the settings, and gives it the saved weights. That is another policy once a
callback has replaced a layer, hooked it, pruned it or the like. The zip of such a model holds the policy whole.
"""

import io
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

import torch
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from torch.nn.modules import module as all_modules

from seedbed.errors import UserError
from seedbed.runners.sb3.model.blueprint import Blueprint, blueprint, first_change, without_hooks
from seedbed.runners.sb3.model.pickled_policy import policy_factory
from seedbed.runners.sb3.randomness import own_generators

_LONGEST_CAUSE = 300


class PolicyOutput(NamedTuple):
    """What a policy does with an observation."""

    # The class of each module that ran, and a mark for each hook that replaced a value.
    calls: list[str]
    # Each module's output, and the action.
    outputs: list[torch.Tensor]


def with_faithful_saving(algorithm: Any) -> Any:
    """A subclass of the algorithm whose `save` writes a zip that loads as the policy is, or raises UserError."""

    class Saving(algorithm):
        # A slot is not in __dict__, so neither `save` nor a checkpoint takes it along.
        __slots__ = ("_as_loaded", "taken_changes")

        def _setup_model(self) -> None:
            super()._setup_model()
            self._as_loaded = blueprint({"policy": self.policy})

        def policy_class_to_save(self) -> Any:
            """What `load` must call to get this policy. Raises UserError if there is no such thing."""
            return _policy_class_to_save(self, algorithm, self._as_loaded)

        def save(self, *args: Any, **kwargs: Any) -> None:
            with _policy_class(self, self.policy_class_to_save()):
                super().save(*args, **kwargs)

    Saving.__name__ = algorithm.__name__
    return Saving


def require_saveable(model: Any) -> None:
    """Raises the UserError that saving a run's model would raise."""
    if hasattr(model, "policy_class_to_save"):  # A fixed policy is saved as it came.
        model.policy_class_to_save()


def _policy_class_to_save(model: Any, algorithm: Any, as_loaded: Blueprint) -> Any:
    if all_modules._global_forward_hooks or all_modules._global_forward_pre_hooks:
        raise UserError(
            "callbacks: a forward hook on all of torch's modules cannot be saved with the policy, which would then "
            "play without it. Register it on the policy's own layers."
        )
    now = blueprint({"policy": model.policy})
    if now == as_loaded:
        return model.policy_class
    observation = model.observation_space.sample() if model._last_obs is None else model._last_obs
    candidates, errors = [model.policy_class], []
    try:
        whole = policy_factory(model.policy)
        # On a copy, since a hook may keep state.
        expected = trace_policy(whole().to(model.device), observation)
    except Exception as error:  # The user's objects raise what they like.
        errors.append(error)
        expected = trace_policy(model.policy, observation)
    else:
        # Hooks that only watch are better left out, with their callbacks and all that those hold.
        candidates.insert(without_hooks(now) == without_hooks(as_loaded), whole)
    for candidate in candidates:
        try:
            _require_same(expected, trace_policy(_saved_and_loaded(model, algorithm, candidate).policy, observation))
        except Exception as error:
            errors.append(error)
        else:
            return candidate
    cause = " ".join(f"{type(errors[0]).__name__}: {errors[0]}".split())[:_LONGEST_CAUSE]
    raise UserError(
        f"callbacks: {first_change(as_loaded, now) or 'the policy'} was changed after the model was built, and the "
        f"saved model would not play as this one does ({cause}). Keep files, locks and the env out of the hooks and "
        "of their callback, or make the change in a policy class of your own."
    )


@contextmanager
def _policy_class(model: Any, stand_in: Any) -> Iterator[None]:
    own, model.policy_class = model.policy_class, stand_in
    try:
        yield
    finally:
        model.policy_class = own


def _saved_and_loaded(model: Any, algorithm: Any, policy_class: Any) -> Any:
    archive = io.BytesIO()
    with _policy_class(model, policy_class):
        algorithm.save(model, archive)
    with own_generators(0):
        return algorithm.load(
            archive, device=model.device, custom_objects=without_replay_buffer(algorithm) | {"seed": None}
        )


def without_replay_buffer(algorithm: Any) -> dict[str, Any]:
    """Loads a model with no room set aside for a replay buffer. SB3 writes into it, so each load needs its own."""
    if not issubclass(algorithm, OffPolicyAlgorithm):
        return {}
    return {
        "buffer_size": 1,
        "replay_buffer_class": None,
        "replay_buffer_kwargs": {},
        "optimize_memory_usage": False,
        "n_steps": 1,
    }


def trace_policy(policy: Any, observation: Any) -> PolicyOutput:
    """Lets the policy act once, and leaves it as it was."""
    recorded = PolicyOutput([], [])

    def record_output(module: torch.nn.Module, _inputs: Any, output: Any) -> None:
        recorded.calls.append(type(module).__name__)
        if isinstance(output, torch.Tensor):
            recorded.outputs.append(output.clone())

    # A hook that clips, say, may leave this observation's values as they are.
    def run_hook(hook: Callable[..., Any], *arguments: Any) -> Any:
        if (result := hook(*arguments)) is not None:
            recorded.calls.append("a hook's result")
        return result

    with ExitStack() as undoing, own_generators(0):
        for module in policy.modules():
            undoing.callback(setattr, module, "training", module.training)
            for hooks in (module._forward_pre_hooks, module._forward_hooks):
                undoing.callback(hooks.update, dict(hooks))
                hooks.update({key: partial(run_hook, hook) for key, hook in hooks.items()})
            with suppress(RuntimeError):  # A scripted module takes no hooks.
                undoing.enter_context(module.register_forward_hook(record_output))
        actions, _ = policy.predict(observation, deterministic=True)
    recorded.outputs.append(torch.as_tensor(actions))
    return recorded


def _require_same(expected: PolicyOutput, found: PolicyOutput) -> None:
    if found.calls != expected.calls:
        raise ValueError("once loaded, it runs other layers or hooks")
    torch.testing.assert_close(
        found.outputs, expected.outputs, equal_nan=True, msg="once loaded, it gives other values"
    )
