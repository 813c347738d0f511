"""A fitted model: its coefficients along a path, its predictive band and its residuals."""

import numpy as np
from jax import Array
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from gramian._api.predictive import predictive
from gramian._api.textbook import predict
from gramian._core.block import Block
from gramian._core.model import Params
from gramian._core.status import Status
from gramian._core.summary import Summary
from gramian._data.parse import check_columns, parse_data, parse_features
from gramian._models.entry import entry_point
from gramian._models.options.models import check_responses, parse_model, schema_of
from gramian._models.options.types import Data
from gramian._models.scoring import parse_observed
from gramian._results.fit import Fit
from gramian._results.glm import Linked
from gramian._results.penalized import Path
from gramian._solvers.descent.coordinates import variances
from gramian._solvers.evaluate import column_summary
from gramian._solvers.metrics import Outcomes
from gramian.plot import _canvas as canvas
from gramian.plot._columns import numbered, of_response, response_name
from gramian.plot._grids import axis_label
from gramian.plot._points import local_mean, scatter
from gramian.plot._sections import no_offset, section_of


def coefficient_paths(
    path: Path, *, response: int = 0, ax: Axes | None = None, X: Data = None, weights: Data = None
) -> Axes:
    """Each coefficient against the penalty, from ``path``. The ten largest are named.

    With the rows ``X`` and their ``weights``, or their moments, each is multiplied by its
    feature's standard deviation, so that columns in different units can be compared.

    A cross at the top marks a penalty whose status is not ``OK``.
    """
    canvas.require(path, Path, "gm.path")
    if np.ndim(path.lams) != 1:
        raise ValueError("this is a stack of paths: plot one of them at a time")
    order = np.argsort(np.asarray(path.lams))
    lams, coef = np.asarray(path.lams)[order], of_response(path, path.coef, response)[order]
    if X is not None:
        coef = coef * _deviations(path, X, weights)
    elif weights is not None:
        raise TypeError("weights are those of the rows X, which are missing")
    names = path.names or numbered(coef.shape[1])
    size = np.nan_to_num(np.abs(coef)).max(0)
    active = np.argsort(-size, kind="stable")[: np.count_nonzero(size)]

    ax = canvas.axes_or_new(ax)
    canvas.scale_settings(ax, "lam", lams)
    ax.plot(lams, np.zeros(len(lams)), color=canvas.GREY, linewidth=0.8)
    rest = [np.c_[lams, coef[:, j]] for j in active[canvas.MAX_LEGEND :]]
    if rest:
        others = LineCollection(rest, colors="0.75", linewidths=0.6, zorder=1, gid=canvas.LAST)
        ax.add_collection(others).set_label(f"{len(rest):,} more")
    for j in active[: canvas.MAX_LEGEND]:
        ax.plot(
            lams, coef[:, j], marker="." if len(lams) < 20 else "", label=canvas.plain(names[j])
        )
    doubtful = np.asarray(path.status)[order] != Status.OK
    canvas.mark_failed(ax, lams[doubtful], "status is not OK", "k")
    return canvas.finish(
        ax, axis_label("lam"), "coefficient" + " × feature's deviation" * (X is not None)
    )


@entry_point
def predictive_band(
    model: Fit,
    X: Data,
    y: Data = None,
    *,
    feature: int | str | None = None,
    level: float = 0.95,
    response: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """The fit along one feature, with its intervals for the mean and for a new observation.

    ``model`` is the result of ``infer`` or ``bayes``. ``X`` sets the range, and with ``y`` the
    rows are drawn too. With several features, ``feature`` names the one that varies. The others
    are held at their means, and each point is the curve plus that row's residual. With a formula,
    ``feature`` is one of the frame's columns, and the others are held at their medians.

    With a ``family`` the curve is the mean at an offset of zero, and the points are y as it is.
    """
    canvas.require(model, Fit, "gm.infer or gm.bayes")
    linked = model if isinstance(model, Linked) else None
    section = section_of(model, X, y, feature)
    x, held, responses = section.x, section.held, section.responses
    margin = section.margin * np.ptp(x) or float(not np.ptp(x))
    grid = np.linspace(x.min() - margin, x.max() + margin, 200)
    offset = no_offset(model)
    band = predictive(model, held(grid), level=level, offset=offset)
    mean = of_response(model, band.mean, response)
    if responses is not None:
        if linked and linked._family.joint and responses.shape[1] == 1:
            responses = 1.0 * (responses == np.arange(len(model.intercept)))
        check_responses(responses.shape[1], parse_model(model)[0])
        points = responses[:, response]
        if not linked:
            moved = predict(model, held(x), offset=offset) - predict(
                model, section.rows, offset=offset
            )
            points = points + of_response(model, moved, response)

    ax = canvas.axes_or_new(ax)
    several = bool(section.others)
    (line,) = ax.plot(grid, mean, label="fit" + f", {section.others}" * several, zorder=3)
    for ends, alpha, what in (
        ((band.mean_lower, band.mean_upper), 0.35, "the mean"),
        ((band.lower, band.upper), 0.15, "a new observation"),
    ):
        if ends[0] is None:
            continue
        low, high = (of_response(model, end, response) for end in ends)
        label = f"{100 * level:g}% interval for {what}"
        ax.fill_between(
            grid, low, high, color=line.get_color(), alpha=alpha, linewidth=0, label=label
        )
    if responses is not None:
        scatter(ax, x, points)
    name = response_name(model, response) + ", adjusted" * (several and not linked)
    if linked and linked.classes:
        name = f"probability of {linked.classes[response if linked._family.joint else 1]}"
    return canvas.finish(ax, section.name, name)


@entry_point
def residuals(
    fit: Fit | Params,
    X: Data,
    y: Data = None,
    *,
    offset: Data = None,
    response: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """y less the prediction, against the prediction, for any one fit.

    From 40 rows on, a line joins the means of equal bins. A bend in it is a term that the model
    lacks; points that fan out mean that the noise's variance is not constant.
    """
    model, vector = parse_model(fit)
    if np.ndim(model.status):
        raise ValueError("this is a grid of fits: plot one of them, such as sweep[sweep.best]")
    data = parse_observed(fit, X, y, offset=offset)
    if not data.rows.rereadable:
        raise TypeError("residuals need the rows: pass X and y, not moments or an iterator")

    def compared(block: Block) -> tuple[Array, Array]:
        at = Outcomes.of(model, block)
        return at.mean, at.y

    predicted, responses = data.rows.map(compared)
    check_responses(responses.shape[1], model)
    fitted = of_response(model, predicted, response)
    residual = np.asarray(responses, float)[:, response] - fitted

    ax = canvas.axes_or_new(ax)
    ax.axhline(0, color="k", linewidth=0.8)
    scatter(ax, fitted, residual)
    local_mean(ax, fitted, residual)
    name = (
        response_name(fit, response) if isinstance(fit, Fit) else "y" + str(response) * (not vector)
    )
    return canvas.finish(ax, f"predicted {name}", "residual", "upper right")


@entry_point
def _deviations(path: Path, X: Data, weights: Data) -> np.ndarray:
    if isinstance(X, Summary):
        data = parse_data(X, None, weights, schema_of(path))
    elif weights is None:
        data = parse_features(X, schema_of(path), offset=no_offset(path))
    else:  # the weights stand in for the y that weighted rows must have
        data = parse_data(X, weights, weights, schema_of(path), offset=no_offset(path))
    check_columns(data, path._n_inputs)
    return np.asarray(variances(data.run(column_summary)), float) ** 0.5
