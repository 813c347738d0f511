"""The report's pictures, as SVG."""

import io
import warnings

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import NullLocator

import gramian as gm
from _gramian_cli.study.advice import finalists
from _gramian_cli.study.run import Findings
from _gramian_cli.study.trial import advised
from gramian import plot
from gramian._for_command import draw_paths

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
    drawings = _paths, _validation, _learning, _curves, _rates, _decay, _passes, _design
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figures = ((draw.__name__[1:], draw(found)) for draw in drawings)
        return {name: _svg(figure) for name, figure in figures if figure is not None}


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
            ax.legend(
                [handle for handle in legend.legend_handles if handle],
                labels,
                ncols=columns,
                loc="upper center",
                bbox_to_anchor=(0.48, -0.16),
                frameon=False,
                fontsize=8,
                columnspacing=1,
            )
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return buffer.getvalue()


def _panels(titles: list[str]) -> tuple[Figure, list[Axes]]:
    """Fixed margins: a layout engine would draw everything once more."""
    columns = len(titles) if len(titles) < 4 else 2 if len(titles) == 4 else 3
    rows, width = -(-len(titles) // columns), 4.0 * columns if columns > 1 else 6.5
    figure = Figure((width, 4.2 * rows))
    margins = {"left": 0.8 / width, "right": 1 - 0.3 / width, "wspace": 0.28}
    margins |= {"bottom": 0.3 / rows, "top": 1 - 0.07 / rows, "hspace": 0.59}
    grid = figure.add_gridspec(rows, columns, **margins)
    axes = [figure.add_subplot(grid[divmod(i, columns)]) for i in range(len(titles))]
    for ax, title in zip(axes, titles, strict=True):
        ax.set_title(title, y=1.0)
    return figure, axes


def _curves(found: Findings) -> Figure:
    figure, axes = _panels([trial.title for trial in found.trials])
    for ax, trial in zip(axes, found.trials, strict=True):
        # Two rates for each decade, counted from the largest.
        places = range(len(trial.rates) - 1, -1, -3)
        runs = {f"{trial.rates[i]:.3g}": trial.sweep[i, 0] for i in places}
        # Viridis ends in a yellow that is lost on white.
        colours = matplotlib.colormaps["viridis"](np.linspace(0.9, 0, len(places)))
        with matplotlib.rc_context({"axes.prop_cycle": cycler(color=list(map(to_hex, colours)))}):
            plot.loss_curves(runs, floor=trial.floor, ax=ax)
        if (forecast := trial.forecast) is not None:
            for i, colour in zip(places, colours, strict=True):
                if (
                    forecast.status[i] < gm.Status.DIVERGED
                    or forecast.status[i] == gm.Status.UNRELIABLE
                ):
                    ax.plot(forecast.history[i] - trial.floor, "--", color=colour, linewidth=1)
    return figure


def _rates(found: Findings) -> Figure:
    figure, axes = _panels([trial.title for trial in found.trials])
    choice = advised(found.trials)
    for ax, trial in zip(axes, found.trials, strict=True):
        plot.final_loss(trial.sweep, floor=trial.floor, ax=ax)
        if choice is not None and choice.trial is trial:
            ax.axvspan(*trial.rates[[choice.low, choice.high]], color="0.92", zorder=0)
    return figure


def _decay(found: Findings) -> Figure:
    figure, axes = _panels([trial.title for trial in found.trials])
    choices = finalists(found)
    for ax, trial in zip(axes, found.trials, strict=True):
        runs = {
            f"{choice.schedule_name}, {choice.learning_rate:.3g}": trial.sweep[choice.place]
            for choice in choices
            if choice.trial is trial
        }
        if runs:
            plot.loss_curves(runs, floor=trial.floor, ax=ax)
    return figure


def _passes(found: Findings) -> Figure | None:
    if (reduced := found.reduced) is None:
        return None
    figure, (ax,) = _panels([""])
    # A kind that read all the rows, where the others read a sample, has a floor of its own.
    chosen = filter(None, (advised([trial]) for trial in found.trials))
    runs = [(c.trial.title, c.trial.sweep[c.place], c.trial.floor) for c in chosen]
    shown = {title: run for title, run, floor in runs if floor == reduced.floor}
    plot.loss_curves(
        shown | {reduced.title: reduced.sweep}, floor=reduced.floor, against="passes", ax=ax
    )
    return figure


def _design(found: Findings) -> Figure | None:
    for trial in found.trials:
        if trial.design is not None and (choice := trial.designed) is not None:
            figure, (left, right) = _panels([trial.title, "forecast and runs"])
            plot.designed_schedule(trial.design, ax=left)
            plot.forecast_curves(trial.design, trial.sweep[choice.place], ax=right)
            return figure
    return None


def _paths(found: Findings) -> Figure | None:
    if (paths := found.paths) is None:
        return None
    figure, (ax,) = _panels([""])
    draw_paths(ax, paths.paths, paths.gram, paths.minimum, paths.axis_names)
    return figure


def _validation(found: Findings) -> Figure:
    figure, axes = _panels(list(found.models.curves) or [""])
    for ax, cv in zip(axes, found.models.curves.values(), strict=False):
        plot.validation_curve(cv, ax=ax).set_ylabel(found.dataset.measure)
    return figure


def _learning(found: Findings) -> Figure:
    figure, (ax,) = _panels([found.models.chosen.name])
    plot.learning_curve(found.models.learning, ax=ax).set_ylabel(found.dataset.measure)
    return figure
