"""Takes the secrets of the config and of imported runs out of a draft.

Each becomes a `{from_env: NAME}`, for which the reader has a value of their own. That changes the fingerprints,
and all that is named after them. So every digest that planning has made is made again without the secrets, and the
draft is renamed to match. It is then what a config that had `from_env` all along would have given.
"""

import json
import os
import re
from itertools import count
from pathlib import Path
from typing import Any

from seedbed.archive.draft import ArchiveDraft
from seedbed.archive.review import file_matches
from seedbed.config.arguments import AMONG_ARGUMENTS, Place, map_values, variables_in
from seedbed.config.fingerprint import digest
from seedbed.config.secrets import Masker, is_message, secrets_of
from seedbed.config.spec import FROM_ENV, is_from_env
from seedbed.errors import UserError, truncated_list
from seedbed.files import write_json
from seedbed.masking import MASK, ValueFinder, can_be_found, is_distinctive, spellings
from seedbed.plan.plan import Plan
from seedbed.records import as_plain
from seedbed.results.layout import RUN_RECORD
from seedbed.results.record import ImportedRecord, read_run_record
from seedbed.runners.registry import all_runners

_DIGEST = re.compile(r"(?<![0-9a-f])[0-9a-f]{20}(?![0-9a-f])")
# A shorter value may stand in the user's code or data by chance.
_SHORTEST_REFUSED = 10


