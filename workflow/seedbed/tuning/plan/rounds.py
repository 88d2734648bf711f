"""A search as rounds of decisions and slots."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from seedbed.config.fingerprint import digest
from seedbed.metrics import Scale
from seedbed.plan.decisions import Round, RunAssignment, Slot, decision_file, known_rounds, next_key, recorded_choice
from seedbed.plan.templates import RunTemplate, SearchChoice
from seedbed.records import Record, as_plain, from_plain
from seedbed.results.layout import Layout
from seedbed.tuning.plan.own_trial import with_own_defaults
from seedbed.tuning.schedule import slots_per_round
from seedbed.tuning.state import TENTHS, SearchDesign, SearchFindings, SearchState


class DerivedKeys(Record, frozen=True):
    """Whether `normalize.gamma` and `env_seeds` follow a key of the space. The agent's own spec does not show it."""

    gamma: bool
    env_seeds: bool


class SearchedEnv(Record, frozen=True):
    """The agent on one env of a search, before it is tuned."""

    template: RunTemplate
    # The agent's resolved settings, and the env's entry, as plain data.
    settings: dict[str, Any]
    env: dict[str, Any]
    following: DerivedKeys
    # Of the score.
    tag: str
    scale: Scale

    @property
    def steps_in_a_tenth(self) -> int:
        return (self.template.spec.steps or 0) // TENTHS


class Search(Record, frozen=True, tag=True):
    """The Decider of one agent's trials, on one env or across several. The last round has no slots."""

    # An env's name, or "all".
    env: str
    agent: str
    store: str
    design: SearchDesign
    envs: list[SearchedEnv]
    seeds: list[int]

    @property
    def title(self) -> str:
        return f"tuning {self.agent} on {self.env}"

    @property
    def last_round(self) -> int:
        return len(slots_per_round(self.design))

    def settings_digest(self) -> str:
        """Names stay out, so a renamed agent keeps its search."""
        envs = []
        for each in self.envs:
            template = each.template
            # Only a start depends on the experiment's seeds.
            seed = template.seeds[0] if template.upstream or template.starts else 0
            scale = each.scale.range if len(self.envs) > 1 else None
            envs.append([template.identity(seed), each.following.gamma, each.tag, scale])
            if each.following.env_seeds:
                envs[-1].append("env_seeds")
        # Optuna's proposals follow the order of the keys.
        return digest(as_plain(["search", list(self.design.space), self.design, envs, self.seeds]))

    def last_decision(self) -> str:
        key = self.settings_digest()
        for number in range(1, self.last_round + 1):
            key = next_key(key, [number])
        return key

    def last_decision_file(self) -> Path:
        return decision_file(Path(self.store), self.last_decision())

    def slot_name(self, number: int, assignment: int, env: int) -> str:
        return f"round-{number}/{assignment * len(self.envs) + env}"

    def slots(self, folder: Path, number: int) -> list[Slot]:
        slots = []
        for assignment in range([*slots_per_round(self.design), 0][number]):
            for index, each in enumerate(self.envs):
                name, options = self.slot_name(number, assignment, index), each.template.options
                label = f"{options.env}/{self.agent}/tuning/{name}"
                # A trial that logs by itself has finished only if it logged the score's tag.
                score = options.score if self.design.restarts else None
                options = replace(options, label=label, evaluations=[], score=score, writers=[], save_every=None)
                slots.append(Slot(name, options, Layout(folder).live_trials(self.env, self.agent) / name))
        return slots

    def evidence(self, folder: Path, rounds: list[Round]) -> list[Any] | None:
        """The settings decide every trial. A decision keeps what it has read, so none reads a run again."""
        if rounds:
            return [len(rounds)]
        starts = [each.template.started(folder, each.template.spec, each.template.seeds[0]) for each in self.envs]
        return [] if all(starts) else None

    def decide(self, earlier: list[Round]) -> None:
        """Proposing needs Optuna."""
        return None

    def fill(self, folder: Path, earlier: list[Round], choice: Any) -> dict[str, RunAssignment]:
        chosen = from_plain(choice, SearchChoice)
        filled = {}
        for position, (assignment, specs) in enumerate(zip(chosen.state.assignments, chosen.specs, strict=True)):
            if isinstance(specs, str):
                continue
            for index, (each, plain) in enumerate(zip(self.envs, specs, strict=True)):
                template, seed = each.template, self.seeds[assignment.seed_index]
                spec = replace(template.sealed(plain), seed=seed, eval_every=each.steps_in_a_tenth)
                started = template.started(folder, spec, template.seeds[0])
                assert started is not None
                cut_at = assignment.tenths * each.steps_in_a_tenth if assignment.tenths < TENTHS else None
                name = f"{self.agent}/trial-{assignment.trial}"
                filled[self.slot_name(len(earlier), position, index)] = RunAssignment(
                    started, name, cut_at, may_crash=True
                )
        return filled

    def is_over(self, rounds: list[Round]) -> bool:
        return False

    def last_choice(self, folder: Path) -> SearchChoice | None:
        """None until the search is over."""
        choice = recorded_choice(Path(self.store), folder, self.last_decision())
        return None if choice is None else from_plain(choice, SearchChoice)

    def findings(self, folder: Path) -> SearchFindings:
        """The search as far as it has come."""
        choice = self.last_choice(folder)
        if choice is None and (rounds := known_rounds(self, folder)):
            choice = from_plain(rounds[-1].choice, SearchChoice)
        templates = [each.template for each in self.envs]
        return SearchFindings(
            env=self.env,
            envs=[template.options.env for template in templates],
            agent=self.agent,
            design=self.design,
            state=with_own_defaults(choice.state, self.envs[0].settings) if choice else SearchState(),
            seeds=self.seeds,
            steps=[template.spec.steps or 0 for template in templates],
        )
