"""Warning at the user's own line, however many calls lie between."""

import inspect
import warnings

_BETWEEN = ("pyg_dualgcn.", "torch.", "contextlib")


def warn(message: str) -> None:
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(_BETWEEN):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
