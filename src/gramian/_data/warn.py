"""The warning that a doubtful fit gives."""

import inspect
import warnings


class FitWarning(UserWarning):
    """A result should not be taken at face value. The message says why, and what to do."""


def warn(message: str) -> None:
    """Warn at the line of the user's code that called gramian."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "gramian":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, FitWarning, stacklevel=level)
