"""`seedbed policy`."""

from argparse import Namespace
from pathlib import Path

import seedbed
from seedbed.cli.experiment import experiment_of
from seedbed.errors import UserError, suggest
from seedbed.files import write_file
from seedbed.results.layout import Layout
from seedbed.results.loading import Results
from seedbed.results.record import read_run_record
from seedbed.runners.registry import policy_runner_for
from seedbed.usercode.modules import has_library

_PACKAGES = ("onnx", "onnxruntime", "onnxscript")


def policy(arguments: Namespace) -> None:
    """Writes a published run's policy as one ONNX file, once that has taken `predict`'s actions."""
    target: Path = arguments.output
    if target.suffix.lower() != ".onnx" or target.is_dir():
        raise UserError(f"-o {target}: must name an .onnx file, such as policy.onnx.")
    if not all(map(has_library, _PACKAGES)):
        raise UserError(f"Exporting needs Seedbed's `onnx` extra. Run `pip install {' '.join(_PACKAGES)}`.")
    layout = Layout(experiment_of(arguments).folder)
    env, agent = arguments.env, arguments.agent
    seeds = _seeds(layout, env, agent)
    seed = seeds[0] if arguments.seed is None else arguments.seed
    saved = Results(layout.folder).saved_policy(env, agent, seed, arguments.best)
    which = "best" if arguments.best else "final"
    run = f"{which} policy of {agent} on {env}, seed {seed}"
    if not saved.file.exists():
        raise UserError(f"{saved.file} is missing, so there is no {run}.")
    metadata = {
        "experiment": layout.folder.name,
        "env": env,
        "agent": agent,
        "seed": str(seed),
        "policy": which,
        "fingerprint": saved.fingerprint,
        "seedbed": seedbed.__version__,
    }
    try:
        with saved.code.in_use():
            exported = policy_runner_for(saved.spec).export(saved.spec, saved.file, metadata)
    except UserError as error:
        raise UserError(f"Cannot export {agent} on {env}: {error}") from None
    write_file(target, exported.content)

    print(f"Wrote {target}: the {run}. It agreed with predict on {exported.checked:,} actions.")
    for title, lines in (("input ", exported.inputs), ("output", exported.outputs)):
        for line in lines:
            print(f"  {title}  {line}")
    for note in exported.notes:
        print(note)


def _seeds(layout: Layout, env: str, agent: str) -> list[int]:
    """The seeds that the results have of an agent on an env, lowest first."""
    records = [record for run in layout.published_runs() if (record := read_run_record(layout.run(run)))]
    if not records:
        raise UserError(f"{layout.folder} has no finished run. Run snakemake first.")
    on_env = [record for record in records if record.env == env]
    if not on_env:
        raise UserError(f"{layout.folder} has no run on {env}. {suggest(env, [record.env for record in records])}")
    seeds = [record.seed for record in on_env if record.agent == agent]
    if not seeds:
        agents = [record.agent for record in on_env]
        raise UserError(f"{layout.folder} has no run of {agent} on {env}. {suggest(agent, agents)}")
    # An imported run's seed may be a name.
    return sorted(seeds, key=lambda seed: (isinstance(seed, str), seed))  # type: ignore[arg-type]