class SecretRemover:
    """Call `in_config` first, and `in_draft` once all else is packed."""

    def __init__(self, plan: Plan, raw_config: dict[str, Any], digests: dict[str, Any]) -> None:
        """:param digests: the value behind each digest that planning and packing have made"""
        self._digests = digests
        self._renamed: dict[str, str] = {}
        self._taken = set(variables_in(raw_config))
        # A run's warning may repeat what a variable holds.
        self._secrets = secrets_of(map_values(raw_config, _with_present_value))
        # The settings of imported runs, each with its import's place.
        self._imported: list[tuple[Any, Place]] = []
        for run in plan.imported:
            if isinstance(record := read_run_record(plan.layout.run(run.name.key)), ImportedRecord):
                self._add_imported(record, Place((run.source.place.rpartition(": ")[2],)))
        self._masker = Masker(self._secrets)
        # The variable for each value of the config that is or holds a secret, and where it stood.
        self._variables: dict[str | int, tuple[str, Place]] = {}
        self._in_params: set[str | int] = set()
        self._in_resources: set[str | int] = set()
        for pairing in [*plan.experiment.pairings, *plan.experiment.roles]:
            for secret, place in secrets_of(pairing.spec.to_dict()).items():
                if secret not in self._secrets:
                    raise UserError(
                        f"{plan.experiment.source}: {pairing.place}.zoo: its file has a secret in {place}, which would "
                        "be packed. Move that key from the file to the agent. That trains nothing again."
                    )

    def _add_imported(self, record: ImportedRecord, top: Place) -> None:
        if record.original:
            settings = [record.original.record.spec, as_plain(record.original.evaluation)]
            self._imported.append((settings, top))
            self._taken.update(variables_in(settings))
            self._secrets = secrets_of(map_values(settings, _with_present_value), top) | self._secrets
        self._secrets = dict.fromkeys(record.secrets, top) | self._secrets

    def in_config(self, config: dict[str, Any]) -> dict[str, Any]:
        config = map_values(config, self._in_config)
        for settings, top in self._imported:
            map_values(settings, self._in_config, top)  # Gives their secrets variables too.
        # A label's key may be a swept name that spells the secret out.
        if "analysis" in config:
            config["analysis"] = self._masker.data(config["analysis"])
        return config

    def has_any(self, text: str) -> bool:
        """Whether a config's text has a secret, be it in a comment."""
        return self._masker.message(text) != text

    def _in_config(self, value: Any, place: Place) -> Any:
        hidden = self._masker.value(value, place)
        if hidden == value or place.names is None or not isinstance(value, str | int):
            return value
        if place.keys[-2] == "resources" and len(place.names) == 1:  # These are Snakemake's, which has no `from_env`.
            self._in_resources.add(value)
            return hidden
        if "params" in place.keys:
            self._in_params.add(value)
        if value not in self._variables:
            self._variables[value] = self._new_name(place), place
        return {FROM_ENV: self._variables[value][0]}

    def _new_name(self, place: Place) -> str:
        """With a prefix, so that no variable that the reader has set for other ends is read."""
        stem = "_".join(["SEEDBED", *re.findall("[A-Z0-9]+", place.keys[-1].upper())])
        names = (stem if number == 1 else f"{stem}_{number}" for number in count(1))
        name = next(name for name in names if name not in self._taken)
        self._taken.add(name)
        return name

    def in_draft(self, draft: ArchiveDraft) -> None:
        for value, (name, where) in self._variables.items():
            form = self._masker.value(value, where)
            note = f"{where} held a secret." if form == MASK else f"{where} held a secret, as in {form}."
            draft.notes.append(f"{note} In its place, the archive reads the environment variable {name}.")
        finder = self._finder_for_models()
        for place in sorted(draft.files):
            path = draft.folder / place
            if place in draft.of_scripts:
                self._in_scripts_file(draft, place)
            elif place.is_relative_to(draft.places.results) or place.is_relative_to(draft.places.store):
                if place.suffix == ".json":
                    self._in_record(path)
                elif finder:
                    _remove_from_runners_file(path, finder)
                draft.move(place, Path(self.renamed(str(place))))
            elif place.name == RUN_RECORD:  # Of an imported experiment.
                self._in_record(path)

    def _in_scripts_file(self, draft: ArchiveDraft, place: Path) -> None:
        """A script may repeat its arguments anywhere. A mask of the same length keeps the offsets in a binary file."""
        distinctive = list(filter(is_distinctive, self._secrets))
        if distinctive and _holding(draft, [place], distinctive):
            content = (draft.folder / place).read_bytes()
            draft.write(place, _pattern(distinctive).sub(lambda found: b"x" * len(found[0]), content))

    def _finder_for_models(self) -> ValueFinder:
        """A plain word counts only if it was handed to the algorithm, since SB3 has such settings too."""
        labels = {secret: "SEEDBED_SECRET" for secret in self._secrets if is_distinctive(secret)}
        for value, (name, _) in self._variables.items():
            if is_distinctive(str(value)) or value in self._in_params:
                labels[str(value)] = name
        return ValueFinder(labels)

    def _in_record(self, path: Path) -> None:
        record = json.loads(path.read_bytes())
        changed = self._in_data(record)
        if path.name == RUN_RECORD:
            changed.pop("secrets", None)
        if changed != record:
            write_json(path, changed)

    def _in_data(self, data: Any) -> Any:
        return map_values(data, self._in_value, AMONG_ARGUMENTS)

    def _in_value(self, value: Any, place: Place) -> Any:
        if not isinstance(value, str | int):
            return value
        hidden = self._masker.value(value, place)
        if hidden != value and value in self._variables:
            return {FROM_ENV: self._variables[value][0]}
        if is_message(place) or value in self._in_resources:
            value = hidden
        return self.renamed(value) if isinstance(value, str) else value

    def renamed(self, text: str) -> str:
        """The text with each digest as it is in the archive."""
        return _DIGEST.sub(lambda found: self._renamed_digest(found[0]), text) if self._variables else text

    def _renamed_digest(self, name: str) -> str:
        if name in self._digests and name not in self._renamed:
            self._renamed[name] = digest(self._in_data(self._digests[name]))
        return self._renamed.get(name, name)

    def require_none_left(self, draft: ArchiveDraft) -> list[str]:
        """Refuses a draft in which a file, such as the user's code, still has a secret. Gives warnings where unsure."""
        distinctive = list(filter(is_distinctive, self._secrets))
        suspects = _holding(draft, sorted(draft.files), distinctive) if distinctive else []
        # Results are full of words and numbers.
        authors_own = [place for place in sorted(draft.files) if not place.is_relative_to(draft.places.results_dir)]
        warnings = []
        for secret in filter(can_be_found, self._secrets):
            if not (found := _holding(draft, suspects if secret in distinctive else authors_own, [secret])):
                continue
            finding = f"of {self._secrets[secret]} also stands in {truncated_list(found)}."
            if secret in distinctive and len(secret) >= _SHORTEST_REFUSED:
                raise UserError(
                    f"No archive was written, since the secret {finding} Remove it there. If that is your code, the "
                    "runs must train again, as an archive has the code that they ran."
                )
            warnings.append(f"The value {finding} Look before you share the archive.")
        return warnings


def _remove_from_runners_file(path: Path, finder: ValueFinder) -> None:
    for runner in all_runners():
        if runner.remove_secrets(path, finder):
            return


def _with_present_value(value: Any, place: Place) -> Any:
    return os.environ.get(value[FROM_ENV], "") if is_from_env(value) else value


def _pattern(secrets: list[str]) -> re.Pattern[bytes]:
    return re.compile(b"|".join(re.escape(os.fsencode(text)) for secret in secrets for text in spellings(secret)))


def _holding(draft: ArchiveDraft, places: list[Path], secrets: list[str]) -> list[Path]:
    pattern = _pattern(secrets)
    return [place for place in places if file_matches(draft.folder / place, pattern)]
