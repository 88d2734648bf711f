"""What the rules need to know, so that they hold no logic themselves."""

import os
import shlex
import sys
from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import seedbed
from seedbed.bundle import bundled
from seedbed.config.experiment import load_experiment
from seedbed.errors import UserError
from seedbed.files import read_json, read_json_or
from seedbed.logs.discovery import MERGED_NAME
from seedbed.pipeline.batches import plan_batches
from seedbed.pipeline.job import explain
from seedbed.pipeline.layout import RUN_CSVS, TABLES, Layout
from seedbed.pipeline.plan import Plan, plan_experiment
from seedbed.pipeline.plan_files import prepare_store, write_plan
from seedbed.pipeline.precheck import precheck
from seedbed.selfplay.schedule import BATCHES, members_of_round
from seedbed.store.run import StoredRun

_MOST_FAILED_SUBMISSIONS = 5


class JobGraph:
    """A cluster job parses the Snakefile again. It gets no plan, so that edits made while it queued cannot reach it."""

    tables = TABLES
    events_file = MERGED_NAME
    run_csvs = RUN_CSVS
    plot_threads = min(4, os.cpu_count() or 1)

    def __init__(self, workflow: Any) -> None:
        self.workflow = workflow
        self.plan = self._plan() if workflow.is_main_process else None
        self.layout = self.plan.layout if self.plan else Layout(Path("results/unused"))
        self.runs = {run.path: run for run in self.plan.runs} if self.plan else {}
        self.games = self.plan.games if self.plan else {}
        self._game = cache(lambda folder: read_json(Path(folder) / "game.json"))
        self.stored = {run.source["stored"]: run for run in reversed(self.plan.trained)} if self.plan else {}
        self.out, self.work = (_literal(folder) for folder in (self.layout.folder, self.layout.work))
        self.formats = self.plan.experiment.config.analysis.formats if self.plan else ["png"]
        self.conda = str(bundled("envs/seedbed.yaml"))
        self.python = self._python()
        if self.plan and workflow.resource_settings.nodes is not None:
            # The default profile's `cores` would cap a cluster job's threads at the login node's cores.
            workflow.register_resource("_cores", None)

    def _plan(self) -> Plan:
        files = [Path(os.path.relpath(file)) for file in self.workflow.overwrite_configfiles] or [
            self._default_config()
        ]
        try:
            plan = plan_experiment(load_experiment(files, dict(self.workflow.config_settings.config)))
            if plan.experiment.config.precheck:
                precheck(plan)
            write_plan(plan)
        except (UserError, OSError) as error:
            # Snakemake would bury an exception under a traceback.
            print(explain(error) or error, file=sys.stderr, flush=True)
            os._exit(1)
        for warning in plan.warnings:
            print(f"Warning: {warning}", file=sys.stderr)
        return plan

    def _default_config(self) -> Path:
        beside_snakefile = Path(self.workflow.main_snakefile).with_name("config.yaml")
        return (
            Path("config.yaml") if Path("config.yaml").exists() or not beside_snakefile.exists() else beside_snakefile
        )

    def _python(self) -> str:
        if "CONDA" not in {method.name for method in self.workflow.deployment_settings.deployment_method}:
            return shlex.quote(sys.executable)
        # The conda env gets this package alone, not the other packages that lie beside it.
        link = Path(".snakemake/seedbed-package/seedbed").absolute()
        if self.plan and link.resolve() != Path(seedbed.__file__).resolve().parent:
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(Path(seedbed.__file__).resolve().parent)
        return f"PYTHONPATH={shlex.quote(str(link.parent))}${{PYTHONPATH:+:$PYTHONPATH}} python"

    def command(self, script: str, heavy: bool = False) -> Callable[[Any], str]:
        text = f"{self.python} -P {shlex.quote(str(bundled(f'workflow/scripts/{script}.py')))}"
        return lambda wildcards: text + " --on-cluster" * (heavy and self.workflow.remote_exec)

    def folder(self, _wildcards: Any) -> str:
        return str(self.layout.folder)

    def start(self) -> None:
        if self.plan:
            prepare_store(self.plan)

    def farewell(self) -> str:
        report = self.layout.folder / "report.html"
        return f"Done. Open {report}" if report.exists() else "Done."

    def trained_marker(self, wildcards: Any) -> list[str]:
        source = self.runs[wildcards.run].source
        return [f"{source['stored']}/done"] if "stored" in source else []

    @cached_property
    def batches(self) -> dict[str, list[str]]:
        """Not before Snakemake builds its graph, when the user's own rules are known."""
        return plan_batches(self.plan, self.workflow) if self.plan else {}

    def batch_sources(self, wildcards: Any) -> list[str]:
        return [f"{self.layout.work}/runs/{path}/source.json" for path in self.batches[wildcards.batch]]

    def finished_runs(self, _wildcards: Any) -> list[str]:
        files = [str(self.layout.batch_marker(name)) for name in self.batches]
        batched, work, out = set().union(*self.batches.values()), self.layout.work, self.layout.folder
        for path, run in self.runs.items():
            files += [] if path in batched else [f"{work}/runs/{path}/points.npz", f"{out}/runs/{path}/scalars.csv"]
            files += [f"{work}/runs/{path}/evaluation.json"] if run.spec else []
        return files + [str(self.layout.game_work(path) / "exported.json") for path in self.games]

    def videos(self, _wildcards: Any) -> list[str]:
        return [str(self.layout.videos_index)] if self.plan and self.plan.experiment.config.video else []

    def _members(self, wildcards: Any, rounds: range) -> list[str]:
        game = self._game(wildcards.game)
        return [f"{wildcards.game}/{member.file}" for number in rounds for member in members_of_round(game, number)]

    def _payoffs(self, wildcards: Any, rounds: range) -> list[str]:
        return [
            f"{wildcards.game}/round-{number}/payoffs-{batch}.json" for number in rounds for batch in range(BATCHES)
        ]

    def before_member(self, wildcards: Any) -> list[str]:
        earlier = range(int(wildcards.round))
        needs_payoffs = self._game(wildcards.game)["method"] == "nash"
        return self._members(wildcards, earlier) + self._payoffs(wildcards, earlier) * needs_payoffs

    def before_payoffs(self, wildcards: Any) -> list[str]:
        return self._members(wildcards, range(int(wildcards.round) + 1))

    def whole_game(self, wildcards: Any) -> list[str]:
        rounds = range(read_json(Path(wildcards.game) / "rounds.json") + 1)
        return self._members(wildcards, rounds) + self._payoffs(wildcards, rounds)

    def _wanted(self, wildcards: dict[str, str]) -> dict[str, Any]:
        if "stored" in wildcards:
            planned = self.stored.get(wildcards["stored"])
            return (
                planned.options if planned and planned.options else StoredRun(Path(wildcards["stored"])).options()
            ).resources
        roles = self._game(wildcards["game"])["roles"]
        return roles[int(wildcards.get("side", 0))]["options"]["resources"]

    def threads(self, wildcards: Any, attempt: int) -> int:
        named = dict(wildcards.items())
        if attempt > _MOST_FAILED_SUBMISSIONS and self.plan:
            job = f"member-{named['side']}-{named['slot']}" if "side" in named else f"payoffs-{named.get('batch')}"
            stem = f"{named['stored']}/done" if "stored" in named else f"{named['game']}/round-{named['round']}/{job}"
            if attempt > read_json_or(Path(f"{stem}.attempts"), {}).get("started", 0) + _MOST_FAILED_SUBMISSIONS:
                raise UserError(
                    "Cluster jobs keep failing before Seedbed starts. See the scheduler's logs in .snakemake/."
                )
        return int(self._wanted(named).get("threads", 1)) if "batch" not in named else 1

    def resources(self) -> dict[str, Callable[..., Any]]:
        """A function for each resource that any agent sets. Other agents get the profile's default."""
        if self.plan:
            wanted = [each.settings.resources for each in [*self.plan.experiment.pairings, *self.plan.experiment.roles]]
        else:
            # The scheduler has granted the rest; these also shape the job step inside the allocation.
            wanted = [dict.fromkeys(["cpus_per_task", "cpus_per_gpu", "gpu", "gres"])]
        defaults = self.workflow.resource_settings._parsed_default_resources

        def resource(name: str) -> Callable[..., Any]:
            def value(wildcards: Any, **context: Any) -> Any:
                own = self._wanted(dict(wildcards.items())).get(name)
                if own is None and name in defaults:
                    return defaults[name].evaluate(wildcards, **context).value
                # Snakemake cannot leave a size unset for some of a rule's jobs.
                return 1000 if own is None and name.startswith(("mem", "disk")) else own

            return value

        return {name: resource(name) for each in wanted for name in each if name != "threads"}


def _literal(path: Path) -> str:
    return str(path).replace("{", "{{").replace("}", "}}")
