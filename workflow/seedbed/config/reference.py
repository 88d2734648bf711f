"""Generates the JSON schema and the reference page. `make schema` writes both."""

import json
from pathlib import Path

from pydantic import BaseModel

from seedbed.config import models, sections

_PAGE_ORDER: list[type[BaseModel]] = [
    *(models.Config, sections.Budget, sections.Evaluation, sections.Checkpoint, sections.Stop),
    *(models.Env, models.Threshold, models.EnvTest),
    *(models.Agent, models.AgentSettings, models.Normalize, models.Noise, models.Analysis),
    *(models.Import, models.Score, models.Game, models.Role, models.Payoff),
]


def schema_text() -> str:
    return json.dumps(models.Config.model_json_schema(), indent=1, sort_keys=True) + "\n"


def reference_text() -> str:
    lines = [
        "# Config reference",
        "",
        "Generated from the config's models by `make schema`. [Configuration](configuration.md) explains how keys",
        "combine. A blank default means that the key is unset or empty.",
    ]
    for model in _PAGE_ORDER:
        base = next((parent for parent in model.__mro__[1:] if parent in _PAGE_ORDER), None)
        inherited = base.model_fields if base and issubclass(base, BaseModel) else {}
        also = f" It also takes the keys of [{base.__name__}](#{base.__name__.lower()})." if base else ""
        lines += ["", f"## {model.__name__}", "", f"{model.__doc__}{also}", ""]
        lines += ["| Key | Default | Meaning |", "|---|---|---|"]
        for name, field in model.model_fields.items():
            if name in inherited:
                continue
            blank = isinstance(field.default, BaseModel) or field.default in (None, {}, [])
            default = "required" if field.is_required() else "" if blank else f"`{json.dumps(field.default)}`"
            meaning = field.description or ""
            for other in _PAGE_ORDER:
                meaning = meaning.replace(f"ee {other.__name__}.", f"ee [{other.__name__}](#{other.__name__.lower()}).")
            lines.append(f"| `{name}` | {default} | {meaning} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    Path("config.schema.json").write_text(schema_text())
    Path("docs/reference.md").write_text(reference_text())
