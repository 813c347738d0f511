"""Output in which a user's text stays text: never markup or an escape code.

Results go to standard output. Notices and progress go to standard error.
"""

import contextlib
import re
import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence

from rich import box
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Column, Table
from rich.text import Text

_STYLES = {"note": "dim", "warning": "yellow", "error": "bold red"}


def plain(text: str) -> str:
    """The text on one line, with control and direction characters spelt out."""
    hidden = ("Cc", "Cf", "Cs", "Zl", "Zp")
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in hidden else c for c in text)


def in_flags(message: Exception | str) -> str:
    """The library's advice names its keywords, and the command has flags for these."""
    keyword = r"""\b(family|link|cov_type)=['"](\w+)['"]"""
    return re.sub(keyword, lambda m: f"--{m[1].replace('_', '-')} {m[2]}", str(message))


def say(text: str = "") -> None:
    print(plain(text))


def notice(text: str, kind: str = "note") -> None:
    """``kind`` is "note", "warning" or "error"."""
    line = Text.assemble((f"{kind}: ", _STYLES[kind]), plain(text))
    Console(stderr=True).print(line, soft_wrap=True)


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]], *, left: int = 1) -> None:
    """The first ``left`` columns are names, and the others numbers."""
    columns = [
        Column(Text(plain(name)), justify="left" if i < left else "right", overflow="fold")
        for i, name in enumerate(header)
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(plain(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 10_000).print(table)


@contextlib.contextmanager
def progress(description: str) -> Iterator[Callable[[str], None]]:
    """A spinner, on a terminal only. Call what it gives to change the words beside it."""
    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    if not sys.stderr.isatty():
        yield lambda words: None
        return
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as display:
        task = display.add_task(plain(description))
        yield lambda words: display.update(task, description=plain(words))
