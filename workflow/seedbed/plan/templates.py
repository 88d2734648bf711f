"""An agent on an env, ready to give the run of any seed once what it builds on is known."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seedbed.config.fingerprint import digest, fingerprint
from seedbed.config.spec import RunSpec
from seedbed.plan.decisions import Publication, Round, RunAssignment, Slot, recorded_choice
from seedbed.plan.runs import Requests, RunName, StoredSource, TrainedRun
from seedbed.records import Record, from_plain
from seedbed.results.finished import finished_run
from seedbed.results.layout import Layout
from seedbed.runners.registry import AnySpec, load_spec
from seedbed.store.run import RunOptions
from seedbed.tuning.state import SearchState

if TYPE_CHECKING:
    from seedbed.config.schema.agents import AgentSettings


class SearchChoice(Record, frozen=True):
    """What a decision of a search records. Its specs lack what the plan adds: the seed, and the hashes of files."""

    state: SearchState
    # For each assignment, a spec for each env; or why its values cannot be resolved.
    specs: list[list[dict[str, Any]] | str]
    # The winner's spec and resolved settings on each env, once there is one.
    winner_specs: list[dict[str, Any]]
    winner_settings: list[dict[str, Any]]


class Winner(Record, frozen=True):
    """Where a tuned agent's settings will be."""

    # The name of the search's last decision, and the env's place among the search's.
    decision: str
    index: int
    # For an ablation of the tuned agent: its own resolved settings, and the env's entry, as plain data.
    ablated: tuple[dict[str, Any], dict[str, Any]] | None = None

    def of_ablation(self, choice: SearchChoice, place: str) -> "tuple[AgentSettings, RunSpec]":
        """The ablation with the values that won. They come last, so that derived defaults follow both."""
        from seedbed.config.schema.envs import Env  # Slow to import, and few jobs need them.
        from seedbed.config.trials import with_values

        assert self.ablated and choice.state.winner is not None
        settings, env = self.ablated
        values = choice.state.values_of(choice.state.winner, len(choice.winner_specs))
        return with_values(settings, Env.model_validate(env), values, place)


class RunTemplate(Record, frozen=True):
    spec: AnySpec
    options: RunOptions
    requests: Requests
    # The agent's entry in the config, for messages.
    place: str
    store: str
    # The seeds that it trains in any case.
    seeds: list[int]
    # The `init_from` of each seed, if the agent starts from files.
    starts: dict[int, dict[str, Any]]
    # The agent whose runs it starts from, and the file of their model.
    upstream: "RunTemplate | None" = None
    upstream_model: str = ""
    winner: Winner | None = None

    @property
    def agent(self) -> str:
        return self.options.agent

    @property
    def is_deferred(self) -> bool:
        """Whether its runs are known only after others have ended."""
        return self.upstream is not None or self.winner is not None

    def name(self, seed: int) -> RunName:
        return RunName(self.options.env, self.options.agent, seed)

    def identity(self, seed: int) -> str:
        """Names all that decides a seed's run, whether or not that is known yet."""
        upstream = [self.upstream.identity(seed), self.upstream_model] if self.upstream else None
        return digest([self.own_run(seed).stored.fingerprint, upstream, self.winner and self.winner.decision])

    def own_run(self, seed: int) -> TrainedRun:
        """The run by the agent's own settings, with no search and no stage."""
        return self._run_of(replace(self.spec, seed=seed, init_from=self.starts.get(seed)))

    def run(self, folder: Path, seed: int) -> TrainedRun | None:
        """None until the agent's search is over, and the run that it starts from has ended."""
        spec = self.spec
        if self.winner is not None:
            choice = recorded_choice(Path(self.store), folder, self.winner.decision)
            if choice is None:
                return None
            chosen = from_plain(choice, SearchChoice)
            won = chosen.winner_specs[self.winner.index]
            if self.winner.ablated:
                won = self.winner.of_ablation(chosen, self.place)[1].to_dict()
            spec = self.sealed(won)
        started = self.started(folder, replace(spec, seed=seed), seed)
        return self._run_of(started) if started else None

    def sealed(self, spec: dict[str, Any]) -> RunSpec:
        """A spec that a search has chosen, with this agent's files and code."""
        return replace(load_spec(spec), depends_on=self.spec.depends_on, code_hash=self.spec.code_hash)

    def started(self, folder: Path, spec: RunSpec, seed: int) -> RunSpec | None:
        """The spec with the starting policy of this seed, or None until they exist."""
        if self.upstream is None:
            return replace(spec, init_from=self.starts.get(seed))
        before = self.upstream.run(folder, seed)
        if before is None:
            return None
        finished = finished_run(before.stored, Layout(folder).run(before.name.key))
        if finished is None:
            return None
        model = finished.folder / self.upstream_model
        # A saved policy may also hold times, so its run stands in for the hash of its content.
        content = digest([before.stored.fingerprint, finished.outcome.digest, self.upstream_model])
        return replace(spec, init_from={"member": {"path": str(model), "sha256": content}})

    def _run_of(self, spec: RunSpec) -> TrainedRun:
        source = StoredSource(str(Path(self.store, fingerprint(spec))), self.options.code)
        return TrainedRun(self.name(spec.seed), source, spec, self.options, self.requests, self.place)

    def slot(self, folder: Path, seed: int) -> Slot:
        """The place of a run that is not known yet, or that a decision may ask for."""
        name = self.name(seed)
        live = Layout(folder).live / name.key
        return Slot(name.key, self.options, live, Publication(name, self.requests, self.place))


class DeferredRun(Record, frozen=True, tag=True):
    """The Decider of one run of a tuned agent or a stage. It has one round, and nothing to choose."""

    template: RunTemplate
    seed: int

    @property
    def store(self) -> str:
        return self.template.store

    @property
    def title(self) -> str:
        return self.template.name(self.seed).key

    @property
    def last_round(self) -> int:
        return 0

    def settings_digest(self) -> str:
        return self.template.identity(self.seed)

    def slots(self, folder: Path, number: int) -> list[Slot]:
        return [self.template.slot(folder, self.seed)]

    def evidence(self, folder: Path, rounds: list[Round]) -> list[Any] | None:
        return [] if self.template.run(folder, self.seed) else None

    def decide(self, earlier: list[Round]) -> bool:
        return True

    def fill(self, folder: Path, earlier: list[Round], choice: Any) -> dict[str, RunAssignment]:
        run = self.template.run(folder, self.seed)
        return {run.name.key: RunAssignment(run.spec)} if run else {}

    def is_over(self, rounds: list[Round]) -> bool:
        return False


def known_runs(templates: list[RunTemplate], folder: Path) -> list[TrainedRun]:
    """The runs of the templates' own seeds whose specs are known by now.

    :param folder: the experiment's results folder.
    """
    return [run for template in templates for seed in template.seeds if (run := template.run(folder, seed))]


def first_seeds(given: list[int], count: int) -> list[int]:
    """The given seeds, and then those that follow the largest, up to `count` in all."""
    return [*given, *range(max(given) + 1, max(given) + 1 + count - len(given))][:count]
