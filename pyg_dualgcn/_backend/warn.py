"""Warning at the user's own line, however many calls lie between."""

import inspect
import warnings


def warn(message: str) -> None:
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(("pyg_dualgcn.", "torch.")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
