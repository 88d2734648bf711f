"""Removes secrets from a saved model, without loading it.

In a secret's place, the model's pickles call `os.getenv`. So the file stays one that plain SB3 loads.
"""

import base64
import io
import json
import pickle
import pickletools
import struct
import zipfile
from contextlib import suppress
from typing import Any

from seedbed.masking import ValueFinder
from seedbed.variables import placeholder

# The member of SB3's zip that has the model's attributes, and the key of an attribute's pickle in it.
_ATTRIBUTES = "data"
_PICKLE = ":serialized:"
_TEXTS = {"SHORT_BINUNICODE", "BINUNICODE"}
_BYTES = {"SHORT_BINBYTES", "BINBYTES"}
# Smaller numbers have other opcodes. They are too common among a model's settings.
_NUMBERS = {"BININT", "LONG1"}


def without_secrets(name: str, content: bytes, finder: ValueFinder) -> bytes:
    """A model's zip, or a pickle that goes with it.

    :param finder: labels each secret with the environment variable that stands for it
    """
    if not finder:
        return content
    return _in_zip(content, finder) if name.endswith(".zip") else _in_pickle(content, finder)


def _in_zip(content: bytes, finder: ValueFinder) -> bytes:
    with zipfile.ZipFile(io.BytesIO(content)) as model:
        attributes = json.loads(model.read(_ATTRIBUTES))
        changed = {name: _in_attribute(value, finder) for name, value in attributes.items()}
        if changed == attributes:
            return content
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w") as copy:
            for member in model.infolist():
                is_changed = member.filename == _ATTRIBUTES
                copy.writestr(member, json.dumps(changed, indent=4) if is_changed else model.read(member))
    return file.getvalue()


def _in_attribute(value: Any, finder: ValueFinder) -> Any:
    """SB3 writes an attribute as JSON, or else as a pickle beside a description that only people read."""
    readable = pickle.dumps(value)
    pickled = base64.b64decode(value[_PICKLE]) if isinstance(value, dict) and _PICKLE in value else readable
    changed = _in_pickle(pickled, finder)
    if changed == pickled and _in_pickle(readable, finder) == readable:
        return value
    return {_PICKLE: base64.b64encode(changed).decode()}


def _in_pickle(content: bytes, finder: ValueFinder) -> bytes:
    operations = list(pickletools.genops(content))
    ends = [start for _, _, start in operations[1:]] + [len(content)]
    pieces = []
    is_changed = False
    for (opcode, argument, start), end in zip(operations, ends, strict=True):
        replacement = _replacement(opcode.name, argument, finder)
        is_changed = is_changed or replacement is not None
        # Frames are optional, and their lengths would be wrong.
        if opcode.name != "FRAME":
            pieces.append(replacement or content[start:end])
    return b"".join(pieces) if is_changed else content


def _replacement(opcode: str, argument: Any, finder: ValueFinder) -> bytes | None:
    if opcode in _TEXTS | _NUMBERS:
        return _joining(finder.split(str(argument)))
    if opcode in _BYTES:
        with suppress(UnicodeDecodeError):
            if text := _joining(finder.split(argument.decode())):
                return _calling("codecs", "encode", text)
    return None


def _joining(parts: list[str]) -> bytes | None:
    """The opcodes that build a text from its parts and the variables between them, if it has any."""
    if len(parts) == 1:
        return None
    joined = _text(parts[0])
    for name, following in zip(parts[1::2], parts[2::2], strict=True):
        value = _calling("os", "getenv", _text(name), _text(placeholder(name)))
        joined = _calling("operator", "add", _calling("operator", "add", joined, value), _text(following))
    return joined


def _text(text: str) -> bytes:
    encoded = text.encode(errors="surrogatepass")
    return pickle.BINUNICODE + struct.pack("<I", len(encoded)) + encoded


def _calling(module: str, function: str, *arguments: bytes) -> bytes:
    callee = pickle.GLOBAL + f"{module}\n{function}\n".encode()
    return callee + pickle.MARK + b"".join(arguments) + pickle.TUPLE + pickle.REDUCE
