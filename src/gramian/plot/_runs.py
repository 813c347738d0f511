"""A sweep as plots take it: one measure for each setting, over its seeds, and a style for each."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, LogNorm
from numpy.typing import ArrayLike

from gramian._core.status import Status
from gramian._data.checks import as_numeric, check_range
from gramian._results.descent import Descent
from gramian._results.seeds import mean_and_stderr
from gramian.plot import _canvas as canvas
from gramian.plot._grids import axis_label, lines_along, settings, word

# Viridis ends in a yellow that is lost on white.
ORDERED = ListedColormap(colormaps["viridis"](np.linspace(0, 0.9, 256)))
_DASHES = ("-", "--", ":", "-.", (0, (8, 2)), (0, (4, 1, 1, 1, 1, 1)))
#: More rates than this get a colour bar.
_NAMED_RATES = 4


class RunScores(NamedTuple):
    """Arrays have the grid's axes first, without that of the seeds if they were averaged."""

    measure: str
    label: str
    maximize: bool
    #: The last value, and the edges of its band. They are NaN where any seed diverged.
    mean: np.ndarray
    band: np.ndarray | None
    history: np.ndarray
    history_band: np.ndarray | None
    #: The updates and the passes at each entry of the history, and the updates in an epoch.
    updates: np.ndarray
    passes: np.ndarray
    epoch: np.ndarray
    failed: np.ndarray
    #: Each axis's value for each setting, and the same for whatever else differs among them.
    axes: dict[str, np.ndarray]
    settings: dict[str, np.ndarray]

    @property
    def cost(self) -> np.ndarray:
        return np.where(np.isnan(self.mean), np.inf, -self.mean if self.maximize else self.mean)


def scores(
    run: Descent, measure: str | None, floor: object = None, average: bool = True
) -> RunScores:
    """With no ``measure``, that by which ``best`` goes."""
    if measure == "validation_loss" and run.validation_loss is None:
        raise ValueError("this run has no held-out loss: run it with validation=(X, y)")
    measure, last, history, maximize = run._measure(measure)
    shape, names = np.shape(run.status), list(getattr(run, "axes", ()))
    if len(shape) != len(names):
        raise ValueError("this is a stack of runs: plot one of them at a time")
    seeded = average and "seed" in names
    axis = names.index("seed") if seeded else len(shape)

    def by_seed(values: ArrayLike) -> np.ndarray:
        return np.asarray(values) if seeded else np.expand_dims(values, axis)

    varied = getattr(run, "settings", {}) | {"learning_rate": run.learning_rate}
    grids: dict[str, Any] = dict(zip(names, np.indices(shape), strict=True)) | varied
    grids = {name: by_seed(np.broadcast_to(v, shape)).take(0, axis) for name, v in grids.items()}
    if seeded:
        del grids["seed"], names[axis]
    failed = np.asarray((by_seed(run.status) >= Status.DIVERGED).any(axis))
    base, least = np.zeros(failed.shape), np.full(failed.shape, -np.inf)
    if floor is not None:
        base = by_seed(_floor(floor, shape)).mean(axis)
        # Below its rounding an excess is noise of either sign, which a log axis cannot show.
        least = np.finfo(history.dtype).eps * np.abs(base)
    ends = np.where(by_seed(run.status) >= Status.DIVERGED, np.nan, by_seed(last))
    mean, band = _summary(ends, axis, base, least)
    curves = _summary(by_seed(history), axis, base[..., None], least[..., None])
    label = {"validation_loss": "held-out loss"}.get(measure, measure)
    return RunScores(
        measure,
        label + " above the minimum" * (floor is not None),
        maximize,
        mean,
        band,
        *curves,
        by_seed(run.updates).max(axis),
        by_seed(run.passes).max(axis),
        by_seed(np.broadcast_to(run._counts.epoch, shape)).max(axis),
        failed,
        {name: grids[name] for name in names},
        grids,
    )


def _floor(floor: object, shape: tuple[int, ...]) -> np.ndarray:
    check_range("floor", floor := as_numeric("floor", floor))
    try:
        return np.broadcast_to(np.asarray(floor, float), shape)
    except ValueError:
        raise ValueError(f"floor must be a number, or broadcast to the grid's {shape}") from None


def _summary(
    values: np.ndarray, axis: int, base: np.ndarray, least: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """The mean above ``base``, and with several seeds that less and plus a standard error."""
    mean, stderr = mean_and_stderr(values.astype(float), axis)
    with np.errstate(all="ignore"):
        middle, *edges = (np.maximum(mean - base + side, least) for side in (0, -stderr, stderr))
    return np.asarray(middle), np.stack(edges) if values.shape[axis] > 1 else None


def styles(
    ax: Axes, axes: dict[str, np.ndarray], rates: np.ndarray
) -> list[tuple[tuple[int, ...], dict[str, Any]]]:
    """Each setting's index and line style. It also adds the legend or the colour bar for them."""
    shape = np.shape(rates)
    if not axes:
        return [((), {"color": "C0", "label": f"rate {rates:.3g}"})]
    along = "learning_rate" if "learning_rate" in axes else next(iter(axes))
    values = settings(axes, along, shape)
    name = along
    if along == "run" and np.ptp(rates):
        name, values = "learning_rate", np.asarray(rates)
    distinct, first, places = np.unique(values, return_index=True, return_inverse=True)
    if len(distinct) > _NAMED_RATES and values.dtype.kind == "f" and distinct[0] > 0:
        scale = ScalarMappable(LogNorm(distinct[0], distinct[-1]), ORDERED)
        bar = ax.figure.colorbar(scale, ax=ax, label=canvas.plain(axis_label(name)))
        canvas.numerals(bar.ax.yaxis)
        colours = scale.to_rgba(distinct)
    else:
        order = np.argsort(first) if values.dtype.kind == "U" else np.arange(len(distinct))
        colours = ORDERED(np.linspace(0, 1, len(distinct)))[np.argsort(order)]
        for i in order if len(distinct) <= canvas.MAX_LEGEND else ():
            label = word("rate" if name == "learning_rate" else name, distinct[i])
            canvas.key(ax, label, color=colours[i])
    lines, found = list(lines_along(axes, along, shape)), []
    for row, line in enumerate(lines):
        dash = _DASHES[row] if len(lines) <= len(_DASHES) else "-"
        if 1 < len(lines) <= len(_DASHES):
            canvas.key(ax, line.label, color=canvas.GREY, linestyle=dash)
        for index in zip(*np.broadcast_arrays(*line.where), strict=True):
            found.append((index, {"color": colours[places[index]], "linestyle": dash}))
    return found
