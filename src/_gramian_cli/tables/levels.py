"""The levels of a categorical column in a file."""

import contextlib
import math
import re
from collections import Counter, defaultdict
from decimal import Decimal

import numpy as np
import pyarrow as pa

from _gramian_cli import limits
from _gramian_cli.tables.meaning import Field, looks_numeric
from _gramian_cli.tables.source import as_text, tidy
from _gramian_cli.tables.spelling import MISSING, as_numpy
from gramian._for_command import MISSING_LEVEL, Column, find_level, listing

Floats = np.ndarray
_PROPORTION = re.compile(r"0|0?[.,]\d+|1([.,]0+)?")
_PLAIN_NUMBER = re.compile(r"-?\d+(\.\d+)?")


def label(cell: str) -> str:
    # One program writes the code 3 where another writes 3.0, and seconds likewise.
    return re.sub(r"(^-?\d+|:\d\d)\.0+$", r"\1", tidy(cell))


class Codes(dict[str | None, float]):
    """Numbers a column's labels in order of appearance, with NaN for a missing cell."""

    def __init__(self, name: str, missing: frozenset[str]) -> None:
        super().__init__({None: np.nan})
        self.name = name
        self.missing = missing
        self.labels: dict[str, int] = {}
        self.written: dict[str, str] = {}  # how each label was first spelt
        self.counts = np.zeros(limits.MAX_LEVELS, np.int64)  # of usable rows, by code
        self.padded = False

    def of(self, cells: pa.DictionaryArray) -> Floats:
        places, lookup = as_numpy(cells.indices).astype(np.intp), np.empty(len(cells.dictionary))
        texts = as_text(cells.dictionary).to_pylist()
        used = np.flatnonzero(np.bincount(places))
        lookup[used] = [self[texts[i]] for i in used]
        return lookup[places]

    def __missing__(self, cell: str) -> float:
        text = label(cell)
        if text in self.missing or tidy(cell) in self.missing:
            self[cell] = np.nan
        else:
            self.padded |= text in self.labels
            self.written.setdefault(text, tidy(cell))
            self[cell] = self.code(text)
        return self[cell]

    def code(self, text: str) -> float:
        if text not in self.labels and len(self.labels) == limits.MAX_LEVELS:
            raise ValueError(
                f"Column {self.name!r} has more than {limits.MAX_LEVELS:,} levels, which is the "
                f"limit. Group its rare levels, or pass --exclude {self.name!r}."
            )
        return self.labels.setdefault(text, len(self.labels))

    def settle(self, field: Field, notices: list[str]) -> tuple[Column, Floats]:
        """The column, and each code's level."""
        used = +Counter(dict(zip(self.labels, self.counts.tolist(), strict=False)))
        last = [MISSING_LEVEL] * bool(used.pop(MISSING_LEVEL, 0))
        if field.role == "feature" and not field.forced and len(used) > 1 and looks_numeric(used):
            raise ValueError(
                f"Column {self.name!r} mixes numbers and text: {listing(list(used), 6)}. Name the "
                f"text with --missing, or the column with --categorical or --exclude."
            )
        groups = defaultdict(list)
        for text in sorted(used, key=lambda text: (-used[text], text)):
            groups[text if field.forced else text.casefold()].append(text)
        levels = sorted(group[0] for group in groups.values())
        if all(map(_PLAIN_NUMBER.fullmatch, levels)):
            levels.sort(key=Decimal)
        levels, groups[MISSING_LEVEL] = levels + last, last
        position = {level: i for i, level in enumerate(levels)}
        lookup = np.zeros(len(self.labels))
        for group in filter(None, groups.values()):
            lookup[[self.labels[text] for text in group]] = position[group[0]]

        if merged := sorted(text for group in groups.values() if group[1:] for text in group):
            notices.append(
                f"Column {self.name!r}: merged levels that differ only by letter case "
                f"({listing(merged)}). To keep them apart, pass --categorical {self.name!r}."
            )
        if self.padded:
            notices.append(
                f"Column {self.name!r}: merged levels that differ only by surrounding spaces, "
                "the form of an accent or a final .0."
            )
        if kept := [text for text in MISSING if text in used]:
            notices.append(
                f"Column {self.name!r}: kept {listing(kept)} as a level. If it stands for a "
                f"missing value, pass --missing {kept[0]}."
            )
        # A final .0 is the writer's habit in a column of codes, and part of the label beside 1.1.
        if any(re.fullmatch(r"-?\d+\.\d+", level) for level in levels):
            levels = [self.written.get(level, level) for level in levels]
        return Column(self.name, tuple(levels)), lookup


class ClusterCodes(Codes):
    """They make no features, so there may be any number."""

    def code(self, text: str) -> float:
        return self.labels.setdefault(text, len(self.labels))


class KnownCodes(Codes):
    """The levels of a fitted model. One that it has not seen is −1 if it imputes, or infinite."""

    def __init__(self, column: Column, missing: frozenset[str]) -> None:
        self.levels, self.unseen = column.levels or (), np.inf if column.fill is None else -1
        super().__init__(column.name, missing - set(filter(None, self.levels)))  # such as NA
        self.update({level: i for i, level in enumerate(self.levels) if level})

    def code(self, text: str) -> float:
        found = find_level(text, self.levels, label, lambda level: label(level).casefold())
        return self.unseen if found is None else found


def settle_classes(
    target: Column, two: bool
) -> tuple[Column, tuple[str | float, ...] | None, Floats]:
    """The target, its classes unless it holds proportions, and the number for each level."""
    labels, about = target.levels or (), f"Column {target.name!r}"
    found = listing(labels, 6)
    if len(labels) < 2:
        raise ValueError(f"{about} has only the class {found}, so there is nothing to tell apart.")
    if two and all(map(_PROPORTION.fullmatch, labels)):
        return Column(target.name), None, np.array([t.replace(",", ".") for t in labels], float)
    if two and len(labels) > 2:
        raise ValueError(f"{about} has more than two classes, {found}. Pass --family multinomial.")
    return target, _as_numbers(labels), np.arange(len(labels), dtype=float)


def _as_numbers(labels: tuple[str, ...]) -> tuple[str | float, ...]:
    """Where each would be written again just as it was."""
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            if all(str(kind(text)) == text and math.isfinite(float(text)) for text in labels):
                return tuple(map(kind, labels))
    return labels
