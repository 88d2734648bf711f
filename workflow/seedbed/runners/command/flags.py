"""Writes `params` as a script's flags."""

import json
import math
from decimal import Decimal
from typing import Any

from seedbed.config.spec import is_from_env
from seedbed.config.yaml_file import ITEMS


def number_text(number: float) -> str:
    """A whole number has no point, since a fingerprint takes 1.0 for 1. None has an exponent: YAML 1.1 reads `1e-05`
    as text, and argparse takes `-1e-05` for a flag."""
    if not math.isfinite(number):
        return str(number)
    return str(int(number)) if number % 1 == 0 else format(Decimal(repr(number)), "f")


def flat_params(params: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Turns `{"optim": {"lr": 1}}` into `{"optim.lr": 1}`."""
    flat: dict[str, Any] = {}
    for name, value in params.get(ITEMS, params.items()):
        if isinstance(value, dict) and value and not is_from_env(value):
            flat |= flat_params(value, f"{prefix}{name}.")
        else:
            flat[f"{prefix}{name}"] = value
    return flat


def flag_words(params: dict[str, Any], style: str, is_sacred: bool = False) -> list[str]:
    """The words for some params, in the order of their names, which is all that a fingerprint knows of it.

    :param style: a value of `flags`.
    :param is_sacred: whether the script reads `name=value` as Python does. Hydra differs in null and in mappings.
    """
    words = []
    for name, value in sorted(flat_params(params).items()):
        flag = name if name.startswith("-") else f"--{name}"
        items = value if isinstance(value, list) else [value]
        if style == "name=value":
            words.append(f"{name}={_text(value, is_hydra=not is_sacred)}")
        elif value is None:
            continue
        elif style == "--name=value":
            words.append(f"{flag}={','.join(map(_text, items))}")
        elif isinstance(value, bool):
            words.append(flag if value else _negated(flag))
        else:
            words += [flag, *map(_text, items)]
    return words


def _negated(flag: str) -> str:
    """As argparse and tyro have it: `--no-cuda`, and `--optim.no-anneal`."""
    group, dot, name = flag.lstrip("-").rpartition(".")
    return f"--{group}{dot}no-{name}"


def _text(value: Any, is_hydra: bool = False) -> str:
    return value if isinstance(value, str) else _literal(value, is_hydra)


def _literal(value: Any, is_hydra: bool) -> str:
    """Every parser reads `False`, while Sacred takes `false` for a text, which is true."""
    if value is None:
        return "null" if is_hydra else "None"
    if isinstance(value, bool):
        return str(value)
    if isinstance(value, int | float):
        return number_text(value)
    if isinstance(value, list):
        return f"[{','.join(_literal(item, is_hydra) for item in value)}]"
    if isinstance(value, dict):
        pairs = sorted(value.items())
        texts = [f"{key if is_hydra else json.dumps(key)}:{_literal(item, is_hydra)}" for key, item in pairs]
        return f"{{{','.join(texts)}}}"
    return json.dumps(value, ensure_ascii=False)
