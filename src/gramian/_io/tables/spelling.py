"""How a file spells its numbers and its missing cells."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from gramian._data.encoding import show
from gramian._io.tables.options import ReadOptions
from gramian._io.tables.source import Source, literal, tidy

MISSING = ("", "NA", "N/A", "n/a", "NaN", "nan", "?")

_SPACES = " \t\xa0\u202f\u2009"
_GROUP_MARKS = {",": ",", ".": ".", " ": " \xa0\u202f\u2009", "'": "'’"}
# 1,234 is a little over one or a little over a thousand.
_AMBIGUOUS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
_FRACTION = re.compile(r"[-+−]?(?:\d*|\d{1,3}(?:[., '’\u202f]\d{3})+)([.,])\d+(?:[eE][-+]?\d+)?")


def missing_spellings(options: ReadOptions) -> frozenset[str]:
    return frozenset((*MISSING, *map(tidy, options.missing)))


def trimmed(column: str) -> str:
    return f"trim({column}, {literal(_SPACES)})"


def _grouped(thousands: str, decimal: str) -> str:
    return rf"[-+]?[1-9]\d{{0,2}}([{_GROUP_MARKS[thousands]}]\d{{3}})+([{decimal}]\d*)?"


@dataclass(frozen=True)
class Spelling:
    """One file's decimal mark, thousands mark and missing values."""

    decimal: str
    thousands: str | None
    missing: frozenset[str]

    def number(self, column: str) -> str:
        """SQL for a text column as numbers: NaN if missing, infinite if it is not a number."""
        text = f"replace({trimmed(column)}, '−', '-')"
        if self.thousands is not None:
            # Marks go only where they group digits in threes, so that 1,5 never becomes 15.
            pattern = literal(_grouped(self.thousands, self.decimal))
            marks = literal(_GROUP_MARKS[self.thousands])
            text = (
                f"CASE WHEN regexp_full_match({text}, {pattern}) "
                f"THEN translate({text}, {marks}, '') ELSE {text} END"
            )
        missing = ", ".join(map(literal, sorted(self.missing)))
        # COALESCE is lazy, so a plain number costs one cast.
        return (
            f"coalesce({self._cast(column)}, CASE WHEN {column} IS NULL "
            f"OR list_contains([{missing}], {trimmed(column)}) THEN 'nan'::DOUBLE END, "
            f"{self._cast(text)}, 'inf'::DOUBLE)"
        )

    def _cast(self, text: str) -> str:
        if self.decimal == ",":
            text = f"replace(replace({text}, '.', 'x'), ',', '.')"
        # DuckDB would read the label 2024_01 as 202401.
        return f"CASE WHEN NOT contains({text}, '_') THEN try_cast({text} AS DOUBLE) END"

    @property
    def missing_numbers(self) -> list[float]:
        """Codes such as -999, which are missing however many decimals they are written with."""
        codes = (code.replace(self.decimal, ".") for code in self.missing)
        return [float(code) for code in codes if re.fullmatch(r"[-+]?\d+(\.\d*)?", code)]

    def advice(self, cell: str) -> str | None:
        """The options that would make a number of this cell, if any would."""
        cell = cell.replace("−", "-")
        if _AMBIGUOUS.fullmatch(cell):
            return _either(cell)
        for decimal in (self.decimal, "," if self.decimal == "." else "."):
            flag = "" if decimal == self.decimal else f"--decimal {decimal} "
            if flag and re.fullmatch(rf"[-+]?\d*[{decimal}]\d+([eE][-+]?\d+)?", cell):
                return (
                    f"The decimal mark in use is {self.decimal!r}. Correct the cell, or pass "
                    f"`{flag.strip()}` if the whole file is written this way."
                )
            for mark in _GROUP_MARKS:
                if mark != decimal and re.fullmatch(_grouped(mark, decimal), cell):
                    quoted = mark if mark in ".," else f'"{mark}"'
                    return f"If it has thousands marks, pass `{flag}--thousands {quoted}`."
        return None


def _either(cell: str) -> str:
    mark = cell[-4]
    return (
        f"Pass `--decimal {mark}` if it means {cell.replace(mark, '.')}, "
        f"or `--thousands {mark}` if it means {cell.replace(mark, '')}."
    )


def find_spelling(
    source: Source,
    sample: Sequence[Sequence[str | None]],
    numeric: Sequence[int],
    options: ReadOptions,
) -> Spelling:
    """Take the decimal mark from the options, or else from cells that can mean only one thing."""
    decimal = options.decimal or {",": ".", ".": ","}.get(options.thousands or "")
    text = [i for i in numeric if source.storage[i] == "text"]
    if decimal is None:
        marks = _decimal_marks(row[i] for row in sample for i in text)
        if not marks and source.separator == ";":
            marks = _decimal_marks(cell for row in sample for cell in row)
        if not marks and source.separator == ";":
            _refuse_ambiguous(source, sample, text)
        decimal = "," if marks[","] > marks["."] else "."
    return Spelling(decimal, options.thousands, missing_spellings(options))


def _decimal_marks(cells: Iterable[str | None]) -> Counter[str]:
    marks: Counter[str] = Counter()
    for cell in map(tidy, filter(None, set(cells))):
        match = _FRACTION.fullmatch(cell)
        if match and cell.count(match[1]) == 1 and not _AMBIGUOUS.fullmatch(cell):
            marks[match[1]] += 1
    return marks


def _refuse_ambiguous(
    source: Source, sample: Sequence[Sequence[str | None]], columns: Sequence[int]
) -> None:
    # Semicolon files come from places where 1.234 is often a whole number.
    for row, cells in enumerate(sample):
        for i in columns:
            if _AMBIGUOUS.fullmatch(cell := tidy(cells[i] or "")):
                raise ValueError(
                    f"{source.where(row)}, column {source.names[i]!r}: {show(cell)} is ambiguous. "
                    + _either(cell)
                )
