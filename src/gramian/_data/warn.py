"""The warning that a doubtful fit gives."""

import contextlib
import inspect
import warnings
from collections.abc import Iterator
from contextvars import ContextVar

_held: ContextVar[list[str] | None] = ContextVar("held warnings", default=None)


class FitWarning(UserWarning):
    """A result should not be taken at face value. The message says why, and what to do."""


def warn(message: str) -> None:
    """Warn at the line of the user's code that called gramian."""
    if (held := _held.get()) is not None:
        return held.append(message)
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "gramian":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, FitWarning, stacklevel=level)


@contextlib.contextmanager
def held_warnings() -> Iterator[list[str]]:
    """The messages of this thread go to the list, for a caller that sums up many fits."""
    token = _held.set(messages := list[str]())
    try:
        yield messages
    finally:
        _held.reset(token)
