"""A quantile of many rows on the host, from the few that lie near it.

A fit to a sample tells which rows are surely above the quantile, and which below. The loss is
linear in each of those sets, so each counts as one row: its sum. If the fit to these two and the
near rows leaves every other row on its side, it is the fit to all (Portnoy and Koenker, 1997).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jax import Array

from gramian._core import limits
from gramian._core.backend import xp
from gramian._solvers.robust.interior import Interior
from gramian._solvers.robust.problem import OrthonormalRows

#: From rows, their y and the slackness that will do: the last point, and the steps to it.
Solver = Callable[[OrthonormalRows, Array, float], tuple[Interior, Array]]

_ATTEMPTS = 3


class _Sides(NamedTuple):
    """Masks of the rows that are taken to be above the quantile, and below."""

    above: np.ndarray
    below: np.ndarray

    @property
    def near(self) -> np.ndarray:
        return ~(self.above | self.below)


def screened(rows: OrthonormalRows, y: Array, solve: Solver) -> tuple[Interior, Array] | None:
    """For rows that carry their weights. None if they are few, or if the sample misleads.

    Also None where several fits are optimal, since the choice among them depends on every row.
    """
    (n, q), Z = rows.Z.shape, rows.Z
    size = (n * q) ** (2 / 3)
    if n < max(3 * size, limits.SCREENED_ROWS):
        return None
    lengths = np.sqrt(np.einsum("ij,ij->i", Z, Z))
    # A sample would have too few of the rows that hold a direction alone, as a rare level's do.
    rare = lengths**2 > size / 10
    sample = rare | (np.random.default_rng(0).random(n) < size / n)
    pilot = solve(rows._replace(Z=_taken(Z, sample)), y[sample], 1e-3)[0]
    distance = np.where(lengths > 0, (y - Z @ pilot.coef) / lengths, np.inf)
    band = np.where(rare, np.inf, np.quantile(abs(distance), 0.8 * size / n, method="lower"))
    sides = _Sides(distance > band, distance < -band)

    for _ in range(_ATTEMPTS):
        near, sums = sides.near, np.array(sides, float)
        few = rows._replace(Z=xp.hstack([_taken(Z, near).T, Z.T @ sums.T]).T)
        point, count = solve(few, xp.append(y[near], sums @ y), 0.0)
        residual, margin = y - Z @ point.coef, 1e3 * rows.rounding(point.coef) * lengths
        kept = _Sides(sides.above & (residual >= margin), sides.below & (residual <= -margin))
        if np.array_equal(kept, sides):
            unique = np.linalg.matrix_rank(few.gram(1.0 * (point.stiffness > 1))) == q
            return (_on_all_rows(point, sides, residual), count) if unique else None
        if kept.near.sum() > 2 * size:  # a wider band would often fail too, and cost more
            break
        sides = kept
    return None


def _taken(Z: Array, chosen: np.ndarray) -> Array:
    """With each column contiguous, as a step wants them."""
    return xp.compress(chosen, Z.T, 1).T


def _on_all_rows(point: Interior, sides: _Sides, residual: Array) -> Interior:
    """A summed row's dual is at its bound."""
    parts = np.array([*sides, xp.maximum(-residual, 0), xp.maximum(residual, 0)], float)
    parts[:, sides.near] = np.array(point[1:])[:, :-2]
    return Interior(point.coef, *parts)
