"""Once this is imported, a Ctrl-C during a script's other imports prints no traceback."""

import sys
from types import TracebackType

_usual_hook = sys.excepthook


def _print_unless_interrupted(kind: type[BaseException], error: BaseException, stack: TracebackType | None) -> None:
    if not isinstance(error, KeyboardInterrupt):
        _usual_hook(kind, error, stack)


sys.excepthook = _print_unless_interrupted
