"""Whether a least-squares fit's assumptions hold: normal noise of one size, and no ruling row."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtri

from gramian._api.inference import influence
from gramian._models.entry import entry_point
from gramian._models.options.types import Data
from gramian._models.scoring import parse_observed
from gramian._results.fit import Fit
from gramian.plot import _canvas as canvas
from gramian.plot._columns import of_response, response_name
from gramian.plot._points import local_mean, scatter

_RESIDUAL = "standardised residual"


class _Points(NamedTuple):
    """The rows that have a standardised residual: those of some weight and leverage below 1."""

    row: np.ndarray
    fitted: np.ndarray
    residual: np.ndarray
    leverage: np.ndarray
    distance: np.ndarray
    #: The number of parameters, and of rows that are fitted exactly.
    size: int
    exact: int


@entry_point
def qq(
    fit: Fit,
    X: Data,
    y: Data = None,
    *,
    weights: Data = None,
    offset: Data = None,
    response: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """The standardised residuals in order, against a normal distribution's quantiles.

    The arguments are those of ``influence``. Normal noise follows the line, which joins the
    quartiles; heavy tails leave it at the ends. The three largest carry their row's number.
    """
    points = _points(fit, X, y, weights, offset, response)
    n = len(points.row)
    quantiles = ndtri((points.residual.argsort().argsort() + 0.5) / n)
    first, third = zip(ndtri([0.25, 0.75]), np.quantile(points.residual, [0.25, 0.75]), strict=True)
    ax = canvas.axes_or_new(ax)
    ax.axline(first, third, color="C3", linewidth=1, label="normal, through the quartiles")
    _draw(ax, points, quantiles, points.residual, abs(points.residual))
    return canvas.finish(ax, "normal quantile", _RESIDUAL, "upper left")


@entry_point
def scale_location(
    fit: Fit,
    X: Data,
    y: Data = None,
    *,
    weights: Data = None,
    offset: Data = None,
    response: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """The root of each standardised residual's size, against the prediction.

    The arguments are those of ``influence``. From 40 rows on, a line joins the means of equal
    bins: it is level if the noise has one variance. If not, use a robust ``cov_type`` or weights.
    """
    points = _points(fit, X, y, weights, offset, response)
    size = np.sqrt(abs(points.residual))
    ax = canvas.axes_or_new(ax)
    _draw(ax, points, points.fitted, size, size)
    local_mean(ax, points.fitted, size)
    ax.set_ylim(bottom=0)
    return canvas.finish(ax, f"predicted {response_name(fit, response)}", f"√|{_RESIDUAL}|")


@entry_point
def leverage(
    fit: Fit,
    X: Data,
    y: Data = None,
    *,
    weights: Data = None,
    offset: Data = None,
    response: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """The standardised residuals against leverage, with contours of Cook's distance.

    The arguments are those of ``influence``. A row beyond a contour moves the fit by much. The
    contours are at 0.5 and 1; if no row comes near those, there is one at the usual 4 / rows too.
    The three rows of greatest distance carry their number.
    """
    points = _points(fit, X, y, weights, offset, response)
    ax = canvas.axes_or_new(ax)
    ax.axhline(0, color="k", linewidth=0.8)
    _draw(ax, points, points.leverage, points.residual, points.distance)
    right, top = min(1.1 * points.leverage.max(), 1.0), 1.15 * abs(points.residual).max()
    ax.set(xlim=(0, right), ylim=(-top, top))
    h = np.linspace(0, right, 201)[1:]
    levels = {1.0: "-", 0.5: "--"}
    if points.distance.max() < 0.5 and (usual := 4 / len(points.row)) < 0.5:
        levels[usual] = ":"
    for level, style in levels.items():
        height = np.sqrt(level * points.size * (1 - h) / h)
        if height[-1] < top:
            x, both = np.r_[h, np.nan, h], np.r_[height, np.nan, -height]
            ax.plot(x, both, "C3" + style, linewidth=1, label=f"Cook's distance {level:.2g}")
    return canvas.finish(ax, "leverage", _RESIDUAL)


def _points(fit: Fit, X: Data, y: Data, weights: Data, offset: Data, response: int) -> _Points:
    data = parse_observed(fit, X, y, weights, offset)
    found = influence(fit, X, y, weights=weights, offset=offset)
    observed, w = data.rows.map(lambda block: (block.y, block.w))
    residual, raw, distance = (
        of_response(fit, values, response)
        for values in (found.standardized_residual, found.residual, found.cooks_distance)
    )
    fitted, h = np.asarray(observed)[:, response] - raw, np.asarray(found.leverage, float)
    counted = np.asarray(w) > 0
    row = np.flatnonzero(counted & np.isfinite(residual))
    if not (len(row) and residual[row].any()):
        raise ValueError("the rows are fitted exactly, so there are no residuals to plot")
    size, exact = round(h.sum()), int(counted.sum()) - len(row)
    return _Points(row, fitted[row], residual[row], h[row], distance[row], size, exact)


def _draw(ax: Axes, points: _Points, x: np.ndarray, y: np.ndarray, extent: np.ndarray) -> None:
    scatter(ax, x, y)
    # Rows that lie close together get their numbers on different sides.
    for i, side in zip(np.argsort(-extent)[:3], (-1, 1, -1), strict=False):
        ax.plot(x[i], y[i], ".", color="k")
        ax.annotate(
            str(points.row[i]),
            (x[i], y[i]),
            (4 * side, -2 * side),
            textcoords="offset points",
            ha="left" if side > 0 else "right",
            va="center",
            fontsize="small",
        )
    if points.exact:
        canvas.key(ax, f"not shown: {points.exact:,} of leverage 1", linestyle="none")
