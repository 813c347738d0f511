"""The options that override or settle how a table is read. Each is a command-line flag."""

import io
import os
from collections.abc import Sequence
from dataclasses import dataclass

#: A file's name or a pattern; or several, as a shell gives for a pattern without quotes.
Patterns = str | os.PathLike[str] | Sequence[str]


def listed(patterns: Patterns) -> list[str]:
    return [os.fspath(patterns)] if isinstance(patterns, str | os.PathLike) else list(patterns)


def title(patterns: Patterns) -> str:
    """What a message calls the table."""
    first, *rest = listed(patterns)
    return f"{first} (with {len(rest):,} more)" if rest else first


@dataclass(frozen=True)
class ReadOptions:
    """How to read a table, as ``docs/files.md`` describes. ``None`` leaves it to the reader."""

    separator: str | None = None
    header: bool | None = None
    skip: int | None = None
    decimal: str | None = None
    thousands: str | None = None
    encoding: str = "utf-8"
    missing: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    sheet: str | None = None
    #: Columns that the table must have, which show where its header is.
    wanted: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.separator in ("tab", "\\t"):
            object.__setattr__(self, "separator", "\t")
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise ValueError(
                "--separator takes `tab` or one character other than a quote or a line end, "
                f"not {self.separator!r}."
            )
        if self.skip is not None and self.skip < 0:
            raise ValueError(f"--skip takes a number of lines from 0 up, not {self.skip}.")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal takes a point or a comma, not {self.decimal!r}.")
        if self.thousands not in (None, ",", ".", " ", "'"):
            raise ValueError(
                "--thousands takes a comma, a point, a space or an apostrophe, "
                f"not {self.thousands!r}."
            )
        if self.decimal is not None and self.decimal == self.thousands:
            raise ValueError(f"--decimal and --thousands cannot both be {self.decimal!r}.")
        try:
            io.TextIOWrapper(io.BytesIO(), encoding=self.encoding)
        except LookupError:
            raise ValueError(
                f"--encoding {self.encoding!r} is not a known text encoding. "
                "Common ones are utf-8, cp1252 and utf-16."
            ) from None
