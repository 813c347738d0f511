"""The variance of a row's gradient, from a second pass over the rows."""

import functools
import operator
from typing import NamedTuple

import jax
from jax import Array

from gramian._core import limits
from gramian._core.backend import backend, xp
from gramian._core.block import Block
from gramian._core.magnitude import nonzero
from gramian._core.moments import Moments
from gramian._core.record import Record
from gramian._core.rows import Rows
from gramian._solvers.descent.coordinates import Coordinates
from gramian._solvers.forecast.directions import Directions

#: A row that overshoots by a factor x is followed by an epoch of other rows. If it has the share h
#: of its direction, that leaves (x − 1) · exp(−x (1 − h) / h), which for no x exceeds 1 below this.
_OWNED = 0.78
#: A row of this many times the mean curvature has most of it along a direction of its own.
_LONG = 4


class GradientNoise(NamedTuple):
    """At squared distances m (q,) from the minimiser, a row's gradient has variances K m + s."""

    #: K and s.
    coupling: Array
    additive: Array
    #: The variance of a row's curvature along each direction, which is K's diagonal.
    jitter: Array
    #: D (k, q, q): the covariance of a row's Hessian, entry ij, with its gradient, entry j.
    skew: Array
    #: K's largest eigenvalue, relative to the Hessian: what a batch of one adds to the curvature.
    feedback: Array
    #: (q, q): the covariance of a row's Hessian, relative to the Hessian. It bounds the feedback
    #: along every direction, where K sees only the basis.
    worst_feedback: Array
    #: The largest curvature of any one row's loss, and whether that is far above the mean.
    sharpest: Array
    heavy_tailed: Array
    #: Whether a few rows that own a direction set the ``feedback``.
    owned: Array


class _RowSums(Record):
    """Of rows z in the basis, with residuals r and relative weights folded in."""

    #: Of (z², r²) with itself, and of r².
    products: Array
    squared_error: Array
    #: Of z r with z², for each response.
    skew: Array
    #: Of ‖z‖² z zᵀ; and of z zᵀ and of the same over the extreme rows alone.
    fourth: Array
    extreme: Array
    #: The largest ‖z‖².
    longest: Array

    def _merge(self, other: "_RowSums") -> "_RowSums":
        total = jax.tree.map(operator.add, self, other)
        return total._replace(longest=xp.maximum(self.longest, other.longest))


def measure_noise(
    rows: Rows, m: Moments, z: Coordinates, stack: Directions
) -> tuple[Directions, GradientNoise]:
    """One pass for a ``stack`` of penalties. It also gives their floors without cancellation."""
    maps = xp.concatenate([stack.basis, stack.minimiser], -1)
    mean_length = xp.trace(jax.tree.map(lambda a: a[0], stack).data_hessian) / 2
    bound = limits.EXTREME_ROW * mean_length
    given = z.centre, maps[:, :-1] / z.scale[:, None], maps[:, -1], m.weight / m.count, bound
    sums = rows.summarise(_of_block, *given)

    def finish(item: tuple[Directions, _RowSums]) -> tuple[Directions, GradientNoise]:
        own, sums = item
        products, pull = 4 * sums.products / m.count, own.ridge[:, None] * own.minimiser
        # A variance is the mean square less the square of the mean, which is the MSE's gradient.
        coupling = xp.maximum(products[:-1, :-1] - own.data_hessian**2, 0)
        gradient = -2 * pull.T @ own.basis
        additive = xp.maximum(products[:-1, -1] - (gradient**2).sum(0), 0)
        skew = 4 * sums.skew / m.count - own.data_hessian * gradient[:, None]
        root = xp.sqrt(nonzero(own.curvature))
        unit, heavy = root * root[:, None], sums.longest > bound
        feedback = xp.linalg.eigvalsh(coupling / unit)[-1]
        # K spreads a row over several directions, and so understates one that a few rows own.
        least = xp.maximum(feedback, _owned_curvature(2 * sums.extreme / m.count / unit))
        # Rows that are long but not extreme own a direction if they alone explain the bound.
        worst = (4 * sums.fourth / m.count - own.data_hessian @ own.data_hessian) / unit
        most, long = xp.linalg.eigvalsh(worst)[-1], sums.longest > _LONG * mean_length
        least = xp.where(long & ~heavy & (most > _OWNED * 2 * sums.longest), most, least)
        coupling = coupling * (least / nonzero(feedback))
        floor = sums.squared_error / m.count + (pull * own.minimiser).sum()
        noise = GradientNoise(
            coupling,
            additive,
            xp.diag(coupling),
            skew,
            least,
            worst,
            2 * sums.longest,
            heavy,
            least > feedback,
        )
        return own._replace(floor=floor), noise

    return backend.map(finish, (stack, sums))


def _owned_curvature(extreme: Array) -> Array:
    """The curvature of the sharpest rows that no others hold in check, as those of a rare level."""
    values, vectors = xp.linalg.eigh(2 * extreme[1])
    shares = (vectors * (extreme[0] @ vectors)).sum(0)
    return xp.where(shares > _OWNED, values, 0).max()


def _of_block(block: Block, *given: Array) -> _RowSums:
    """The host takes a few rows at a time, so that their images stay in the cache."""
    n, p = block.X.shape
    step = max(2**16 // (p + 1), 4 * p) if backend.host else n
    pieces = (block.at(slice(start, start + step)) for start in range(0, n, step))
    return functools.reduce(_RowSums._merge, (_of_rows(piece, *given) for piece in pieces))


def _of_rows(
    block: Block, centre: Array, slopes: Array, levels: Array, mean_weight: Array, bound: Array
) -> _RowSums:
    X, q = block.X - centre, len(centre) + 1
    root = xp.sqrt(block.w / mean_weight)

    def of_penalty(item: tuple[Array, Array]) -> _RowSums:
        # One product gives the rows in the basis and their predictions, along the last axis.
        images = (item[0].T @ X.T + item[1][:, None]) * root
        residuals = images[q:] - block.y.T * root
        errors = (residuals**2).sum(0)
        squares = backend.put(images[: q + 1] ** 2, q, errors, reuse=True)
        lengths = squares[:q].sum(0)
        stretched = images[:q] * xp.sqrt(backend.stop_gradient(lengths))

        def extreme() -> Array:
            Z = images[:q] * (lengths > bound)
            return xp.stack([Z @ Z.T, (Z * lengths) @ Z.T])

        return _RowSums(
            products=backend.dot(squares, squares.T),
            squared_error=errors.sum(),
            skew=backend.map(lambda r: backend.dot(images[:q] * r, squares[:q].T), residuals),
            fourth=backend.dot(stretched, stretched.T),
            extreme=backend.cond(
                lengths.max() > bound, extreme, lambda: xp.zeros((2, q, q), X.dtype)
            ),
            longest=lengths.max(),
        )

    return backend.map(of_penalty, (slopes, levels))
