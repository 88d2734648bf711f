"""The jobs of the runs that are not known yet: trials, tuned agents, stages and added seeds."""

from collections.abc import Callable

from seedbed.plan.decisions import Round, is_settled, known_rounds, published_runs
from seedbed.plan.interim_analyses import SequentialTest
from seedbed.plan.jobs import Decide, Job, PublishSlot, SlotJob, TrainSlot
from seedbed.plan.plan import Plan
from seedbed.plan.templates import DeferredRun, RunTemplate
from seedbed.tuning.plan.rounds import Search


class LateJobs:
    """Adds them to a graph through `add`, which takes a job and the outputs that it needs, and gives its own.

    `published` has the outputs after which each known run is published and scored, by the run's key.
    """

    def __init__(self, plan: Plan, add: Callable[[Job, list[str]], str], published: dict[str, list[str]]) -> None:
        self._folder = plan.layout.folder
        self._add_to_graph = add
        self._published = dict(published)
        # The outputs after which a search is over, by the name of its last decision.
        self._searched: dict[str, list[str]] = {}
        self._jobs: dict[str, Decide | SlotJob] = {}
        self._rounds_seen: dict[str, list[Round]] = {}
        # The titles of the deciders that have work to come.
        self.unsettled: list[str] = []
        # The searches' rounds that are known by now.
        self.trial_rounds: list[Round] = []

        for search in plan.searches:
            self._searched[search.last_decision()] = self._add_search(search)
        self.after_searches = [output for outputs in self._searched.values() for output in outputs]
        self.outputs = [each for recipe in plan.late for seed in recipe.seeds for each in self._of_run(recipe, seed)]
        self.outputs += [output for looks in plan.looks for output in self._add_looks(looks)]

    def _add(self, job: Decide | SlotJob, needs: list[str]) -> str:
        output = self._add_to_graph(job, list(dict.fromkeys(needs)))
        self._jobs[output] = job
        return output

    def _of_run(self, recipe: RunTemplate, seed: int) -> list[str]:
        """The outputs after which a run is published. It adds the jobs of one that is not known yet."""
        key = recipe.name(seed).key
        if key not in self._published:
            needs = self._of_run(recipe.upstream, seed) if recipe.upstream else []
            if recipe.winner:
                needs = needs + self._searched[recipe.winner.decision]
            self.unsettled.append(key)
            self._published[key] = self._add_slots(DeferredRun(recipe, seed), 0, needs)
        return self._published[key]

    def _add_search(self, search: Search) -> list[str]:
        known = known_rounds(search, self._folder)
        self.trial_rounds += known
        if search.last_choice(self._folder) is not None:
            return []
        recipes = [each.recipe for each in search.envs]
        needs = [
            each for recipe in recipes if recipe.upstream for each in self._of_run(recipe.upstream, recipe.seeds[0])
        ]
        if known:
            waiting = [name for name, filled in known[-1].filled.items() if filled.needs_training()]
            needs += [self._add(TrainSlot(str(self._folder), search, known[-1].number, name), []) for name in waiting]
        return self._add_rounds(search, len(known), needs)

    def _add_looks(self, looks: SequentialTest) -> list[str]:
        known = known_rounds(looks, self._folder)
        if is_settled(looks, known):
            return []
        needs = [output for recipe in looks.recipes for seed in recipe.seeds for output in self._of_run(recipe, seed)]
        keys = [run.name.key for run in looks.imported_runs] + [run.name.key for run in published_runs(known)]
        needs += [output for key in keys for output in self._published[key]]
        # An added seed of a stage starts from a run that no look waits for.
        for recipe in looks.recipes:
            if upstream := recipe.upstream:
                needs += [output for seed in upstream.seeds for output in self._of_run(upstream, seed)]
        return self._add_rounds(looks, len(known), needs)

    def _add_rounds(self, decider: Search | SequentialTest, first: int, needs: list[str]) -> list[str]:
        """Adds the decisions from `first` on with their slots, and gives the last one's output."""
        self.unsettled.append(decider.title)
        for number in range(first, decider.last_round + 1):
            decided = self._add(Decide(str(self._folder), decider, number), needs)
            needs = [decided, *self._add_slots(decider, number, [decided])]
        return needs

    def _add_slots(self, decider: Search | SequentialTest | DeferredRun, number: int, needs: list[str]) -> list[str]:
        outputs = []
        for slot in decider.slots(self._folder, number):
            output = self._add(TrainSlot(str(self._folder), decider, number, slot.name), needs)
            if slot.publication:
                output = self._add(PublishSlot(str(self._folder), decider, number, slot.name), [output])
            outputs.append(output)
        return outputs

    def is_idle(self, output: str) -> bool:
        """Whether a job that is ready to start has no work, as the decisions before it have turned out."""
        job = self._jobs.get(output)
        if job is None:
            return False
        decider = job.decider
        rounds = self._rounds_seen.get(decider.title, [])
        if job.round >= len(rounds) and not is_settled(decider, rounds):
            rounds = self._rounds_seen[decider.title] = known_rounds(decider, self._folder)
        if job.round >= len(rounds):
            return is_settled(decider, rounds)
        if isinstance(job, Decide):
            return False
        filled = rounds[job.round].filled.get(job.slot)
        return filled is None or (isinstance(job, TrainSlot) and not filled.needs_training())
