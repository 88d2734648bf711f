"""Makes a run's ONNX file, and holds it against `predict`."""

import io
import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import onnx
import onnxruntime
import torch

from seedbed.config.spec import split_call
from seedbed.errors import UserError
from seedbed.runners.interface import ExportedPolicy
from seedbed.runners.sb3.envs.building import EnvPurpose, evaluation_envs
from seedbed.runners.sb3.envs.core import core_of
from seedbed.runners.sb3.envs.wrapper_stats import is_of_rewards
from seedbed.runners.sb3.evaluation.evaluate import import_as_in_training
from seedbed.runners.sb3.export.episodes import Decision, Tap, is_tie, record_decisions
from seedbed.runners.sb3.export.graph import NEXT, PolicyGraph
from seedbed.runners.sb3.model.agents import TrainedModel, load_trained, plain_class, prepare_torch, weights_are_finite
from seedbed.runners.sb3.randomness import derived_seed, own_generators
from seedbed.runners.sb3.spec import Sb3Spec
from seedbed.usercode.importing import import_object
from seedbed.variables import hide_variables

# The check cuts its episodes off, so that it crosses an episode's end on any env.
_STEPS, _LONGEST_EPISODE = 250, 100
_BATCH = 32
# Of a network's output. Two libraries add up a layer's terms in different orders.
_TOLERANCE = 1e-4
_OPSET = 18
_USE_THE_MODEL = "`seedbed.load` gives the model in Python."


def export_policy(spec: Sb3Spec, file: Path, metadata: dict[str, str]) -> ExportedPolicy:
    """See `PolicyRunner.export`."""
    prepare_torch(spec)
    import_as_in_training(spec)
    seed = derived_seed("export", spec.seed)
    tapped = replace(
        spec,
        wrappers=[f"{Tap.__module__}.{Tap.__name__}", *spec.wrappers],
        own_process=False,
        eval_max_episode_steps=min(spec.eval_max_episode_steps, _LONGEST_EPISODE),
    )
    with own_generators(seed):
        trained = load_trained(plain_class(spec.algo), file)
        _require_exportable(spec, trained)
        model = trained.model
        with closing(
            evaluation_envs(tapped, 1, seed, trained.statistics, trained.wrapper_stats, EnvPurpose.PROBE)
        ) as env:
            [tap] = core_of(env).get_attr("seedbed_tap", indices=0)
            _require_alike_players(tap)
            graph = PolicyGraph(model.policy, env, tap)
            decisions = record_decisions(model, env, tap, _STEPS)
        notes = _notes(spec, tap, graph)
        try:
            proto = _convert(graph, decisions[0].inputs | graph.memory)
            onnx.helper.set_model_props(proto, metadata | _described(spec, tap))
            proto.doc_string = "\n".join(notes)
            content = proto.SerializeToString()
            actions = _play(content, graph.memory, decisions)
        except Exception as error:  # The exporter and the runtime have many kinds, with pages of advice.
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise UserError(
                f"ONNX cannot hold its {type(model.policy).__name__} ({hide_variables(cause)[:300]}). Its networks "
                f"must use torch's operations alone, on any batch size, with no `if` on a value. {_USE_THE_MODEL}"
            ) from None
        for decision, action in actions:
            _require_same(model, graph.action_space, decision, action)
    inputs, outputs = ([_signature(each) for each in values] for values in (proto.graph.input, proto.graph.output))
    return ExportedPolicy(content, inputs, outputs, notes, len(decisions))


def _require_exportable(spec: Sb3Spec, trained: TrainedModel) -> None:
    if spec.vec_wrappers:
        raise UserError(
            f"its vector wrapper {split_call(spec.vec_wrappers[0])[0]} cannot be put into the file. Only `normalize` "
            f"and `frame_stack` can. {_USE_THE_MODEL}"
        )
    for path, _ in map(split_call, spec.wrappers):
        if not _changes_only_rewards(import_object(path)):
            raise UserError(
                f"its wrapper {path} cannot be put into the file. If it leaves rewards and episodes as they are, "
                f"train with it among the env's `wrappers`: the file then takes what it gives. {_USE_THE_MODEL}"
            )
    for name, values in trained.wrapper_stats.items():
        if not is_of_rewards(name, values):
            raise UserError(
                f"it sees through the trained statistics of the env's {name.split('/')[1]}, which cannot be put into "
                f"the file. Train with `normalize` in its place. {_USE_THE_MODEL}"
            )
    model = trained.model
    for owner, method in ((model, "predict"), (model.policy, "predict"), (model.policy, "obs_to_tensor")):
        function = getattr(owner, method)
        if function.__module__.partition(".")[0] not in ("stable_baselines3", "sb3_contrib", "seedbed"):
            raise UserError(
                f"your {function.__qualname__} cannot be put into the file. Do its work with torch, in the policy's "
                f"`_predict`. {_USE_THE_MODEL}"
            )
    if not weights_are_finite(model):
        raise UserError("it has diverged, and its weights are not finite. Choose another --seed, or --best.")


