"""Squared loss as a quadratic in θ, whose cost does not depend on the number of rows."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import cho_factor, cho_solve

from gramian._core.backend import backend, compiled
from gramian._core.block import Block
from gramian._core.factor import Factor
from gramian._core.model import Params, squared
from gramian._core.moments import Moments, quadratic, unit_scale
from gramian._core.rows import Rows
from gramian._core.summary import centred
from gramian._solvers.descent.coordinates import Coordinates


class Bowl(NamedTuple):
    """MSE = level + slope·d + dᵀ gram d + (z_mean·coef + intercept − y_mean)², d = coef − anchor.

    This holds about any anchor. About zero it cancels when the fit is nearly perfect.
    """

    gram: Array
    anchor: Array
    level: Array
    slope: Array
    z_mean: Array
    y_mean: Array

    def value_and_grad(self, theta: Params) -> tuple[Array, Params]:
        d = theta.coef - self.anchor
        bend = self.gram @ d
        miss = self.z_mean @ theta.coef + (theta.intercept - self.y_mean)
        value = jnp.maximum(self.level + (d * (self.slope + bend)).sum(), 0) + miss @ miss
        return value, Params(self.slope + 2 * (bend + self.z_mean[:, None] * miss), 2 * miss)


def bowl_of(rows: Rows, m: Moments, coordinates: Coordinates) -> Bowl:
    bowl, bottom, cancels = _about_zero(m, coordinates)

    def from_rows() -> Bowl:
        if rows.rereadable:
            totals = rows.total(_block_error, m, bottom)
        else:
            totals = _factor_error(rows.factor(), bottom)
        return _about(bowl, bottom, totals, m.weight, coordinates)

    return backend.cond(cancels, from_rows, lambda: bowl) if rows.has_factor else bowl


@compiled()
def _about_zero(m: Moments, coordinates: Coordinates) -> tuple[Bowl, Array, Array]:
    """The bowl, coefficients near its bottom in the user's units, and whether it cancels there."""
    gram, cross, null = quadratic(m, True)
    scale = coordinates.scale[:, None]
    slope, z_mean = -2 * cross / scale, coordinates.mean_of(m)
    bowl = Bowl(gram / scale / scale.T, jnp.zeros_like(slope), null.sum(), slope, z_mean, m.y_mean)

    gram, cross, null = jax.lax.stop_gradient((gram, cross, null))
    size = unit_scale(jnp.diag(gram))[:, None]
    damping = jnp.sqrt(jnp.finfo(gram.dtype).eps)
    damped = gram / size / size.T + damping * jnp.eye(len(gram), dtype=gram.dtype)
    bottom = jnp.nan_to_num(cho_solve(cho_factor(damped), cross / size) / size)
    left = null.sum() - (bottom * (2 * cross - gram @ bottom)).sum()
    return bowl, bottom, left < damping**0.5 * null.sum()


@compiled()
def _block_error(block: Block, m: Moments, coef: Array) -> tuple[Array, Array]:
    return _error(centred(block, m), coef)


@compiled()
def _factor_error(factor: Factor, coef: Array) -> tuple[Array, Array]:
    return _error(Block(factor.rx, factor.ry, jnp.ones(len(factor.rx), coef.dtype)), coef)


def _error(block: Block, coef: Array) -> tuple[Array, Array]:
    r = block.X @ coef - block.y
    return squared(r, block.w).sum(), 2 * block.X.T @ (block.w[:, None] * r)


@compiled()
def _about(
    bowl: Bowl, coef: Array, totals: tuple[Array, Array], weight: Array, coordinates: Coordinates
) -> Bowl:
    scale = coordinates.scale[:, None]
    level, slope = totals[0] / weight, totals[1] / weight / scale
    return bowl._replace(anchor=coef * scale, level=level, slope=slope)
