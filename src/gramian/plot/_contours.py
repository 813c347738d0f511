"""The paths of descent on the contours of the MSE."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from gramian._core.status import Status
from gramian._data.parse import check_columns, parse_data
from gramian._models.entry import entry_point
from gramian._models.options.models import schema_of
from gramian._models.options.types import Data
from gramian._results.descent import Descent
from gramian.plot import _canvas as canvas
from gramian.plot._columns import feature_index, input_names, of_response


@entry_point
def descent_paths(
    runs: Mapping[str, Descent] | Descent,
    X: Data,
    y: Data = None,
    *,
    features: Sequence[int | str] | None = None,
    response: int = 0,
    weights: Data = None,
    fit_intercept: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Two coefficients after each epoch, on the MSE's contours, for runs with ``record_path``.

    ``X``, ``y``, ``weights`` and ``fit_intercept`` are those of the runs; moments will do.
    ``features`` are two names or indices, by default those of the largest standardised
    coefficients. The contours hold the other coefficients at their least-squares values, and the
    intercept at its best. With one feature, the plane is that of the intercept and the slope.
    """
    labelled = dict(runs) if isinstance(runs, Mapping) else {"descent": runs}
    first = _checked(labelled)
    names = [f"coefficient of {name}" for name in input_names(first)]
    paths = {key: of_response(run, run.path.coef, response) for key, run in labelled.items()}
    data = parse_data(X, y, weights, schema=schema_of(first))
    check_columns(data, len(names))
    if data.rows.n_responses != np.size(first.intercept):
        raise ValueError(f"y has {data.rows.n_responses} responses, unlike the runs")
    m = data.rows.moments()
    parts = m.weight, m.xx, m.xy[:, response], m.x_mean, m.y_mean[response]
    weight, xx, xy, x_mean, y_mean = (np.asarray(part, float) for part in parts)
    gram, cross = xx / weight, xy / weight
    if not fit_intercept:
        gram, cross = gram + np.outer(x_mean, x_mean), cross + x_mean * y_mean
    scale = np.sqrt(np.where(np.diag(gram) > 0, np.diag(gram), 1))
    standardised = np.linalg.lstsq(gram / scale / scale[:, None], cross / scale)[0]
    minimum = standardised / scale

    if features is not None:
        given = [] if isinstance(features, str | int) else features
        pair = [feature_index("features", feature, input_names(first)) for feature in given]
        if len(pair) != 2 or pair[0] == pair[1]:
            raise ValueError(f"features must be two different features, not {features!r:.80}")
    elif len(names) > 1:
        pair = sorted(np.argsort(-np.abs(standardised))[:2])
    elif fit_intercept:
        pair, names, design = [0, 1], ["intercept", *names], np.r_[1, x_mean]
        gram = np.pad(gram, (1, 0)) + np.outer(design, design)
        minimum = np.r_[y_mean - x_mean @ minimum, minimum]
        for key, run in labelled.items():
            paths[key] = np.c_[of_response(run, run.path.intercept, response), paths[key]]
    else:
        raise ValueError("this model has one parameter, and contours need two")

    paths = {key: paths[key][: int(run.epochs_run) + 1, pair] for key, run in labelled.items()}
    failed = [key for key, run in labelled.items() if run.status >= Status.DIVERGED]
    plane = gram[np.ix_(pair, pair)], minimum[pair], [names[j] for j in pair]
    return draw_paths(canvas.axes_or_new(ax), paths, *plane, failed)


def draw_paths(
    ax: Axes,
    paths: Mapping[str, np.ndarray],
    gram: np.ndarray,
    minimum: np.ndarray,
    axis_names: Sequence[str],
    failed: Collection[str] = (),
) -> Axes:
    """Paths (steps, 2) by label, on the contours of (θ − minimum)ᵀ gram (θ − minimum)."""
    kept = [path[:1] if key in failed else path for key, path in paths.items()]
    _contours(ax, gram, minimum, np.vstack([minimum, *kept]))
    for number, (key, path) in enumerate(paths.items()):
        label = canvas.plain(key) + " (diverged)" * (key in failed)
        # The first run, which is most often the smoothest, stays on top.
        order = 2 + 1 / (2 + number) - 0.5 * (key in failed)
        dots = "." if len(path) <= 200 else ""
        ax.plot(*path.T, marker=dots, markersize=4, linewidth=1.1, label=label, zorder=order)
    starts = np.array([path[0] for path in paths.values()])
    ax.plot(*starts.T, "ko", markerfacecolor="white", label="start", zorder=3)
    canvas.mark_best(ax, minimum[0], minimum[1], "least squares")
    return canvas.finish(ax, axis_names[0], axis_names[1])


def _checked(runs: dict[str, Descent]) -> Descent:
    if not runs:
        raise ValueError("there are no runs to draw")
    first = next(iter(runs.values()))
    for label, run in runs.items():
        canvas.require(run, Descent, "gm.descend")
        if np.ndim(run.status):
            raise TypeError(f"{label!r} is a sweep: pick one run, as in sweep[sweep.best]")
        if run.path is None:
            raise ValueError(f"{label!r} has no path: run it with record_path=True")
        if input_names(run) != input_names(first) or run.coef.shape != first.coef.shape:
            raise ValueError(f"{label!r} was fitted to other columns than the first run")
    return first


def _contours(ax: Axes, gram: np.ndarray, minimum: np.ndarray, seen: np.ndarray) -> None:
    span = np.ptp(seen, axis=0)
    span = np.where(span > 0, span, np.abs(minimum) + (minimum == 0))
    low, high = seen.min(0) - 0.15 * span, seen.max(0) + 0.3 * span
    u, v = np.meshgrid(*np.linspace(low, high, 80).T)
    shift = np.stack([u, v], -1) - minimum
    # The root of the excess grows in proportion to distance, so that its levels lie evenly.
    height = np.sqrt(np.maximum(((shift @ gram) * shift).sum(-1), 0))
    if height.max() > 0:
        levels = np.linspace(0, height.max(), 16)[1:]
        ax.contour(u, v, height, levels, colors="0.8", linewidths=0.7, zorder=1)
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
