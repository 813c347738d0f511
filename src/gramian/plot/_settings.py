"""Settings of a sweep against each other, with the rest tuned."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LogNorm, Normalize

from gramian._data.checks import choice, numbers
from gramian._results.descent import Sweep
from gramian._results.seeds import mean_and_stderr
from gramian.plot import _canvas as canvas
from gramian.plot._grids import axis_label
from gramian.plot._runs import ORDERED, scores

_MOST_TICKS = 10


def heat_map(
    result: Sweep,
    x: str | None = None,
    y: str | None = None,
    *,
    floor: Any = None,
    measure: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A sweep's last ``measure`` over two of its settings, by default the rate and one other.

    A cell is the mean over the seeds, at the best of the remaining settings. It is a cross where
    all of those diverged, and the best cell has a star. ``measure`` is by default the one that
    ``best`` goes by, and ``floor`` is as for ``loss_curves``.
    """
    canvas.require(result, Sweep, "gm.sweep")
    shown = scores(result, measure, floor, "seed" not in (x, y))
    names = [n for n, v in shown.settings.items() if n != "run" and len(np.unique(v)) > 1]
    if len(names) < 2:
        raise ValueError(f"a heat map needs two settings that vary, and this sweep has {names}")
    names.sort(key=lambda name: name != "learning_rate")
    x = choice("x", x or next(name for name in names if name != y), names)
    others = [name for name in names if name != x]
    y = choice("y", y or others[0], others)
    (across, column), (up, row) = (_levels(shown.settings[name]) for name in (x, y))
    cost, tried = np.full((len(up), len(across)), np.inf), np.zeros((len(up), len(across)), bool)
    np.minimum.at(cost, (row, column), shown.cost.ravel())
    tried[row, column] = True

    ax = canvas.axes_or_new(ax)
    cells = np.ma.masked_invalid(-cost if shown.maximize else cost)
    if cells.count():
        log = cells.min() > 0 and cells.max() > 10 * cells.min()
        # A run on its way to diverging would leave all the others one colour.
        ceiling = np.inf if shown.maximize else max(shown.history[..., 0].max(), cells.min())
        clipped = log and cells.min() < ceiling < cells.max()
        norm = (LogNorm if log else Normalize)(cells.min(), ceiling if clipped else cells.max())
        colours = ORDERED if shown.maximize else ORDERED.reversed()
        mesh = ax.imshow(cells, colours, norm, aspect="auto", origin="lower", interpolation="none")
        label = canvas.plain(f"final {shown.label}")
        bar = ax.figure.colorbar(mesh, ax=ax, label=label, extend="max" if clipped else "neither")
        if log:
            canvas.numerals(bar.ax.yaxis)
        best = np.unravel_index(cost.argmin(), cost.shape)
        canvas.mark_best(ax, best[1], best[0])
    if (lost := tried & np.isinf(cost)).any():
        ax.plot(*np.nonzero(lost)[::-1], "x", color=canvas.GREY, label="diverged")
    ax.set(xlim=(-0.5, len(across) - 0.5), ylim=(-0.5, len(up) - 0.5))
    _ticks(ax.xaxis, across)
    _ticks(ax.yaxis, up)
    return canvas.finish(ax, axis_label(x), axis_label(y))


def _levels(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values, numbers rising and names as listed, and each value's place."""
    distinct, first, places = np.unique(values.ravel(), return_index=True, return_inverse=True)
    order = np.argsort(first) if values.dtype.kind == "U" else np.arange(len(distinct))
    return distinct[order], np.argsort(order)[places]


def _ticks(axis: Axis, values: np.ndarray) -> None:
    places = np.arange(0, len(values), -(-len(values) // _MOST_TICKS))
    labels = [f"{v:.3g}" if isinstance(v, np.floating) else canvas.plain(v) for v in values[places]]
    axis.set_ticks(places, labels, **canvas.NO_TEX)


def steps_to_target(
    result: Sweep, target: float, *, measure: str | None = None, ax: Axes | None = None
) -> Axes:
    """The updates that reach ``target`` against the batch size, with a line for each optimiser.

    A point is the mean over the seeds of ``result.steps_to(target, measure)``, at the fastest of
    the other settings among those that got there on every seed. Where none did, it is a cross at
    the top edge. Along the dashed line, twice the batch would take half the updates.
    """
    canvas.require(result, Sweep, "gm.sweep")
    shown, target = scores(result, measure), float(numbers("target", target))
    if "batch_size" not in shown.settings:
        raise ValueError("this sweep has one batch size: give gm.sweep a list as batch_size")
    steps = np.asarray(result.steps_to(target, measure), float)
    if "seed" in result.axes:
        steps, stderr = mean_and_stderr(steps, list(result.axes).index("seed"))
    else:
        stderr = np.full(steps.shape, np.nan)
    steps, stderr = steps.ravel(), stderr.ravel()
    sizes = shown.settings["batch_size"].ravel()
    names, owner = _levels(shown.settings.get("optimizer", np.full(len(steps), "")))

    ax = canvas.axes_or_new(ax)
    ax.set_xscale("log")
    heights, first = [], None
    for row, name in enumerate(names):
        x = np.unique(sizes[owner == row])
        runs = [np.flatnonzero((owner == row) & (sizes == size)) for size in x]
        fastest = [some[steps[some].argmin()] for some in runs]
        mean, spread = np.where(np.isinf(steps), np.nan, steps)[fastest], stderr[fastest]
        colour = ax.plot(x, mean, marker="o", label=canvas.plain(name) or None)[0].get_color()
        canvas.band(ax, x, [mean - spread, mean + spread], colour)
        canvas.mark_failed(ax, x[np.isnan(mean)], "not reached", colour, row)
        heights.append(mean)
        if first is None and (mean > 0).any():
            first = (x * mean)[mean > 0][0]
    x = np.unique(sizes)
    canvas.fit_heights(ax, np.concatenate(heights), log=True)
    if first is not None:
        ax.plot(x, first / x, color=canvas.GREY, linestyle="--", label="perfect scaling")
    ax.set_xticks(x, [f"{size:,}" for size in x])
    ax.set_xticks([], minor=True)
    return canvas.finish(ax, "batch size", f"updates to {shown.label} {target:.4g}")
