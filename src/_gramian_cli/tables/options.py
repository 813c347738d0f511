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
    """How to read a table, as in ``docs/command-line.md``. ``None`` leaves it to the reader."""

    separator: str | None = None
    header: bool | None = None
    skip: int | None = None
    decimal: str | None = None
    thousands: str | None = None
    encoding: str = "utf-8"
    missing: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    sheet: str | None = None
    wanted: tuple[str, ...] = ()  # columns that the table must have, which show its header

    def __post_init__(self) -> None:
        if self.separator in ("tab", "\\t"):
            object.__setattr__(self, "separator", "\t")
        one = len(self.separator or "") == 1 and self.separator not in ('"', "\r", "\n")
        for name, valid, takes in (
            ("separator", one, "`tab` or one character other than a quote or a line end"),
            ("skip", (self.skip or 0) >= 0, "a number of lines from 0 up"),
            ("decimal", self.decimal in [*".,"], "a point or a comma"),
            ("thousands", self.thousands in [*",. '"], "a comma, point, space or apostrophe"),
        ):
            if (value := getattr(self, name)) is not None and not valid:
                raise ValueError(f"--{name} takes {takes}, not {value!r}.")
        if self.decimal is not None and self.decimal == self.thousands:
            raise ValueError(f"--decimal and --thousands cannot both be {self.decimal!r}.")
        try:
            io.TextIOWrapper(io.BytesIO(), encoding=self.encoding)
        except LookupError:
            unknown = f"--encoding {self.encoding!r} is not a known text encoding."
            raise ValueError(f"{unknown} Common ones are utf-8, cp1252 and utf-16.") from None
