"""Packs the runs, the games and the decisions, so that they count as finished without the store."""

import os
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from seedbed.archive.code import CodePacker
from seedbed.archive.draft import ArchiveDraft
from seedbed.archive.settings import files_read_with, relocate_settings
from seedbed.config.fingerprint import digest
from seedbed.errors import UserError
from seedbed.files import read_json, write_json
from seedbed.importers.steps.originals import source_record
from seedbed.plan.decisions import Round, known_rounds
from seedbed.plan.plan import Plan
from seedbed.plan.precheck import report_warnings
from seedbed.plan.runs import ImportedRun
from seedbed.records import as_plain
from seedbed.results.layout import GAME_RECORD, RUN_CSVS, RUN_RECORD, member_file
from seedbed.results.record import (
    GameRecord,
    ImportedRecord,
    RunRecord,
    TrainedRecord,
    published_copy,
    read_run_record,
    write_game_record,
    write_run_record,
)
from seedbed.usercode.copies import Copies

_WITHOUT_MODELS = (
    "These results were archived without --models. This file tells Seedbed that the models are not lost.\n"
)


class RunPacker:
    """Without `with_models`, it packs only the models that other runs start from or play against."""

    def __init__(self, plan: Plan, draft: ArchiveDraft, with_models: bool) -> None:
        self._plan = plan
        self._draft = draft
        self._with_models = with_models
        self.runs: dict[str, TrainedRecord] = {}
        for run in plan.trained_so_far():
            folder = plan.layout.run(run.name.key)
            record = published_copy(folder, run.stored.fingerprint)
            if record is None:
                raise UserError(f"{folder}: its run.json is damaged. Delete that file, and run snakemake.")
            self.runs[run.name.key] = record
        self.games = {game.key: played for game in plan.games if (played := game.published_record(plan.layout))}
        # Another interpreter trained these.
        self.of_scripts = [record for record in self.runs.values() if record.run_spec().program_words()]
        self.outcomes = [*self.runs.values(), *(member for game in self.games.values() for member in game.runs)]

    def snapshots(self) -> list[str | None]:
        return [each.code for each in self.outcomes] + [game.code for game in self.games.values()]

    def pack(self, code: CodePacker) -> None:
        for key, record in self.runs.items():
            self._pack_run(key, record, code)
        for key, game in self.games.items():
            self._pack_game(key, game, code)
        for run in self._plan.imported:
            self._pack_original(run)
        self._pack_starting_models()
        self._pack_decisions()
        layout = self._plan.layout
        if self._plan.experiment.config.video:
            self._pack_videos()
        if not self._with_models:
            self._draft.write(self._draft.places.of(layout.without_models), _WITHOUT_MODELS)

    def _pack_videos(self) -> None:
        layout = self._plan.layout
        self._copy_those_there([*layout.videos.glob("*/*"), layout.videos_index, layout.video_subjects])
        # A digest can be renamed only if it was made, and planning does not make those of the videos' subjects.
        for record in self.runs.values():
            digest([record.fingerprint, record.digest])
        for game in self.games.values():
            digest(as_plain(game.members))

    def _copy_those_there(self, files: Iterable[Path]) -> None:
        for file in files:
            if file.is_file():
                self._draft.copy(file)

    def _warnings(self, warnings: list[str]) -> list[str]:
        return [text.replace(f"{Path.cwd()}{os.sep}", "") for text in warnings]

    def _pack_run(self, key: str, record: TrainedRecord, code: CodePacker) -> None:
        layout, draft = self._plan.layout, self._draft
        folder, spec = layout.run(key), record.run_spec()
        # The event file is made again from scalars.csv. With the scores, no evaluation needs a model.
        self._copy_those_there([*(folder / name for name in RUN_CSVS), layout.scores(key)])
        if self._with_models:
            self._copy_those_there(folder / name for name in record.files)
            if record in self.of_scripts:
                draft.of_scripts.update(draft.places.of(folder / name) for name in record.files)
        # Only the store knows what the precheck found.
        warnings = [*record.warnings, *report_warnings(self._plan.experiment.store, spec, record.env)]
        moved = replace(
            record,
            spec=draft.places.in_spec(record.spec),
            code=code.pack_snapshot(record.code),
            warnings=self._warnings(warnings),
        )
        write_run_record(draft.layout.run(key), moved)
        draft.add(draft.layout.run(key).iterdir())

    def _pack_original(self, run: ImportedRun) -> None:
        """Its models and code lie only in the results, where each further import of the same training keeps them."""
        layout, draft, key = self._plan.layout, self._draft, run.name.key
        if theirs := source_record(run.source):
            self._pack_imported_record(theirs, Path(run.source.files[0].path).parent)
        record = read_run_record(layout.run(key))
        if not isinstance(record, ImportedRecord) or record.original is None:
            return
        trained, copies = record.original.record, Copies(layout.folder)
        if self._with_models:
            models = [layout.run(key) / name for name in trained.files]
            self._copy_those_there(models)
            if trained.run_spec().program_words():
                draft.of_scripts.update(map(draft.places.of, models))
        files = [replace(file, absolute=None) for file in copies.snapshot(record.original.code)]
        self._copy_those_there(copies.folders[0] / "files" / f"{file.sha256}.py" for file in files)
        original = replace(record.original, code=Copies(draft.layout.folder).add_snapshot(files))
        self._pack_imported_record(replace(record, original=original), layout.run(key))

    def _pack_imported_record(self, record: RunRecord, folder: Path) -> None:
        """Its sources would name the author, and make the folder a last copy."""
        if isinstance(record, ImportedRecord):
            record = replace(record, sources=[], source_sizes={})
        target = self._draft.folder / self._draft.places.of(folder / RUN_RECORD)
        write_run_record(target.parent, record)
        self._draft.add([target])

    def _pack_starting_models(self) -> None:
        templates = {(template.options.env, template.agent): template for template in self._plan.deferred}
        for record in self.runs.values():
            template = templates.get((record.env, record.agent))
            if template and template.upstream:
                folder = self._plan.layout.run(template.upstream.name(record.seed).key)
                self._copy_those_there(files_read_with(folder / template.upstream_model))

    def _pack_game(self, key: str, game: GameRecord, code: CodePacker) -> None:
        folder, draft = self._plan.layout.game(key), self._draft
        self._copy_those_there([*folder.glob("*.csv"), *folder.glob("roles/**/*")])
        specs = self._pack_member_specs(key, game)
        if self._with_models:
            self._copy_those_there(folder.glob("members/*/*"))
        for member in game.runs:
            if member.fingerprint in specs:
                self._copy_those_there(files_read_with(folder / member_file(member.role, member.member)))
        members = [
            replace(member, code=code.pack_snapshot(member.code), warnings=self._warnings(member.warnings))
            for member in game.runs
        ]
        moved = replace(game, runs=members, code=code.pack_snapshot(game.code), warnings=self._warnings(game.warnings))
        write_game_record(draft.layout.game(key), moved)
        draft.add([draft.layout.game(key) / GAME_RECORD])

    def _pack_member_specs(self, key: str, game: GameRecord) -> str:
        """Packs what `seedbed verify` trains. Gives it as text, which has the fingerprint of each member it needs."""
        texts = []
        for member in game.runs:
            file = self._plan.experiment.store / member.fingerprint / "spec.json"
            if not file.exists():
                self._draft.notes.append(f"The game {key} cannot be verified, as the store had lost its settings.")
                break
            texts.append(file.read_text())
            content = read_json(file)
            digest(content["spec"])  # Its fingerprint, which is then known to those that rename it.
            self._write_json(self._draft.places.of(file), self._draft.places.in_spec(content))
        return "".join(texts)

    def _pack_decisions(self) -> None:
        layout = self._plan.layout
        for test in self._plan.sequential_tests:
            self._copy_those_there([layout.designs(test.env)])
            # An analysis that read imported runs is named by their files' times, and is run again elsewhere.
            if not test.imported_runs:
                for each in known_rounds(test, layout.folder):
                    self._pack_decision(each)
        for search in self._plan.searches:
            for each in known_rounds(search, layout.folder):
                self._pack_decision(each)

    def _pack_decision(self, decided: Round) -> None:
        content = self._draft.places.in_spec(read_json(decided.file if decided.file.exists() else decided.copy))
        if isinstance(content["choice"], dict):
            for settings in content["choice"]["winner_settings"]:
                relocate_settings(settings, self._draft.places)
        self._write_json(self._draft.places.of(decided.copy), content)

    def _write_json(self, place: Path, content: object) -> None:
        write_json(self._draft.folder / place, content)
        self._draft.add([self._draft.folder / place])
