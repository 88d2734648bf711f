"""Generates the JSON schema and the reference page. `make schema` writes both."""

import ast
import inspect
import json
import re
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from seedbed.config.schema import agents, analysis, common, envs, imports, metrics, paper, tuning
from seedbed.config.schema import experiment as schema
from seedbed.runners.registry import all_runners

_RUNNERS_KEYS = [runner.own_keys for runner in all_runners() if runner.own_keys.model_fields]
_PAGE_ORDER: list[type[BaseModel]] = [
    schema.Config,
    common.BudgetKeys,
    common.EvaluationConfig,
    common.Checkpoint,
    common.Stop,
    common.CodeKeys,
    envs.Env,
    envs.ThresholdConfig,
    envs.EnvTest,
    agents.Agent,
    agents.AgentSettings,
    agents.Normalize,
    agents.Noise,
    agents.Team,
    agents.EarlierCode,
    *_RUNNERS_KEYS,
    tuning.Tune,
    tuning.Stage,
    metrics.MetricConfig,
    metrics.DecideConfig,
    analysis.Analysis,
    analysis.Label,
    paper.Paper,
    paper.PaperPart,
    paper.PaperFigure,
    paper.PaperTable,
    imports.Import,
    imports.ScriptLogKeys,
    imports.LogKeys,
    schema.GameConfig,
    schema.RoleConfig,
    schema.Payoff,
]


class _DescribedSchema(GenerateJsonSchema):
    def model_schema(self, schema: Any) -> JsonSchemaValue:
        described = super().model_schema(schema)
        for name, key in described["properties"].items():
            if docstring := _docstrings(schema["cls"]).get(name):
                key["description"] = docstring
        return described


@cache
def _docstrings(model: type[BaseModel]) -> dict[str, str]:
    """By the field's name. Pydantic's `use_attribute_docstrings` would parse the sources as each command starts."""
    found: dict[str, str] = {}
    for base in reversed(model.__mro__[: model.__mro__.index(BaseModel)]):
        [definition] = ast.parse(inspect.getsource(base)).body
        assert isinstance(definition, ast.ClassDef)
        for pair in pairwise(definition.body):
            match pair:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                    found[name] = inspect.cleandoc(text)
    return found


def schema_text() -> str:
    """The text of `config.schema.json`."""
    whole = schema.Config.model_json_schema(schema_generator=_DescribedSchema)
    for model in _RUNNERS_KEYS:
        own = model.model_json_schema(schema_generator=_DescribedSchema)
        whole["$defs"] |= own.get("$defs", {})
        for entry in (agents.Agent, agents.AgentSettings):
            whole["$defs"][entry.__name__]["properties"] |= own["properties"]
    return json.dumps(whole, indent=1, sort_keys=True) + "\n"


def reference_text() -> str:
    """The text of `docs/reference.md`, with a table of keys for each model."""
    lines = [
        "# Config reference",
        "",
        "Generated from the config's models by `make schema`. [Configuration](configuration.md) explains how keys",
        "combine. A blank default means unset or empty.",
    ]
    for model in _PAGE_ORDER:
        lines += _section(model)
    return "\n".join(lines) + "\n"


def _section(model: type[BaseModel]) -> list[str]:
    introduction = str(model.__doc__)
    own_fields = model.model_fields
    if bases := [base for base in _PAGE_ORDER if base in model.__bases__]:
        introduction += f" It also takes the keys of {' and '.join(map(_link, bases))}."
        # A key that the model declares again has another meaning there.
        own_fields = {name: field for name, field in own_fields.items() if name in inspect.get_annotations(model)}
    lines = ["", f"## {_title(model)}", "", introduction, "", "| Key | Default | Meaning |", "|---|---|---|"]
    for name, field in own_fields.items():
        # A docstring ends with the default where that depends on other keys.
        meaning, _, described_default = _description(_docstrings(model).get(name, "")).partition("Default: ")
        default = described_default.removesuffix(".") or _default(field)
        choices = [f"`{choice}`" for choice in _choices(field.annotation)]
        if any(choice not in meaning for choice in choices):
            meaning = f"{meaning.strip()} Choices: {', '.join(choices)}."
        lines.append(f"| `{name}` | {default} | {meaning.strip()} |")
    return lines


def _choices(annotation: Any) -> list[str]:
    """The words that a type allows, at any depth."""
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for part in get_args(annotation) for choice in _choices(part)]


def _title(model: type[BaseModel]) -> str:
    """A suffix only tells a model from the record of the same name."""
    return re.sub(r"(?<=\w)(Config|Keys)$", "", model.__name__)


def _link(model: type[BaseModel]) -> str:
    return f"[{_title(model)}](#{_title(model).lower()})"


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    if isinstance(field.default, BaseModel) or field.default in (None, {}, []):
        return ""
    return f"`{field.default if isinstance(field.default, str) else json.dumps(field.default)}`"


def _description(docstring: str) -> str:
    """A field's docstring as a table's cell, with a link for each "See Model."."""
    meaning = docstring.replace("\n", " ").replace("|", "\\|")
    for model in _PAGE_ORDER:
        for see in ("See", "see"):
            meaning = meaning.replace(f"{see} {_title(model)}.", f"{see} {_link(model)}.")
    return meaning


if __name__ == "__main__":
    Path("config.schema.json").write_text(schema_text())
    Path("docs/reference.md").write_text(reference_text())
