"""The loss of descent: over the epochs, and at the end against the rate."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, LogNorm

from gramian._core.status import Status
from gramian._data.checks import as_numeric, check_range
from gramian._results.descent import Descent, Sweep
from gramian.plot import _canvas as canvas
from gramian.plot._grids import axis_label, lines_along, word

# Viridis ends in a yellow that is lost on white.
_RATES = ListedColormap(colormaps["viridis"](np.linspace(0, 0.9, 256)))
_DASHES = ("-", "--", ":", "-.")
#: How far above its start a loss may go before it leaves the picture.
_HEADROOM = 10


class _Curve(NamedTuple):
    values: np.ndarray
    failed: bool
    style: dict[str, Any]


def loss_curves(
    result: Descent | Mapping[str, Descent],
    *,
    floor: Any = None,
    validation: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """The objective after each epoch, on a log axis, for a run, a sweep or runs by label.

    A sweep's colours are its rates, and its dashes are its other settings. A run that diverged
    ends in a cross at the top edge, and does not set the scale.

    - ``floor``: the least possible objective, such as ``gm.mse(gm.ols(X, y), X, y)``, or an array
      that broadcasts to the grid. The excess over it is drawn, down to its rounding.
    - ``validation``: draw the held-out loss instead.
    """
    runs = result if isinstance(result, Mapping) else {None: result}
    for run in runs.values():
        canvas.require(run, Descent, "gm.descend or gm.sweep")
        if isinstance(result, Mapping) and np.ndim(run.status):
            raise TypeError(
                "each label takes one run: pick a sweep's lane, as in sweep[sweep.best]"
            )
    if not runs:
        raise ValueError("there are no runs to draw")
    histories = [_heights(run, "history", floor, validation) for run in runs.values()]
    ax = canvas.axes_or_new(ax)
    curves = []
    for number, ((label, run), history) in enumerate(zip(runs.items(), histories, strict=True)):
        for index, style in _styles(ax, run, label, number):
            values = history[index][: int(run.epochs_run[index]) + 1]
            curves.append(
                _Curve(values, bool(np.asarray(run.status)[index] >= Status.DIVERGED), style)
            )

    starts = np.array([curve.values[0] for curve in curves])
    shown = np.concatenate([starts, *(curve.values for curve in curves if not curve.failed)])
    canvas.fit_heights(ax, shown, log=True, ceiling=_HEADROOM * np.abs(starts).max())
    top = ax.get_ylim()[1]
    for values, failed, style in curves:
        ax.plot(values, linewidth=0.8 if failed else 1.4, **style)
        if failed:
            leaves = len(values) - 1 if values[-1] <= top else np.argmax(~(values <= top))
            canvas.mark_failed(ax, [leaves], "diverged", style["color"])
    ax.locator_params("x", integer=True)
    return canvas.finish(ax, "epoch", _loss_label(floor, validation))


def final_loss(
    result: Sweep, *, floor: Any = None, validation: bool = False, ax: Axes | None = None
) -> Axes:
    """A sweep's last objective against its rate, with a line for each of its other settings.

    It marks the best lane, the lanes that diverged, and the stability limit of plain full-batch
    descent. ``floor`` and ``validation`` are as for ``loss_curves``.
    """
    canvas.require(result, Sweep, "gm.sweep")
    if "learning_rate" not in result.axes:
        raise ValueError("this sweep has one rate: give gm.sweep a list of learning_rates")
    loss = _heights(result, "loss", floor, validation)
    failed = np.asarray(result.status) >= Status.DIVERGED
    lines = list(lines_along(result.axes, "learning_rate", loss.shape))
    ax = canvas.axes_or_new(ax)
    canvas.scale_settings(ax, "learning_rate", result.learning_rate)
    for row, (label, index, rates) in enumerate(lines):
        named = canvas.plain(label) if label and len(lines) <= canvas.MAX_LEGEND else None
        heights = np.where(failed[index], np.nan, loss[index])
        (line,) = ax.plot(rates, heights, marker=".", label=named)
        canvas.mark_failed(ax, rates[failed[index]], "diverged", line.get_color(), row)
    canvas.fit_heights(ax, loss[~failed], log=True)
    if not failed.all():
        best = tuple(np.atleast_1d(result.best))
        canvas.mark_best(ax, result.learning_rate[best], loss[best])
    if result.stability_limit is not None and np.isfinite(result.stability_limit):
        limit = float(result.stability_limit)
        ax.axvline(limit, color=canvas.GREY, linestyle="--", label="full-batch stability limit")
    return canvas.finish(ax, "learning rate", "final " + _loss_label(floor, validation))


def _loss_label(floor: Any, validation: bool) -> str:
    return "held-out " * validation + "loss" + " above the minimum" * (floor is not None)


def _heights(run: Descent, field: str, floor: Any, validation: bool) -> np.ndarray:
    values = getattr(run, "validation_" * validation + field)
    if values is None:
        raise ValueError("this run has no held-out loss: run it with validation=(X, y)")
    values, shape = np.asarray(values), np.shape(run.status)
    if floor is None:
        return values.astype(float)
    check_range("floor", floor := as_numeric("floor", floor))
    try:
        floor = np.broadcast_to(floor, shape).reshape(shape + (1,) * (values.ndim - len(shape)))
    except ValueError:
        raise ValueError(f"floor must be a number, or broadcast to the grid's {shape}") from None
    # Below its rounding an excess is noise of either sign, which a log axis cannot show.
    return np.maximum(values.astype(float) - floor, np.finfo(values.dtype).eps * np.abs(floor))


def _styles(ax: Axes, run: Descent, label: Any, number: int) -> list[tuple[Any, dict[str, Any]]]:
    """Each lane's index and line style. It also adds the legend or the colour bar for them."""
    shape = np.shape(run.status)
    if not shape:
        label = f"rate {run.learning_rate:.3g}" if label is None else label
        return [((), {"color": f"C{number}", "label": canvas.plain(label)})]
    axes = getattr(run, "axes", {})
    first = next(iter(axes), None)  # the rate, where that varies
    if first is None:
        raise ValueError("this is a stack of runs: plot one of them at a time")
    lines = list(lines_along(axes, first, shape))
    x = lines[0].x
    colours = _RATES(np.linspace(0, 1, len(x)))
    name = "rate" if first == "learning_rate" else first
    if len(x) > 8 and x.dtype.kind == "f" and 0 < x[0] < x[-1]:
        scale = ScalarMappable(LogNorm(x[0], x[-1]), _RATES)
        canvas.numerals(ax.figure.colorbar(scale, ax=ax, label=axis_label(first)).ax.yaxis)
        colours = scale.to_rgba(x)
    elif len(x) <= canvas.MAX_LEGEND:
        for value, colour in zip(x, colours, strict=True):
            canvas.key(ax, word(name, value), color=colour)
    styles = []
    for row, line in enumerate(lines):
        dash = _DASHES[row] if len(lines) <= len(_DASHES) else "-"
        if 1 < len(lines) <= len(_DASHES):
            canvas.key(ax, line.label, color=canvas.GREY, linestyle=dash)
        for lane, colour in zip(line.where[0], colours, strict=True):
            styles.append(((lane, *line.where[1:]), {"color": colour, "linestyle": dash}))
    return styles
