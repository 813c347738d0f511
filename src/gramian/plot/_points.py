"""Rows as points, and the trend among them."""

import numpy as np
from matplotlib.axes import Axes


def scatter(ax: Axes, x: np.ndarray, y: np.ndarray) -> None:
    # Many points as vector shapes would make a huge SVG or PDF.
    alpha, many = float(np.clip(15 / len(x) ** 0.5, 0.05, 0.8)), len(x) > 2000
    ax.plot(x, y, ".", color="0.25", alpha=alpha, markeredgewidth=0, rasterized=many)
    ax.locator_params("x", nbins=5)  # in users' units, labels can be long


def local_mean(ax: Axes, x: np.ndarray, y: np.ndarray) -> None:
    """From 40 rows on, a line through the means of equal bins."""
    if (count := min(len(x) // 20, 20)) > 1:
        bins = np.array_split(np.c_[x, y][np.argsort(x)], count)
        ax.plot(*np.transpose([part.mean(0) for part in bins]), "C3.-", label="local mean")
