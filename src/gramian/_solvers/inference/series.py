"""The sandwich for rows in order of time: the squares of the scores' totals over moving windows."""

import math

import numpy as np
from jax import Array

from gramian._core.backend import kernel, xp
from gramian._core.block import Block
from gramian._core.magnitude import nonzero
from gramian._core.rows import Rows
from gramian._solvers.inference.effective import uniform_dof, unit_rows, would_cover
from gramian._solvers.inference.sandwich import Sandwich, Scored

#: The share of a variance that a window of our choice may leave out.
_TRUNCATION = 0.1


def usual_lags(n: int) -> int:
    return int(4 * (n / 100) ** (2 / 9))


def autocorrelated(rows: Rows, model: Scored, lags: int) -> Array:
    """Newey and West's. The windows of ``lags`` + 1 that two rows share give Bartlett's weight."""
    (k, m), dtype = model.dimensions, model.count.dtype
    none = xp.zeros((k, m, lags), dtype)
    carry = rows.reduce(_block_windows, (xp.zeros((k, m, m), dtype), none), model)
    return _windows(carry, none)[0].T / (lags + 1)


def persistence(rows: Rows, model: Scored) -> Array:
    """The greatest correlation of any parameter's score with that of the row before."""
    products, squares = rows.total(_block_neighbours, model)
    found = (products / nonzero(squares)).max()
    # Kendall's estimate of its bias.
    return xp.clip(found + (1 + 3 * found) / model.count, 0, 0.99)


def needed_lags(correlation: float, n: int) -> int | None:
    """For scores that are an AR(1) series. None if the usual ones give intervals that cover."""
    reach, width = 2 * correlation / (1 - correlation**2), usual_lags(n) + 1
    share = xp.asarray((1 - reach / width) * _centred(width / n))
    if would_cover(share, xp.asarray(1.5 * n / width), xp.asarray(np.inf)):
        return None
    return max(math.ceil(reach / _TRUNCATION), width) - 1


def few_windows(shape: Array, model: Scored, lags: int, n: int) -> Sandwich:
    """With the bias and the degrees of freedom that long windows have in a short series."""
    dof = xp.asarray(1.5 * n / (lags + 1), shape.dtype)
    unbiased = shape * model.count / model.dof / _centred((lags + 1) / n)
    return Sandwich(unbiased, lags=lags, effective=uniform_dof(dof, model.loadings))


def _centred(part: float) -> float:
    """The share of a variance that is left in windows of this part of scores that sum to zero."""
    return 1 - part + part**2 / 3


@kernel()
def _block_neighbours(block: Block, model: Scored) -> tuple[Array, Array]:
    scores = unit_rows(model.loadings) @ model.scores(block)[0]
    return (scores[..., 1:] * scores[..., :-1]).sum(-1), (scores**2).sum(-1)


@kernel()
def _block_windows(carry: tuple[Array, Array], block: Block, model: Scored) -> tuple[Array, Array]:
    return _windows(carry, model.scores(block)[0])


def _windows(carry: tuple[Array, Array], scores: Array) -> tuple[Array, Array]:
    """Adds the windows that end at these scores (k, m, b). ``carry`` also has those just before."""
    (products, before), b = carry, scores.shape[-1]
    series = xp.concatenate([before, scores], -1)
    running = xp.cumsum(xp.pad(series, ((0, 0), (0, 0), (1, 0))), -1)
    sums = running[..., before.shape[-1] + 1 :] - running[..., :b]
    return products + sums @ sums.mT, series[..., b:]
