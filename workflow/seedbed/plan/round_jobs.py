"""The jobs of the runs that come in rounds: a game's members, a search's trials, added seeds, and deferred runs.

The graph has a job for every slot that a decision may fill. Once the decision is made, the jobs without work are idle,
and no other job waits for them.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from seedbed.errors import UserError
from seedbed.plan.decisions import Round, Slot, is_settled, known_rounds, published_runs
from seedbed.plan.interim_analyses import SequentialTest
from seedbed.plan.jobs import AnyDecider, Decide, Job, PlayPayoffs, PublishSlot, SlotJob, TrainSlot
from seedbed.plan.plan import Plan
from seedbed.plan.templates import DeferredRun, RunTemplate
from seedbed.selfplay.plan.rounds import PlannedGame
from seedbed.tuning.plan.rounds import Search


@dataclass(frozen=True, eq=False)
class Node:
    """A job in the graph."""

    job: Job
    # The jobs that must end first.
    needs: list["Node"]
    due: bool


class RoundJobs:
    """Adds the jobs of a plan's rounds to a graph.

    :param add: adds a job that waits for the given ones
    :param publishers: the jobs after which each known run is published, by the run's key. Deferred runs are added
    """

    def __init__(self, plan: Plan, add: Callable[[Job, list[Node]], Node], publishers: dict[str, list[Node]]) -> None:
        self._layout = plan.layout
        self._folder = plan.layout.folder
        self._add = add
        self._publishers = publishers
        # The jobs after which a search is over, by the name of its last decision.
        self._after_search: dict[str, list[Node]] = {}
        # The jobs that each decision may leave idle, until it is made.
        self._dependents: dict[Node, list[Node]] = {}
        # The rounds of games and searches that are known by now.
        self.known: list[Round] = []
        # The titles of the searches, deferred runs and sequential tests that have work to come.
        self.unsettled: list[str] = []
        # The keys of the runs that are not known yet.
        self.deferred_runs: set[str] = set()
        self.idle: set[Node] = set()

        for search in plan.searches:
            self._after_search[search.last_decision()] = self._add_search(search)
        self.after_searches = [node for nodes in self._after_search.values() for node in nodes]
        for template in plan.deferred:
            self._of_runs(template, template.seeds)
        self.after_added_seeds = [node for test in plan.sequential_tests for node in self._add_sequential_test(test)]
        self.after_game = {game.key: self._add_game(game) for game in plan.games}

    def with_work(self, nodes: list[Node]) -> list[Node]:
        """Those of these jobs that no decision has left idle by now."""
        for node in nodes:
            if node in self._dependents and node.job.output.exists():
                # An error here would cancel every job. The slots' own jobs meet it too, and say so.
                with suppress(OSError, UserError):
                    self.idle.update(self._left_idle(node))
        return [node for node in nodes if node not in self.idle]

    def _left_idle(self, decision: Node) -> Iterator[Node]:
        """Asked once for each decision: a slot that has started must stay in the graph when its run ends."""
        assert isinstance(decision.job, Decide)
        decider, number = decision.job.decider, decision.job.round
        dependents = self._dependents.pop(decision)
        rounds = known_rounds(decider, self._folder, number)
        for node in dependents:
            job = node.job
            assert isinstance(job, Decide | SlotJob)
            if job.round >= len(rounds):
                if is_settled(decider, rounds):
                    yield node
            elif isinstance(job, SlotJob):
                filled = rounds[job.round].filled.get(job.slot)
                if filled is None or (isinstance(job, TrainSlot) and not filled.needs_training()):
                    yield node

    def _of_runs(self, template: RunTemplate, seeds: list[int]) -> list[Node]:
        """The jobs after which these runs are published. It adds the jobs of those that are not known yet."""
        for seed in seeds:
            key = template.name(seed).key
            if key in self._publishers:
                continue
            needs = self._of_runs(template.upstream, [seed]) if template.upstream else []
            if template.winner:
                needs += self._after_search[template.winner.decision]
            self.unsettled.append(key)
            self.deferred_runs.add(key)
            slot = template.slot(self._folder, seed)
            self._publishers[key] = self._add_slot(DeferredRun(template, seed), 0, slot, needs)[-1:]
        return [node for seed in seeds for node in self._publishers[template.name(seed).key]]

    def _add_search(self, search: Search) -> list[Node]:
        known = known_rounds(search, self._folder)
        self.known += known
        if search.last_choice(self._folder) is not None:
            return []
        self.unsettled.append(search.title)
        needs = []
        for template in (each.template for each in search.envs):
            if template.upstream:
                needs += self._of_runs(template.upstream, template.seeds[:1])
        return self._add_rounds(search, known, needs)

    def _add_sequential_test(self, test: SequentialTest) -> list[Node]:
        known = known_rounds(test, self._folder)
        if is_settled(test, known):
            return []
        needs = []
        for template in test.templates:
            needs += self._of_runs(template, template.seeds)
            if template.upstream:  # An added seed of a stage starts from a run that is not in the test.
                needs += self._of_runs(template.upstream, template.upstream.seeds)
        for key in [run.name.key for run in test.imported_runs] + [run.name.key for run in published_runs(known)]:
            needs += self._publishers[key]
        self.unsettled.append(test.title)
        return self._add_rounds(test, known, needs)

    def _add_game(self, game: PlannedGame) -> list[Node]:
        """Returns the jobs after which all of the game is in the store."""
        if game.is_published(self._layout):
            return []
        known = known_rounds(game, self._folder)
        self.known += known
        return self._add_rounds(game, known, [])

    def _add_rounds(self, decider: AnyDecider, known: list[Round], needs: list[Node]) -> list[Node]:
        """Adds what is left of a decider's rounds, and returns the jobs after which all are over.

        :param needs: what the first decision that has yet to be made waits for
        """
        folder = str(self._folder)
        decisions: list[Node] = []
        payoffs: list[Node] = []
        for number in range(decider.last_round + 1):
            slots = self._open_slots(decider, known, number)
            # Planning can work out a game's decision, but its members must not train before it is recorded.
            if number >= len(known) or (slots and not known[number].file.exists()):
                decision = self._add(Decide(folder, decider, number), needs)
                trained = [node for slot in slots for node in self._add_slot(decider, number, slot, [decision])]
                for earlier in decisions:
                    self._dependents[earlier] += [decision, *trained]
                self._dependents[decision] = list(trained)
                decisions.append(decision)
                needs = [decision, *trained]
            else:
                needs = needs + [node for slot in slots for node in self._add_slot(decider, number, slot, [])]
            if isinstance(decider, PlannedGame):
                shares = decider.unplayed_shares(known, number)
                played = [self._add(PlayPayoffs(folder, decider, number, share), needs) for share in shares]
                payoffs += played
                if decider.decides_by_payoffs:
                    needs = needs + played
        # Snakemake looks again only at the jobs that wait for a decision directly.
        return [*decisions, *needs, *payoffs]

    def _open_slots(self, decider: AnyDecider, known: list[Round], number: int) -> list[Slot]:
        """The slots of a round that may have to train."""
        if number >= len(known):
            return decider.slots(self._folder, number)
        if number < len(known) - 1:
            return []  # The decision after it has all that it needs of them.
        # A known run with a publication has the jobs of any other run.
        return [each.slot for each in known[-1].filled.values() if not each.slot.publication and each.needs_training()]

    def _add_slot(self, decider: AnyDecider, number: int, slot: Slot, needs: list[Node]) -> list[Node]:
        folder = str(self._folder)
        trained = self._add(TrainSlot(folder, decider, number, slot.name), needs)
        if slot.publication is None:
            return [trained]
        return [trained, self._add(PublishSlot(folder, decider, number, slot.name), [*needs, trained])]
