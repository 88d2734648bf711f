"""Prints from the Snakemake process."""

import sys
from contextlib import suppress
from typing import TextIO


def say(text: str, stream: TextIO | None = None) -> None:
    """Prints whole lines in one piece, since jobs print too. Neither a closed pipe nor a locale may end the command."""
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    with suppress(OSError):
        stream.write(f"{text}\n".encode(encoding, "backslashreplace").decode(encoding))
        stream.flush()
