"""The loss of descent: over the epochs, and at the end against the rate."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex

from gramian._data.checks import choice
from gramian._models.entry import strict_booleans
from gramian._results.descent import Descent, Sweep
from gramian.plot import _canvas as canvas
from gramian.plot._grids import Line, lines_along
from gramian.plot._runs import ORDERED, RunScores, scores, styles

#: How far above its start a loss may go before it leaves the picture.
_HEADROOM = 10
_LOSSES = ("loss", "validation_loss")


class _Curve(NamedTuple):
    x: np.ndarray
    values: np.ndarray
    band: np.ndarray | None
    failed: bool
    style: dict[str, Any]


@strict_booleans
def loss_curves(
    result: Descent | Mapping[str, Descent],
    *,
    floor: Any = None,
    validation: bool = False,
    ax: Axes | None = None,
    measure: str | None = None,
    against: Literal["epoch", "updates", "passes"] = "epoch",
    bands: bool = True,
) -> Axes:
    """The objective after each epoch, on a log axis, for a run, a sweep or runs by label.

    A sweep's colours are its rates, and its dashes are its other settings. A run that diverged
    ends in a cross at the top edge, and does not set the scale.

    - ``floor``: the least possible objective, such as ``gm.mse(gm.ols(X, y), X, y)``, or an array
      that broadcasts to the grid. The excess over it is drawn, down to its rounding.
    - ``validation``: draw the held-out loss instead. ``measure``: draw the metric of that name.
    - ``against``: ``"epoch"``, ``"updates"`` or ``"passes"``, counted from the start of the
      history. One that is spaced by the logarithm gets an axis that is too.
    - ``bands``: draw the mean over the seeds, within one standard error, and not each seed. A
      label may then take a sweep whose only axis is the seed.
    """
    runs = result if isinstance(result, Mapping) else {None: result}
    choice("against", against, ["epoch", "updates", "passes"])
    if not runs:
        raise ValueError("there are no runs to draw")
    measured = {}
    for label, run in runs.items():
        canvas.require(run, Descent, "gm.descend or gm.sweep")
        measured[label] = shown = scores(run, _measure(measure, validation), floor, bands)
        if isinstance(result, Mapping) and shown.axes:
            raise TypeError("each label takes one setting: pick one, as in sweep[sweep.best]")
    ax = canvas.axes_or_new(ax)
    curves = []
    for number, (label, shown) in enumerate(measured.items()):
        # A colour by its place in the cycle would be looked up only when the figure is saved.
        own = [((), {"color": to_hex(f"C{number}"), "label": canvas.plain(label)})]
        rates = shown.settings["learning_rate"]
        for index, style in styles(ax, shown.axes, rates) if label is None else own:
            steps = shown.updates[index] - shown.updates[index][0]
            real = slice(np.argmax(steps) + 1)
            x = steps[real] / (shown.epoch[index] if against == "epoch" else 1)
            x = (shown.passes[index] - shown.passes[index][0])[real] if against == "passes" else x
            band = shown.history_band
            band = None if band is None else np.stack([side[index][real] for side in band])
            failed = bool(shown.failed[index])
            curves.append(_Curve(x, shown.history[index][real], band, failed, style))

    starts = np.array([curve.values[0] for curve in curves])
    heights = np.concatenate([starts, *(curve.values for curve in curves if not curve.failed)])
    ceiling = _HEADROOM * np.abs(starts).max() if shown.measure in _LOSSES else np.inf
    canvas.fit_heights(ax, heights, log=not shown.maximize, ceiling=ceiling)
    top = ax.get_ylim()[1]
    for x, values, band, failed, style in curves:
        ax.plot(x, values, linewidth=0.8 if failed else 1.4, **style)
        if failed:
            leaves = len(values) - 1 if values[-1] <= top else np.argmax(~(values <= top))
            canvas.mark_failed(ax, [x[leaves]], "diverged", style["color"])
        elif band is not None:
            canvas.band(ax, x, band, style["color"])
    if all(run._counts.marks is not None for run in runs.values()):
        ax.set_xscale("log", nonpositive="mask")
        canvas.numerals(ax.xaxis)
    else:
        ax.locator_params("x", integer=True)
    return canvas.finish(ax, against, shown.label)


@strict_booleans
def final_loss(
    result: Sweep,
    *,
    floor: Any = None,
    validation: bool = False,
    ax: Axes | None = None,
    measure: str | None = None,
    bands: bool = True,
) -> Axes:
    """A sweep's last objective against its rate, with a line for each of its other settings.

    It marks the settings that diverged, the stability limit of plain full-batch descent, and the
    best setting. Where another measure chose that, its curve is added, on an axis at the right,
    and bears the star. The options are as for ``loss_curves``.
    """
    canvas.require(result, Sweep, "gm.sweep")
    shown = scores(result, _measure(measure, validation), floor, bands)
    judged, rates = scores(result, None, None, bands), shown.settings["learning_rate"]
    paired = "learning_rate" not in shown.axes
    if paired and not ("run" in shown.axes and np.ptp(rates)):
        raise ValueError("this sweep has one rate: give gm.sweep a list of learning_rates")
    axes = {"learning_rate" if name == "run" else name: v for name, v in shown.axes.items()}
    lines = list(lines_along(axes | {"learning_rate": rates}, "learning_rate", rates.shape))
    ax = canvas.axes_or_new(ax)
    canvas.scale_settings(ax, "learning_rate", rates)
    canvas.fit_heights(ax, shown.mean, log=not shown.maximize)
    few = len(lines) <= canvas.MAX_LEGEND
    for row, (label, index, x) in enumerate(lines):
        style: dict[str, Any] = {"linestyle": "none" if paired else "-", "marker": "."}
        style |= {"label": canvas.plain(label)} if label and few else {}
        style |= {} if few else {"color": ORDERED(row / len(lines))}
        colour = ax.plot(x, shown.mean[index], **style)[0].get_color()
        if shown.band is not None and paired:
            ax.vlines(x, *shown.band[:, *index], color=colour, alpha=0.4)
        elif shown.band is not None:
            canvas.band(ax, x, shown.band[:, *index], colour)
        canvas.mark_failed(ax, x[shown.failed[index]], "diverged", colour, row)
    if np.isfinite(judged.cost).any():
        best = np.unravel_index(judged.cost.argmin(), rates.shape)
        if judged.measure == shown.measure:
            canvas.mark_best(ax, rates[best], shown.mean[best])
        else:
            _beside(ax, judged, min(lines, key=lambda line: judged.cost[line.where].min()), paired)
    if result.stability_limit is not None and np.isfinite(result.stability_limit):
        limit = float(result.stability_limit)
        ax.axvline(limit, color=canvas.GREY, linestyle="--", label="full-batch stability limit")
    return canvas.finish(ax, "learning rate", f"final {shown.label}")


def _beside(ax: Axes, judged: RunScores, line: Line, paired: bool) -> None:
    """The curve that chose the best, whose scale may be any."""
    right, values, at = ax.twinx(), judged.mean[line.where], judged.cost[line.where].argmin()
    style: dict[str, Any] = {"color": "k", "marker": ".", "linestyle": "none" if paired else ":"}
    right.plot(line.x, values, **style)
    canvas.fit_heights(right, values, log=not judged.maximize)
    canvas.mark_best(right, line.x[at], values[at], "_best")
    canvas.finish(right, "", f"final {judged.label}")
    canvas.key(ax, ", ".join(filter(None, [judged.label, line.label])), **style)
    canvas.mark_best(ax, [], [], canvas.plain(f"best by {judged.label}"))


def _measure(measure: str | None, validation: bool) -> str:
    if measure is not None and validation:
        raise ValueError("give measure or validation=True, not both")
    return measure or _LOSSES[bool(validation)]
