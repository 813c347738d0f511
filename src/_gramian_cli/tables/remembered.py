"""What a model keeps of its file, so that the next file is read alike."""

import math
import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from _gramian_cli.tables.options import ReadOptions
from gramian._for_command import Reading, show


def remember(options: ReadOptions, ranges: dict[str, tuple[float, float]]) -> Reading:
    """The options that change a value and no error would ask for again."""
    ends = [_widened(*pair) for pair in ranges.values()]
    lows, highs = tuple(low for low, _ in ends), tuple(high for _, high in ends)
    return Reading(options.missing, options.decimal, options.thousands, tuple(ranges), lows, highs)


def _widened(low: float, high: float) -> tuple[float, float]:
    """To round numbers, since the ends themselves are cells of the training rows."""
    if not 1e-300 < (width := high - low or abs(high)) < 1e300:
        return low, high
    digits = 1 - math.floor(math.log10(width))
    step = 10.0**-digits
    return round(math.floor(low / step) * step, digits), round(
        math.ceil(high / step) * step, digits
    )


def recalled(options: ReadOptions, kept: Reading, tell: Callable[[str], object]) -> ReadOptions:
    """The given options, and those of the model that they do not contradict."""
    marks = {
        name: mark
        for name, mark, given, other in (
            ("decimal", kept.decimal, options.decimal, options.thousands),
            ("thousands", kept.thousands, options.thousands, options.decimal),
        )
        if mark and not given and mark != other
    }
    missing = [text for text in kept.missing if text not in options.missing]
    flags = [*marks.items(), *(("missing", text) for text in missing)]
    if spelt := " ".join(f"--{name}={shlex.quote(text)}" for name, text in flags):
        tell(f"Read with {spelt}, as the model's own file was.")
    decimal, thousands = (
        marks.get("decimal", options.decimal),
        marks.get("thousands", options.thousands),
    )
    return replace(
        options, decimal=decimal, thousands=thousands, missing=(*options.missing, *missing)
    )


class FarValues:
    """Counts the cells that lie far outside their column's range in the training rows."""

    def __init__(self, kept: Reading, names: Sequence[str]) -> None:
        ranges = dict(zip(kept.columns, zip(kept.lows, kept.highs, strict=False), strict=False))
        self._columns = {j: (name, *ranges[name]) for j, name in enumerate(names) if name in ranges}
        self._counts, self._first = Counter[int](), dict[int, float]()

    def add(self, values: np.ndarray) -> None:
        for j, (_, low, high) in self._columns.items():
            # Far is by half the range. A long tail must not hide a code such as -999, though.
            margin, x = (high - low) / 2, values[:, j]
            floor = max(low - margin, -8.5) if low >= 0 else low - margin
            if np.fmin.reduce(x) < floor or np.fmax.reduce(x) > high + margin:
                far = x[(x < floor) | (x > high + margin)]
                self._counts[j] += len(far)
                self._first.setdefault(j, far[0])

    def notices(self) -> list[str]:
        found = [
            f"Column {show(name)} has {count:,} value{'s' * (count > 1)} far outside its training "
            f"range of about {low:g} to {high:g}, such as {self._first[j]:.15g}. The model "
            "extrapolates there. If that is a code for a missing value, pass "
            f"--missing={self._first[j]:.15g}."
            for j, count in self._counts.most_common(3)
            for name, low, high in [self._columns[j]]
        ]
        return found + [f"So have {len(self._counts) - 3:,} more columns."] * (
            len(self._counts) > 3
        )
