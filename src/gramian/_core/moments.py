"""Centred second moments: all that squared loss needs of tall data."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from gramian._core.block import Block
from gramian._core.derivative import with_derivative
from gramian._core.magnitude import nonzero
from gramian._core.precision import kernel
from gramian._core.record import Values, per_response
from gramian._core.summary import Summary, centre_of, centred, mean_shift, merge_centres

#: Moments of this many features take 800 MB in float64.
MAX_FEATURES = 10_000


class Moments(Summary):
    """Weighted sums of centred products, from ``moments`` and ``merge``.

    - ``weight``: the total weight. ``count``: the number of rows of positive weight.
    - ``x_mean`` (p,) and ``y_mean``, () or (k,).
    - ``xx`` (p, p); ``xy``, (p,) or (p, k); ``yy``, () or (k,), each response with itself.
    """

    xx: Values
    xy: Values = per_response()
    yy: Values = per_response()

    @kernel()
    def _merge(self, other: "Moments") -> "Moments":
        return merged(self, other)


def merged(a: Moments, b: Moments) -> Moments:
    """For NumPy leaves as for JAX's."""
    fields, between = merge_centres(a, b)
    dx, dy = mean_shift(a, b)
    return Moments(
        **fields,
        xx=(between * dx)[:, None] * dx + a.xx + b.xx,
        xy=(between * dx)[:, None] * dy + a.xy + b.xy,
        yy=(between * dy) * dy + a.yy + b.yy,
    )


@kernel()
def block_moments(block: Block) -> Moments:
    # The root of a zero weight has no derivative, so that comes from the definition.
    return with_derivative(_in_one_product(lax.stop_gradient(block)), _by_definition(block))


def _by_definition(block: Block) -> Moments:
    fields = centre_of(block)
    X, y, w = centred(block, Summary(**fields))
    wX, wy = w[:, None] * X, w[:, None] * y
    return Moments(**fields, xx=wX.T @ X, xy=(wy.T @ X).T, yy=(wy * y).sum(0))


def _in_one_product(block: Block) -> Moments:
    """One copy of the rows, about a rough mean, serves as both operands and gives the true mean."""
    fields, root = centre_of(block), jnp.sqrt(block.w)
    stride = max(len(root) // 64, 1)
    # With the origin's weight counted in, the rough mean cannot be an outlier of little weight.
    share = block.w[::stride] / nonzero(block.w[::stride].sum() + block.w.max())

    def about_rough_mean(values: Array, origin: Array) -> tuple[Array, Array]:
        rough = share @ (values[::stride] - origin)
        columns = ((values.T - origin[:, None]) - rough[:, None]) * root
        # XLA's fast CPU product needs the summed axis last, and would fold the transpose away.
        return rough, lax.optimization_barrier(columns)

    x_rough, X = about_rough_mean(block.X, fields["_x_origin"])
    y_rough, y = about_rough_mean(block.y, fields["_y_origin"])
    products = X @ jnp.vstack([root, y]).T
    x_sum, y_sum = products[:, 0], y @ root
    dx, dy = x_sum / nonzero(fields["weight"]), y_sum / nonzero(fields["weight"])
    half = x_sum / jnp.sqrt(nonzero(fields["weight"]))
    fields.update(_x_offset=x_rough + dx, _y_offset=y_rough + dy)
    return Moments(
        **fields,
        xx=X @ X.T - jnp.outer(half, half),
        xy=products[:, 1:] - jnp.outer(x_sum, dy),
        yy=(y * y).sum(1) - y_sum * dy,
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
    return Quadratic(gram + jnp.outer(x, x), cross + jnp.outer(x, y), null + y * y)


def unit_scale(mean_squares: Array) -> Array:
    """Square roots to divide columns by: 1 where a column is all zeros."""
    return jnp.sqrt(jnp.where(mean_squares > 0, mean_squares, 1))


def check_width(n_features: int) -> None:
    if n_features > MAX_FEATURES:
        raise ValueError(
            f"X has {n_features:,} features, and moments and QR factors hold at most "
            f"{MAX_FEATURES:,}. For data in memory with more features than rows, pass X and y "
            "to ols, ridge, lasso or path, which then form no p x p matrix; for other data use "
            "descend with a batch_size."
        )
