"""How well a classifier ranks its rows, and whether its probabilities come true."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from gramian._core.block import Block
from gramian._core.family import Family
from gramian._data import checks
from gramian._models.entry import entry_point
from gramian._models.options.models import parse_model
from gramian._models.options.types import Data, Integer
from gramian._models.scoring import parse_observed
from gramian._results.fit import Fit
from gramian._results.glm import Linked
from gramian._solvers.metrics import Outcomes
from gramian.plot import _canvas as canvas


class _Ranked(NamedTuple):
    """A class's different probabilities, rising, with the weight in and outside it at each."""

    label: str
    chance: np.ndarray
    inside: np.ndarray
    outside: np.ndarray


@entry_point
def roc_curve(
    model: Fit,
    X: Data,
    y: Data = None,
    *,
    weights: Data = None,
    offset: Data = None,
    ax: Axes | None = None,
) -> Axes:
    """The share of a class's rows that a threshold finds, against the share of the others.

    The arguments are those of ``score``, and the legend has the area under the curve. Of two
    classes it draws the second, and of more each against the rest, for the ten commonest.
    """
    classes = _ranked(model, X, y, weights, offset)
    ax = canvas.axes_or_new(ax)
    for label, _, inside, outside in classes:
        found, false = (np.r_[0, part[::-1].cumsum()] / part.sum() for part in (inside, outside))
        ax.plot(false, found, label=f"{label}, AUC {np.trapezoid(found, false):.3f}")
    _diagonal(ax, "chance")
    return canvas.finish(ax, "false positive rate", "true positive rate", "lower right")


@entry_point
def calibration_curve(
    model: Fit,
    X: Data,
    y: Data = None,
    *,
    bins: Integer = 10,
    weights: Data = None,
    offset: Data = None,
    ax: Axes | None = None,
) -> Axes:
    """How often a class occurs, against the probability that the model gave it.

    The rows go into ``bins`` of about equal weight by their probability, and equal probabilities
    stay together. Pass rows that the model has not seen. The rest is as for ``roc_curve``.
    """
    bins = checks.integer("bins", bins, at_least=1)
    classes = _ranked(model, X, y, weights, offset)
    ax = canvas.axes_or_new(ax)
    for label, chance, inside, outside in classes:
        weight = inside + outside
        middle = (weight.cumsum() - weight / 2) / weight.sum()
        place = np.unique(np.floor(middle * bins), return_inverse=True)[1]
        total, said, seen = (np.bincount(place, w) for w in (weight, weight * chance, inside))
        ax.plot(said / total, seen / total, marker="o", markersize=4, label=label)
    _diagonal(ax, "calibrated")
    return canvas.finish(ax, "predicted probability", "observed share", "upper left")


def _diagonal(ax: Axes, label: str) -> None:
    """It sets no limit: a rare class's probabilities are all small."""
    if label not in ax.get_legend_handles_labels()[1]:
        drawn = np.concatenate([line.get_xydata() for line in ax.lines])
        ends = [0, drawn.max()]
        ax.plot(ends, ends, "--", color=canvas.GREY, linewidth=1, label=label, gid=canvas.LAST)


def _ranked(model: Fit, X: Data, y: Data, weights: Data, offset: Data) -> list[_Ranked]:
    loss = getattr(model, "_loss", None)
    if not (isinstance(model, Linked) and isinstance(loss, Family) and loss.classifies):
        raise TypeError("this plot takes a classifier, such as gm.glm(X, y, 'binomial')")
    if np.ndim(model.status):
        raise ValueError("this is a grid of models: plot one of them at a time")
    data, fit = parse_observed(model, X, y, weights, offset), parse_model(model)[0]

    def per_row(block: Block) -> tuple[object, ...]:
        at = Outcomes.of(fit, block)
        return at.mean, at.y, at.w

    mean, share, w = (np.asarray(part, float) for part in data.rows.map(per_row))
    if not np.isfinite(mean := mean[w > 0]).all():
        raise ValueError("the model's probabilities are not finite, so there is nothing to plot")
    share, w = share[w > 0], w[w > 0]
    labels = (model.classes or range(max(2, share.shape[1])))[-share.shape[1] :]
    totals = w @ share
    mixed = np.flatnonzero((totals > 0) & (w @ (1 - share) > 0))
    if not len(mixed):
        raise ValueError("these rows hold only one class, so there is nothing to tell apart")
    found = []
    for k in np.sort(mixed[np.argsort(-totals[mixed], kind="stable")[: canvas.MAX_LEGEND]]):
        chance, place = np.unique(mean[:, k], return_inverse=True)
        inside, outside = (np.bincount(place, w * s) for s in (share[:, k], 1 - share[:, k]))
        found.append(_Ranked(canvas.plain(f"class {labels[k]}"), chance, inside, outside))
    return found
