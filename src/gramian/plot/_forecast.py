"""A forecast over the curves that were measured, and a designed schedule."""

import numpy as np
from matplotlib.axes import Axes

from gramian._core.status import Status
from gramian._results.descent import Descent
from gramian._results.forecast import Forecast, ScheduleDesign
from gramian.plot import _canvas as canvas
from gramian.plot._runs import styles

_MOST_DOTS, _MOST_POINTS = 30, 5000


def forecast_curves(
    forecast: Forecast, measured: Descent | None = None, *, ax: Axes | None = None
) -> Axes:
    """The expected loss above the minimum after each epoch, as a line for each setting.

    ``measured`` is the run or the sweep that was forecast. Its mean over any seeds is drawn as
    dots. An ``UNRELIABLE`` forecast is faint, and one that diverges is a cross at the top edge.
    """
    canvas.require(forecast, Forecast, "gm.forecast or gm.design_schedule")
    status, floor = np.asarray(forecast.status), np.asarray(forecast.floor)[..., None]

    def excess(history: np.ndarray) -> np.ndarray:
        return np.maximum(history - floor, np.finfo(floor.dtype).eps * floor)

    expected = excess(np.asarray(forecast.history))
    seen = None if measured is None else excess(_mean_history(forecast, measured))
    failed = np.asarray(forecast._failed)
    ax = canvas.axes_or_new(ax)
    shown = [expected[..., 0], *(a[~failed] for a in (expected, seen) if a is not None)]
    heights = np.concatenate([np.ravel(part) for part in shown])
    canvas.fit_heights(ax, heights, log=True, ceiling=10 * expected[..., 0].max())
    last = expected.shape[-1] - 1
    dots = np.arange(last, 0, -(last // _MOST_DOTS + 1))
    for index, style in styles(ax, forecast.axes, forecast.learning_rate):
        if failed[index]:
            leaves = np.argmax(np.append(expected[index][:-1] > ax.get_ylim()[1], True))
            canvas.mark_failed(ax, [leaves], "forecast to diverge", style["color"])
        else:
            ax.plot(expected[index], alpha=0.35 if status[index] else 1, linewidth=1.4, **style)
        if seen is not None:
            ax.plot(dots, seen[index][dots], "o", markersize=3, color=style["color"])
    if (status == Status.UNRELIABLE).any():
        canvas.key(ax, "unreliable forecast", color=canvas.GREY, alpha=0.35, gid=canvas.LAST)
    if seen is not None:
        canvas.key(ax, "measured", color=canvas.GREY, marker="o", markersize=3, linestyle="none")
    ax.locator_params("x", integer=True)
    return canvas.finish(ax, "epoch", "expected loss above the minimum")


def designed_schedule(design: ScheduleDesign, *, ax: Axes | None = None) -> Axes:
    """The designed rate through the run, on a log axis, under the stability limit."""
    canvas.require(design, ScheduleDesign, "gm.design_schedule")
    counts = np.unique(np.linspace(0, design.updates - 1, _MOST_POINTS).round())
    rates, limit = design.learning_rate * design.schedule(counts), float(design.stability_limit)
    ax = canvas.axes_or_new(ax)
    ax.plot(counts * (len(design.history) - 1) / design.updates, rates, label="designed")
    ax.axhline(limit, color=canvas.GREY, linestyle="--", label="stability limit")
    canvas.fit_heights(ax, np.append(rates, limit), log=True)
    ax.locator_params("x", integer=True)
    return canvas.finish(ax, "epoch", "learning rate")


def _mean_history(forecast: Forecast, measured: Descent) -> np.ndarray:
    canvas.require(measured, Descent, "gm.descend or gm.sweep")
    history, axes = np.asarray(measured.history), dict(getattr(measured, "axes", {}))
    if axes.pop("seed", None) is not None:
        history = history.mean(-2)
    if history.shape != forecast.history.shape or list(axes) != list(forecast.axes):
        raise ValueError(
            f"the forecast has the axes {list(forecast.axes)} and a history of "
            f"{forecast.history.shape}, but the runs have {list(axes)} and {history.shape}: "
            "give both the same settings and epochs"
        )
    return history
