"""What all plots share: their axes, labels that stay text, and marks for what is off the scale."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import LogFormatter
from matplotlib.typing import ColorType
from numpy.typing import ArrayLike

GREY = "0.55"
#: Longer legends hide the plot, and matplotlib's colours repeat after this many.
MAX_LEGEND = 10
_LONGEST_LABEL = 60
#: Keys with this id come last in the legend.
LAST = "last"
# `plain` escapes for mathtext, whatever the user's style sheet prefers.
NO_TEX: dict[str, Any] = {"usetex": False, "parse_math": True}


class _Numerals(LogFormatter):
    """A log axis's usual choice of labels, as 3000 and not as mathtext, which is slow to set."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{x:g}" if super().__call__(x, pos) else ""


def numerals(axis: Axis) -> None:
    axis.set_major_formatter(_Numerals())
    axis.set_minor_formatter(_Numerals())


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # it picks a backend, which a caller with axes has no need of

    return pyplot.subplots(layout="constrained")[1]


def plain(label: object) -> str:
    """A label that shows as written, also in a legend that the user makes again."""
    text = "".join(char if char.isprintable() else " " for char in str(label))
    text = text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"
    # Legends leave out a label that starts with an underscore.
    return " " * text.startswith("_") + text.replace("$", r"\$")


def finish(ax: Axes, xlabel: str, ylabel: str, where: Any = "best") -> Axes:
    ax.set_xlabel(plain(xlabel), **NO_TEX)
    ax.set_ylabel(plain(ylabel), **NO_TEX)
    entries = zip(*ax.get_legend_handles_labels(), strict=True)
    if ordered := sorted(entries, key=lambda entry: entry[0].get_gid() == LAST):
        legend = ax.legend(*zip(*ordered, strict=True), loc=where, fontsize="small")
        for text in legend.get_texts():
            text.set(**NO_TEX)
    return ax


def key(ax: Axes, label: str, **style: Any) -> None:
    """A legend entry for a style that several lines share."""
    if plain(label) not in ax.get_legend_handles_labels()[1]:
        ax.plot([], [], label=plain(label), **style)


def mark_failed(
    ax: Axes,
    x: ArrayLike,
    label: str,
    color: ColorType,
    row: int = 0,
) -> None:
    """Crosses along the top edge, in ``row``, for values that have no place on the scale."""
    if count := np.size(x):
        style: dict[str, Any] = {"marker": "x", "linestyle": "none", "markersize": 5}
        height = np.full(count, 0.975 - 0.025 * (row % 4))
        ax.plot(x, height, color=color, transform=ax.get_xaxis_transform(), **style)
        key(ax, label, color=GREY, gid=LAST, **style)


def fit_heights(ax: Axes, values: ArrayLike, *, log: bool, ceiling: float = np.inf) -> None:
    """Scale the y axis to ``values`` alone, with room for marks above."""
    values = np.asarray(values, float)
    values = values[np.isfinite(values)]
    if not values.size:
        return
    top = min(values.max(), max(ceiling, values.min()))
    log = log and bool(values.min() >= 0 and top > 0)
    low, high = np.log10([values[values > 0].min(), top]) if log else (values.min(), top)
    span = high - low or (1 if log else abs(high) or 1)
    limits = np.array([low - 0.05 * span, high + 0.13 * span])
    ax.set_yscale("log" if log else "linear")
    if log:
        numerals(ax.yaxis)
    ax.set_ylim(*(10**limits if log else limits))


def scale_settings(ax: Axes, name: str, values: ArrayLike) -> None:
    """The x axis for a setting: penalties and rates span decades, and degrees are whole."""
    values = np.asarray(values)
    if name in ("lam", "learning_rate") and values.max() > 0:
        if values.min() > 0:
            ax.set_xscale("log")
        else:
            decade = 10 ** np.floor(np.log10(1.001 * float(values[values > 0].min())))
            ax.set_xscale("symlog", linthresh=decade)
        numerals(ax.xaxis)
    elif values.dtype.kind in "iu":
        ax.locator_params("x", integer=True)


def band(ax: Axes, x: ArrayLike, edges: Sequence[ArrayLike] | np.ndarray, color: ColorType) -> None:
    ax.fill_between(x, edges[0], edges[1], color=color, alpha=0.2, linewidth=0)


def mark_best(ax: Axes, x: ArrayLike, y: ArrayLike, label: str = "best") -> None:
    ax.plot(x, y, "k*", markersize=10, label=label, zorder=3)


def require(value: object, kind: type, source: str) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"this plot takes the result of {source}, not {type(value).__name__}")
