"""Choosing a model: error against a setting or the number of rows, and its parts."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from gramian._core.status import Status
from gramian._results.selection import BiasVariance, CrossValidation, GridScores, LearningCurve
from gramian.plot import _canvas as canvas
from gramian.plot._grids import axis_label, lines_along, settings

#: Errors further than this factor from the best leave the picture.
_REACH = 100


def validation_curve(
    result: CrossValidation, *, against: str | None = None, ax: Axes | None = None
) -> Axes:
    """Held-out error against one setting, from ``cross_validate``, with a line for each other.

    ``against`` is one of ``result.axes``: by default the rate, the penalty or the degree. The best
    candidate's line has a band of one standard error, and its training error beside it. The best
    and the one-standard-error choice are marked, and candidates that failed are crosses at the top.
    Errors for each response are averaged.
    """
    canvas.require(result, CrossValidation, "gm.cross_validate")
    result = result._averaged()
    against, mean = _against(result, against), np.asarray(result.mean, float)
    lines = list(lines_along(result.axes, against, mean.shape))
    failed = (np.asarray(result.status) >= result._failure) | ~np.isfinite(mean)
    mean, stderr, train = (np.where(failed, np.nan, a) for a in (mean, result.stderr, result.train))
    x = settings(result.axes, against, mean.shape)
    winner = np.zeros(mean.shape, bool)
    if not failed.all():
        best, one_se = (tuple(np.atleast_1d(index)) for index in (result.best, result.one_se))
        winner[best] = True

    ax = canvas.axes_or_new(ax)
    canvas.scale_settings(ax, against, x)
    shown = [mean.ravel()]
    for row, (label, index, values) in enumerate(lines):
        leads = winner[index].any()
        named = leads or len(lines) <= canvas.MAX_LEGEND
        colour = _curve(ax, values, mean[index], (label or "held-out") if named else None)
        if leads:
            shown += [*_band(ax, values, mean[index], stderr[index], colour), train[index]]
            _curve(ax, values, train[index], "training", color=colour, linestyle="--")
        canvas.mark_failed(ax, values[failed[index]], "failed", colour, row)
    if not failed.all():
        canvas.mark_best(ax, x[best], mean[best])
        if one_se != best:
            label = "simplest within one standard error"
            ax.plot(x[one_se], mean[one_se], "ko", markerfacecolor="white", label=label, zorder=3)
        _fit_errors(ax, shown, mean[best])
    return canvas.finish(ax, axis_label(against), result._measure)


def learning_curve(result: LearningCurve, *, ax: Axes | None = None) -> Axes:
    """Training and held-out error against the number of training rows, each ± its standard error.

    A gap that is still closing means that more rows would help. Two curves that have met at a high
    error call for a richer model.
    """
    canvas.require(result, LearningCurve, "gm.learning_curve")
    if np.ndim(result.mean) != 1:
        raise ValueError("this is a stack of results: plot one of them at a time")
    order = np.argsort(np.asarray(result.sizes))
    fields = "sizes", "mean", "stderr", "train", "train_stderr", "status"
    sizes, mean, stderr, train, train_stderr, status = (
        np.asarray(getattr(result, name), float)[order] for name in fields
    )
    ax = canvas.axes_or_new(ax)
    if sizes[-1] > 10 * sizes[0]:
        ax.set_xscale("log")
        canvas.numerals(ax.xaxis)
    shown = _band(ax, sizes, mean, stderr, _curve(ax, sizes, mean, "held-out"))
    _band(ax, sizes, train, train_stderr, _curve(ax, sizes, train, "training", linestyle="--"))
    canvas.mark_failed(ax, sizes[status >= Status.NOT_CONVERGED], "failed", "k")
    _fit_errors(ax, [mean, shown[1], train], np.fmin.reduce(mean))
    return canvas.finish(ax, "training rows", result._measure)


def bias_variance(
    result: BiasVariance, *, against: str | None = None, ax: Axes | None = None
) -> Axes:
    """Error and its parts against one setting, which is chosen as for ``validation_curve``.

    Other settings are those of the least error. Without the true function, squared bias and noise
    are drawn as their sum.
    """
    canvas.require(result, BiasVariance, "gm.bias_variance")
    against, error = _against(result, against), np.asarray(result.error, float)
    failed = (np.asarray(result.status) >= Status.NOT_CONVERGED) | ~np.isfinite(error)
    score = np.where(failed, np.inf, error)
    lines = lines_along(result.axes, against, error.shape)
    others, index, x = min(lines, key=lambda line: score[line.where].min())
    parts = {"error": error, "variance": result.variance}
    if result.bias_squared is None:
        parts["squared bias + noise"] = result.bias_squared_plus_noise
    else:
        parts["squared bias"] = result.bias_squared

    ax = canvas.axes_or_new(ax)
    canvas.scale_settings(ax, against, x)
    shown = [np.where(failed, np.nan, values)[index] for values in parts.values()]
    for label, values in zip(parts, shown, strict=True):
        _curve(ax, x, values, label, **({"color": "k"} if label == "error" else {}))
    if result.noise is not None:
        ax.axhline(float(result.noise), color=canvas.GREY, linestyle=":", label="noise")
    canvas.mark_failed(ax, x[failed[index]], "failed", "k")
    if not failed.all():
        canvas.mark_best(ax, x[score[index].argmin()], score.min(), "least error")
        _fit_errors(ax, shown, score.min(), below=_REACH**2)
    xlabel = axis_label(against) + f", at {others}" * bool(others)
    return canvas.finish(ax, xlabel, "mean squared error")


def _against(result: GridScores, against: str | None) -> str:
    if not result.axes:
        raise ValueError("this result has one candidate, and a curve needs a list of them")
    usual = [name for name in ("learning_rate", "lam", "degree") if name in result.axes]
    return [*usual, *result.axes][0] if against is None else against


def _curve(ax: Axes, x: Any, y: Any, label: str | None, **style: Any) -> Any:
    """It returns the line's colour."""
    marker, label = "." if len(x) <= 30 else "", label and canvas.plain(label)
    return ax.plot(x, y, marker=marker, label=label, **style)[0].get_color()


def _band(ax: Axes, x: Any, y: Any, stderr: Any, colour: Any) -> list[np.ndarray]:
    edges = [np.maximum(y - stderr, 0), y + stderr]
    canvas.band(ax, x, edges, colour)
    return edges


def _fit_errors(ax: Axes, shown: list[np.ndarray], best: float, below: float = _REACH) -> None:
    values = np.concatenate(shown)
    if best > 0:
        values = np.clip(values, best / below, best * _REACH)
    canvas.fit_heights(ax, values, log=bool(np.fmax.reduce(values) > 8 * best))
