"""How a file spells its numbers and its missing cells."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from _gramian_cli.tables.options import ReadOptions
from _gramian_cli.tables.source import Source, as_text, tidy, where
from gramian._for_command import show

MISSING = ("", "NA", "N/A", "n/a", "NaN", "nan", "?")
PLAIN = re.compile(r"[-+−]?[.,]?\d[\d.,'’\s]*([eEdD][-+]?\d+)?|[-+]?(?i:inf|infinity)")

_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
_SPACES = " \t\xa0\u202f\u2009"
_GROUP_MARKS = {",": ",", ".": ".", " ": " \xa0\u202f\u2009", "'": "'’"}
# 1,234 is a little over one or a little over a thousand.
_AMBIGUOUS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
_FRACTION = re.compile(r"[-+−]?(?:\d*|\d{1,3}(?:[., '’\u202f]\d{3})+)([.,])\d+(?:[eE][-+]?\d+)?")


def missing_spellings(options: ReadOptions, keep_na: bool = False) -> frozenset[str]:
    """With ``keep_na``, letters stand for a missing cell only where the user has said so."""
    usual = (text for text in MISSING if not (keep_na and text[:1].isalpha()))
    return frozenset((*usual, *map(tidy, options.missing)))


def as_numpy(cells: pa.Array) -> np.ndarray:
    """With NaN for a null. ``to_numpy`` imports pandas, which takes longer than most files."""
    return cells.to_numpy(zero_copy_only=False) if cells.null_count else np.from_dlpack(cells)


def _grouped(thousands: str, decimal: str) -> str:
    return rf"[-+−]?[1-9]\d{{0,2}}([{_GROUP_MARKS[thousands]}]\d{{3}})+([{decimal}]\d*)?"


@dataclass(frozen=True)
class Spelling:
    """One file's decimal mark, thousands mark and missing values."""

    decimal: str
    thousands: str | None
    missing: frozenset[str]

    def numbers(self, cells: pa.Array, text: bool) -> np.ndarray:
        """NaN where a cell is missing, and infinite where it is not a number."""
        if text or pa.types.is_decimal(cells.type):
            values = as_numpy(self._parsed(as_text(cells), text))
        else:
            values = as_numpy(cells.dictionary_decode() if hasattr(cells, "indices") else cells)
        return self.without_codes(values)

    def without_codes(self, values: np.ndarray) -> np.ndarray:
        """A code such as -999 is missing however it is written, in the column's own precision."""
        codes = (code.replace(self.decimal, ".") for code in self.missing)
        if numbers := [c for c in codes if re.fullmatch(rf"{_NUMBER}|[-+]?(?i:inf(inity)?)", c)]:
            kind = values.dtype if values.dtype.kind == "f" else float
            with np.errstate(over="ignore"):
                return np.where(np.isin(values, np.array(numbers, kind)), np.nan, values)
        return values

    def _parsed(self, cells: pa.Array, spelt: bool) -> pa.Array:
        if self.decimal == "." or not spelt:
            with contextlib.suppress(pa.ArrowInvalid):
                cells[:64].cast(pa.float64())  # a cast that fails is slow, so try a few first
                return cells.cast(pa.float64())
        cells = pc.utf8_trim(cells, _SPACES)
        cells = pc.if_else(pc.is_in(cells, pa.array(self.missing, "str")), None, cells)
        if self.thousands is not None:
            # Marks go only where they group digits in threes, so that 1,5 never becomes 15.
            grouped = pc.match_substring_regex(cells, f"^{_grouped(self.thousands, self.decimal)}$")
            bare = pc.replace_substring_regex(cells, f"[{_GROUP_MARKS[self.thousands]}]", "")
            cells = pc.if_else(grouped, bare, cells)
        if self.decimal == ",":
            cells = pc.replace_substring(pc.replace_substring(cells, ".", "x"), ",", ".")
        with contextlib.suppress(pa.ArrowInvalid):
            return cells.cast(pa.float64())
        cells = pc.replace_substring(cells, "−", "-")
        number = pc.match_substring_regex(cells, f"^({_NUMBER}|[-+]?(?i:nan))$")
        return pc.if_else(number, cells, "inf").cast(pa.float64())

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


def find_spelling(source: Source, numeric: Sequence[int], options: ReadOptions) -> Spelling:
    """Take the decimal mark from the options, or else from cells that can mean only one thing."""
    decimal = options.decimal or {",": ".", ".": ","}.get(options.thousands or "")
    if decimal is None:
        text = {i: source.written(i) for i in numeric if source.storage[i] == "text"}
        commas = any("," in cell for column in text.values() for cell in column if cell)
        semicolons = source.separator == ";"
        marks = _decimal_marks(text.values() if commas or semicolons else ())
        if not marks and semicolons:
            marks = _decimal_marks(column.to_pylist() for column in source.sample)
        if not marks and semicolons:
            _refuse_ambiguous(source, text)
        decimal = "," if marks[","] > marks["."] else "."
    return Spelling(decimal, options.thousands, missing_spellings(options))


def _decimal_marks(columns: Iterable[list[str | None]]) -> Counter[str]:
    marks: Counter[str] = Counter()
    for cell in map(tidy, {cell for column in columns for cell in column if cell}):
        match = _FRACTION.fullmatch(cell)
        if match and cell.count(match[1]) == 1 and not _AMBIGUOUS.fullmatch(cell):
            marks[match[1]] += 1
    return marks


def _refuse_ambiguous(source: Source, columns: dict[int, list[str | None]]) -> None:
    # Semicolon files come from places where 1.234 is often a whole number.
    for i, cells in columns.items():
        for row, cell in enumerate(tidy(cell or "") for cell in cells):
            if _AMBIGUOUS.fullmatch(cell):
                place = f"{where(source.path, row)}, column {source.names[i]!r}"
                raise ValueError(f"{place}: {show(cell)} is ambiguous. {_either(cell)}")
