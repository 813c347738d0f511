"""The report's pictures, as SVG."""

import io
import warnings
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from _gramian_cli.study.advice import finalists
from _gramian_cli.study.run import Findings
from gramian import plot
from gramian.plot._contours import draw_paths

# The browser sets the text, so names in any script show. A fixed salt keeps the file the same.
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "gramian",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def pictures(found: Findings) -> dict[str, bytes]:
    """The first three do not wait for the sweeps."""
    drawings = _paths, _validation, _learning, _curves, _rates, _decay
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        return {draw.__name__[1:]: _svg(draw(found)) for draw in drawings}


def _svg(figure: Figure) -> bytes:
    for ax in figure.axes:
        if ax.get_xscale() == "log":
            ax.locator_params("x", numticks=6)
        for axis in (ax.xaxis, ax.yaxis):
            low, high = axis.get_view_interval()
            if high > 100 * low:  # minor ticks then have no labels, and are half the drawing's cost
                axis.set_minor_locator(NullLocator())
        if legend := ax.get_legend():
            labels = [text.get_text() for text in legend.get_texts()]
            columns = 3 if max(map(len, labels)) < 12 or len(figure.axes) == 1 else 2
            place: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.48, -0.16)}
            style: dict[str, Any] = {"frameon": False, "fontsize": 8, "columnspacing": 1}
            handles: Any = legend.legend_handles
            ax.legend(handles, labels, ncols=columns, **style, **place)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return buffer.getvalue()


def _panels(titles: list[str]) -> tuple[Figure, Any]:
    """Fixed margins: a layout engine would draw everything once more."""
    width = 4.0 * len(titles) if len(titles) > 1 else 6.5
    figure = Figure((width, 4.2))
    margins = {"left": 0.8 / width, "right": 1 - 0.3 / width, "bottom": 0.3, "top": 0.93}
    axes = figure.subplots(1, len(titles), squeeze=False, gridspec_kw=margins | {"wspace": 0.28})[0]
    for ax, title in zip(axes, titles, strict=True):
        ax.set_title(title, y=1.0)
    return figure, axes


def _curves(found: Findings) -> Figure:
    figure, axes = _panels([trial.kind for trial in found.trials])
    for ax, trial in zip(axes, found.trials, strict=True):
        rates = trial.sweep.axes["learning_rate"]
        # Two rates for each decade, counted from the largest.
        runs = {f"{rates[i]:g}": trial.sweep[i, 0] for i in range(len(rates) - 1, -1, -3)}
        plot.loss_curves(runs, floor=trial.floor, ax=ax)
    return figure


def _rates(found: Findings) -> Figure:
    figure, axes = _panels([trial.kind for trial in found.trials])
    for ax, trial in zip(axes, found.trials, strict=True):
        plot.final_loss(trial.sweep, floor=trial.floor, ax=ax)
    return figure


def _decay(found: Findings) -> Figure:
    figure, axes = _panels([trial.kind for trial in found.trials])
    for ax, trial in zip(axes, found.trials, strict=True):
        runs = {
            f"{trial.schedule_name(run)}, {trial.sweep.learning_rate[run]:g}": trial.sweep[run]
            for other, run in finalists(found)
            if other is trial
        }
        if runs:
            plot.loss_curves(runs, floor=trial.floor, ax=ax)
    return figure


def _paths(found: Findings) -> Figure:
    figure, (ax,) = _panels([""])
    paths = found.paths
    draw_paths(ax, paths.paths, paths.gram, paths.minimum, paths.axis_names)
    return figure


def _validation(found: Findings) -> Figure:
    figure, axes = _panels(list(found.models.curves) or [""])
    for ax, cv in zip(axes, found.models.curves.values(), strict=False):
        plot.validation_curve(cv, ax=ax)
    return figure


def _learning(found: Findings) -> Figure:
    figure, (ax,) = _panels([found.models.chosen.name])
    plot.learning_curve(found.models.learning, ax=ax)
    return figure