def _changes_only_rewards(wrapper: Any) -> bool:
    steps = (gym.RewardWrapper.step, gym.wrappers.NormalizeReward.step)
    return getattr(wrapper, "step", None) in steps and wrapper.reset is gym.Wrapper.reset


def _require_alike_players(tap: Tap) -> None:
    for player, space in tap.rows.padding.spaces.items() if tap.rows else ():
        if space != tap.own_spaces()[0]:
            raise UserError(
                f"the file has one observation space, and {player}'s is unlike the first player's. Pad the "
                f"observations in the function that makes the env, and train on that. {_USE_THE_MODEL}"
            )


def _notes(spec: Sb3Spec, tap: Tap, graph: PolicyGraph) -> list[str]:
    """What its user must know beside the inputs and outputs. Arguments stay out, as they may be paths or secrets."""
    notes = []
    if spec.env_wrappers:
        names = ", ".join(split_call(wrapper)[0] for wrapper in spec.env_wrappers)
        notes.append(f"Observations and actions are those of the env within its wrappers: {names}.")
    if tap.rows:
        notes.append("Each row of a batch is one player's move.")
        if tap.rows.padding.ids:
            notes.append(f"player counts from 0 through {', '.join(tap.rows.players)}.")
    for name in graph.memory:
        notes.append(f"{name} is zeros at an episode's start, and then the last {NEXT}{name}.")
    if not spec.eval_deterministic:
        notes.append(
            "The run was scored with sampled actions. The file takes the deterministic ones, so its score may differ."
        )
    return notes


def _described(spec: Sb3Spec, tap: Tap) -> dict[str, str]:
    found = {"algo": spec.algo, "env_source": spec.env_source or ""}
    if tap.rows:
        found["players"] = json.dumps(tap.rows.players)
    return found


def _convert(graph: PolicyGraph, inputs: dict[str, np.ndarray]) -> onnx.ModelProto:
    # The exporter takes an axis of size 1 for a constant.
    example = {name: torch.tensor(np.repeat(value, 2, axis=0)) for name, value in inputs.items()}
    batch = torch.export.Dim("batch")
    with _silence(), torch.no_grad():
        program: Any = torch.onnx.export(
            graph.eval(),
            kwargs={"inputs": example},
            input_names=list(example),
            output_names=graph.output_names(),
            dynamic_shapes={"inputs": {name: {0: batch} for name in example}},
            opset_version=_OPSET,
            verbose=False,
        )
    proto = program.model_proto
    _strip(proto)
    return proto


@contextmanager
def _silence() -> Iterator[None]:
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(logging.NOTSET)


def _strip(message: Any) -> None:
    """Removes the exporter's notes at any depth. They hold stack traces, with local paths and lines of source."""
    for field, value in message.ListFields():
        if field.name in ("metadata_props", "doc_string"):
            message.ClearField(field.name)
        elif field.message_type:
            for part in [value] if hasattr(value, "ListFields") else value:
                _strip(part)


def _play(content: bytes, blank: dict[str, np.ndarray], decisions: list[Decision]) -> list[tuple[Decision, Any]]:
    """The file's action for each decision, with the file's own memory. The last ones come again, as one batch."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    memories: dict[int, dict[str, np.ndarray]] = {}
    feeds, actions = [], []
    for decision in decisions:
        feeds.append(decision.inputs | (blank if decision.is_first else memories[decision.row]))
        action, *memory = session.run(None, feeds[-1])
        memories[decision.row] = dict(zip(blank, memory, strict=True))
        actions.append(action[0])
    batch = {name: np.concatenate([feed[name] for feed in feeds[-_BATCH:]]) for name in feeds[0]}
    return list(zip(decisions + decisions[-_BATCH:], [*actions, *session.run(None, batch)[0]], strict=True))


def _require_same(model: Any, space: Any, decision: Decision, action: np.ndarray) -> None:
    if space.dtype.kind == "f":
        scale = (space.high - space.low) / 2 if model.policy.squash_output else 1
        is_same = np.allclose(action, decision.action, rtol=_TOLERANCE, atol=_TOLERANCE * scale)
    else:
        is_same = np.array_equal(action, decision.action) or is_tie(model, decision, action)
    if not is_same:
        raise UserError(
            f"the file would take the action {action} where `predict` takes {decision.action}. Its networks may keep "
            f"state, draw random numbers or compute outside torch. {_USE_THE_MODEL}"
        )


def _signature(value: onnx.ValueInfoProto) -> str:
    tensor = value.type.tensor_type
    shape = ", ".join(str(axis.dim_param or axis.dim_value) for axis in tensor.shape.dim)
    return f"{value.name}: {onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)} [{shape}]"
