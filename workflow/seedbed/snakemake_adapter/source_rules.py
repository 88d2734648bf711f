"""Runs the user's own rules that make the files of `imports`.

Only those files can say which runs there are, and the plan must know them all. So these rules get a pass of their
own through Snakemake, and the experiment is planned after it.
"""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from snakemake.io import is_callable, is_flagged
from snakemake.logging import logger

from seedbed.bundle import workflow_file
from seedbed.config.experiment import Experiment
from seedbed.console import notice
from seedbed.importers.plan.made_files import files_named_by, is_source, source_patterns
from seedbed.snakemake_adapter.private_names import PREPARE_DAG


class SourceRules:
    """It may be made while the Snakefile is parsed, but looks at the rules only afterwards."""

    def __init__(self, workflow: Any, experiment: Experiment) -> None:
        self._workflow = workflow
        self._patterns = source_patterns(experiment)
        # Whether any of their jobs has run.
        self.have_run = False
        self._done: set[Any] = set()

    @cached_property
    def _users_rules(self) -> list[Any]:
        ours = Path(workflow_file()).parent.resolve()
        return [rule for rule in self._workflow.rules if Path(rule.snakefile).parent.resolve() != ours]

    @cached_property
    def _target_rules(self) -> list[Any]:
        """A module may have renamed the rule."""
        ours = [rule for rule in self._workflow.rules if rule not in self._users_rules]
        return [rule for rule in ours if "imported_files" in rule.name]

    @cached_property
    def files(self) -> set[str]:
        """The sources that a rule can make, of those that exist and those that the config or any rule names in full."""
        makers = [rule for rule in self._users_rules if rule.output]
        if not (makers and self._patterns):
            return set()
        files = {file for pattern in self._patterns for file in files_named_by(pattern)}
        for rule in self._users_rules:
            files.update(str(file) for file in (*rule.input, *rule.output) if self._is_source(file))
        return {file for file in files if any(rule.is_producer(file) for rule in makers)}

    def _is_source(self, file: Any) -> bool:
        if is_callable(file) or "{" in file:
            return False
        return any(is_source(pattern, str(file), is_flagged(file, "directory")) for pattern in self._patterns)

    def _is_own(self, target: str) -> bool:
        """Whether a target on the command line is a source, or a rule that makes sources or asks for nothing else."""
        for rule in self._users_rules:
            if rule.name == target:
                asks_for_sources = len(rule.input) > 0 and all(map(self._is_source, rule.input))
                return (asks_for_sources and not rule.output) or any(map(rule.is_producer, self.files))
        return self._is_source(target) and any(rule.is_producer(target) for rule in self._users_rules)

    def run(self, arguments: dict[str, Any], has_plan: bool) -> bool:
        """Brings the sources up to date, and says whether the command goes on.

        :param arguments: those of Snakemake's `execute`.
        :param has_plan: whether the experiment could be planned from the sources as they were.
        """
        workflow, given = self._workflow, self._workflow.dag_settings
        if given.targets and all(map(self._is_own, given.targets)):
            self._execute(arguments)
            return False
        if not self.files:
            return True
        targets = {rule.name for rule in self._target_rules}
        forced = set(filter(self._is_own, given.forcerun))
        own = replace(given, targets=targets, forcerun=forced, forcetargets=False, until=set(), batch=None)
        made: list[str] = []
        with ExitStack() as stack:
            stack.enter_context(_replaced(workflow, "dag_settings", own))
            without_hooks = replace(workflow.execution_settings, no_hooks=True)
            stack.enter_context(_replaced(workflow, "execution_settings", without_hooks))
            logger.addFilter(_is_news)
            stack.callback(logger.removeFilter, _is_news)
            self._execute(arguments | {"updated_files": made})
        workflow.scheduler = None
        self._done = {job.rule for job in workflow.dag.jobs}
        if made and workflow.dryrun:
            notice(
                "These jobs make files that `imports` names. A real command runs them first, and then imports those."
            )
            return has_plan
        self.have_run = bool(made)
        return True

    def force_no_more(self) -> None:
        """For the experiment's pass. A job that was forced again would rewrite a source while that is read."""
        self._workflow.dag.forcerules -= self._done
        self._workflow.dag.forcefiles -= self.files

    def _execute(self, arguments: dict[str, Any]) -> None:
        """Runs the user's rules alone, and without the hooks that any experiment has put on the workflow."""
        workflow = self._workflow

        def prepare_dag(*args: Any, **kwargs: Any) -> None:
            getattr(type(workflow), PREPARE_DAG)(workflow, *args, **kwargs)
            workflow.dag.rules &= {*self._users_rules, *self._target_rules}
            workflow.dag.update_output_index()

        with _replaced(workflow, PREPARE_DAG, prepare_dag):
            type(workflow).execute(workflow, **arguments)


def _is_news(record: logging.LogRecord) -> bool:
    """The experiment's pass may well have something to do."""
    return "Nothing to be done" not in str(record.msg)


@contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)
