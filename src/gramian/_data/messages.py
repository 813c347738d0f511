"""The phrases that messages share, and users' text as they quote it."""

import difflib
from collections.abc import Sequence

#: What to do where an iterator would have to be read again.
READ_AGAIN = "pass a list of batches, or a function that returns a new iterator on each call"


def show(cell: str) -> str:
    """A name or a cell for a message: short, and with control characters escaped."""
    return repr(cell if len(cell) <= 60 else cell[:57] + "...")


def listing(items: Sequence[str], most: int = 12) -> str:
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(show, items[:most])) + rest


def suggestion(name: str, names: Sequence[str], subject: str) -> str:
    close = difflib.get_close_matches(name, names, n=1)
    return f"did you mean {close[0]!r}?" if close else f"{subject} are {listing(names)}"
