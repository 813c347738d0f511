"""Centred second moments: all that squared loss needs of tall data."""

from typing import NamedTuple, cast

import numpy as np
from jax import Array

from gramian._core.backend import backend, kernel, xp
from gramian._core.block import Block
from gramian._core.double import Double, exact_sum
from gramian._core.limits import MAX_FEATURES
from gramian._core.magnitude import nonzero
from gramian._core.record import Values, per_response
from gramian._core.sparse import SparseMatrix, takes_sparse
from gramian._core.summary import (
    Summary,
    centre_of,
    centred,
    heaviest_row,
    mean_shift,
    merge_centres,
    summary_of,
    weights_of,
)


class Moments(Summary):
    """Weighted sums of centred products, from ``moments`` and ``merge``.

    - ``weight``: the total weight. ``count``: the number of rows of positive weight.
    - ``x_mean`` (p,) and ``y_mean``, () or (k,).
    - ``xx`` (p, p); ``xy``, (p,) or (p, k); ``yy``, () or (k,), each response with itself.
    """

    xx: Values
    xy: Values = per_response()
    yy: Values = per_response()

    @staticmethod
    def empty(features: int, responses: int | None = None) -> "Moments":
        """The moments of no rows. Merging them changes nothing, so they can start a ``scan``.

        ``responses`` is None for a y that is a vector.
        """
        check_width(features)
        each = () if responses is None else (responses,)
        zero, x, y = (cast(Array, np.zeros(shape)[()]) for shape in ((), features, each))
        centre = summary_of((zero, zero, zero), Double(hi=x, lo=x), Double(hi=y, lo=y))
        return Moments(**vars(centre), xx=np.outer(x, x), xy=np.zeros((features, *each)), yy=y)

    def _powers(self) -> dict[str, float]:
        return {"xx": 1, "xy": 1, "yy": 1}

    def _merge(self, other: "Moments") -> "Moments":
        centre, between = merge_centres(self, other)
        dx, dy = mean_shift(self, other)
        return Moments(
            **vars(centre),
            xx=(between * dx)[:, None] * dx + self.xx + other.xx,
            xy=(between * dx)[:, None] * dy + self.xy + other.xy,
            yy=(between * dy) * dy + self.yy + other.yy,
        )


@takes_sparse
@kernel()
def block_moments(block: Block) -> Moments:
    # The root of a zero weight has no derivative, so that comes from the definition.
    quick = _in_one_product(backend.stop_gradient(block))
    return backend.with_derivative(quick, lambda: plain_moments(block))


def plain_moments(block: Block) -> Moments:
    """By their definition: more arithmetic than ``block_moments``, and less to compile."""
    centre = centre_of(block)
    X, y, w = centred(block, centre)[:3]
    wX, wy = w[:, None] * X, w[:, None] * y
    return Moments(**vars(centre), xx=wX.T @ X, xy=(wy.T @ X).T, yy=(wy * y).sum(0))


def rough_means(block: Block) -> tuple[Array, Array]:
    """Of x and y, from some of the rows. A constant column differs from its own by exactly 0."""
    (x_row, y_row), stride = heaviest_row(block), max(len(block.w) // 16, 1)
    # With that row's weight counted in, the rough mean cannot be an outlier of little weight.
    share = block.w[::stride] / nonzero(block.w[::stride].sum() + block.w.max())
    y_rough = y_row + backend.weighted_sum(share, block.y[::stride] - y_row)
    if isinstance(block.X, SparseMatrix):
        return block.X.rough_mean(x_row, share, stride), y_rough
    return x_row + backend.weighted_sum(share, block.X[::stride] - x_row), y_rough


def _in_one_product(block: Block) -> Moments:
    """One copy of the rows, about a rough mean, serves as both operands and gives the true mean."""
    weights, root = weights_of(block.w), xp.sqrt(block.w)
    (x_rough, y_rough), weight = rough_means(block), nonzero(weights[0])
    others = xp.vstack([root, (block.y - y_rough).T * root])
    root, y = others[0], others[1:]
    xx, products = backend.gram(block.X, x_rough, root, others)
    x_sum, y_sum = products[0], y @ root
    half, dy = x_sum / xp.sqrt(weight), y_sum / weight
    centre = summary_of(weights, exact_sum(x_rough, x_sum / weight), exact_sum(y_rough, dy))
    return Moments(
        **vars(centre),
        xx=xx - xp.outer(half, half),
        xy=products[1:].T - xp.outer(x_sum, dy),
        yy=xp.einsum("ki,ki->k", y, y) - y_sum * dy,
    )


class Quadratic(NamedTuple):
    """MSE(w) = wᵀ gram w − 2 crossᵀw + null for each response, at the best intercept.

    ``gram`` is (p, p), ``cross`` (p, k) and ``null`` (k,).
    """

    gram: Array
    cross: Array
    null: Array


def quadratic(m: Moments, fit_intercept: bool) -> Quadratic:
    gram, cross, null = m.xx / m.weight, m.xy / m.weight, m.yy / m.weight
    if fit_intercept:
        return Quadratic(gram, cross, null)
    x, y = m.x_mean, m.y_mean
    return Quadratic(gram + xp.outer(x, x), cross + xp.outer(x, y), null + y * y)


def unit_scale(mean_squares: Array) -> Array:
    """Square roots to divide columns by: 1 where a column is all zeros."""
    return xp.sqrt(xp.where(mean_squares > 0, mean_squares, 1))


def check_width(n_features: int) -> None:
    if n_features > MAX_FEATURES:
        raise ValueError(
            f"X has {n_features:,} features, and moments and QR factors hold at most "
            f"{MAX_FEATURES:,}. For data in memory with more features than rows, pass X and y "
            "to ols, ridge, lasso or path, which then form no p x p matrix; for other data use "
            "descend with a batch_size."
        )
