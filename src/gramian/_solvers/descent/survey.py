"""The first look at the data: coordinates, curvature, and the surfaces to descend and to watch."""

import jax
import jax.numpy as jnp
from jax import Array

from gramian._core import limits
from gramian._core.backend import compiled
from gramian._core.block import Block
from gramian._core.moments import Moments
from gramian._core.penalty import Penalty
from gramian._core.rows import Rows
from gramian._solvers.descent.bowl import bowl_of
from gramian._solvers.descent.coordinates import Spread, block_spread, coordinates_of, variances
from gramian._solvers.descent.curvature import DENSE, curvature
from gramian._solvers.descent.plan import Decay, Method, Options, Setting
from gramian._solvers.descent.surface import Surface

#: Up to this many features, one pass for the moments stands in for the passes of Lanczos.
_CHEAP_MOMENTS = 4096


def survey(
    rows: Rows, held_out: Rows | None, options: Options, *, method: Method
) -> tuple[Setting, Surface, Surface | None]:
    on_moments = _uses_moments(rows, method)
    summary = rows.moments() if on_moments else rows.summarise(block_spread)
    setting = _setting(summary, options, method.fit_intercept)
    if not callable(method.loss):
        seen = (rows, summary, setting.coordinates)
        seen = seen if method.host else jax.lax.stop_gradient(seen)
        steepest, flattest = curvature(*seen, method.fit_intercept)
        setting = setting._replace(steepest=steepest, flattest=flattest)
    if method.loss == "quantile":
        setting = _with_bulk(setting, *rows.total(_block_bulk))

    train: Surface = rows
    watched: Surface | None = held_out
    if method.loss == "squared" and isinstance(summary, Moments):
        train = bowl_of(rows, summary, setting.coordinates)
    if method.loss == "squared" and held_out is not None and _uses_moments(held_out, method):
        watched = bowl_of(held_out, held_out.moments(), setting.coordinates)
    return setting, train, watched


def _uses_moments(rows: Rows, method: Method) -> bool:
    if callable(method.loss):
        return False
    if rows.n_features <= DENSE or not rows.rereadable:
        return True
    every_epoch = method.loss == "squared" and method.batch_size is None
    return not rows.wide and rows.n_features <= (
        limits.MAX_FEATURES if every_epoch else _CHEAP_MOMENTS
    )


@compiled("fit_intercept")
def _setting(summary: Moments | Spread, options: Options, fit_intercept: bool) -> Setting:
    coordinates = coordinates_of(summary, options.scale, fit_intercept)
    zero = jnp.zeros_like(summary.weight)

    def at(l1_ratio: Array) -> Penalty:
        return options.penalty._replace(l1_ratio=l1_ratio).on(variances(summary))

    level = jnp.abs(summary.y_mean)
    spread = jnp.sqrt(jax.lax.stop_gradient(summary.yy / summary.weight))
    spread = jnp.where(spread > 0, spread, jnp.where(level > 0, level, 1))
    return Setting(
        options=options,
        n_rows=summary.count,
        mean_weight=summary.weight / summary.count,
        coordinates=coordinates,
        strengths=Penalty(at(zero + 1).l1, at(zero).l2).rescaled(coordinates.scale[:, None]),
        steepest=zero + 1,
        flattest=zero,
        y_spread=spread,
        y_level=level.max(),
        y_bulk=spread,
        decay=Decay(zero, zero),
    )


@compiled()
def _block_bulk(block: Block) -> tuple[Array, Array]:
    """The logarithm of each response's median deviation times its count of rows, and the count.

    Rows at the median are left out. Where they are most, the rest may all be outliers, so the
    median's own size is a bound.
    """
    y = jnp.where(block.w[:, None] > 0, jax.lax.stop_gradient(block.y), jnp.nan)
    centre = jnp.nanmedian(y, 0)
    gaps = jnp.abs(y - centre)
    count = (gaps > 0).sum(0).astype(y.dtype)
    size = jnp.nanmedian(jnp.where(gaps > 0, gaps, jnp.nan), 0)
    tied = (count < (gaps == 0).sum(0)) & (centre != 0)
    size = jnp.where(tied, jnp.minimum(size, jnp.abs(centre)), size)
    return jnp.where(count > 0, count * jnp.log(size), 0), count


@compiled()
def _with_bulk(setting: Setting, logs: Array, count: Array) -> Setting:
    # Normal data have 1.5 median deviations in a standard one, so only heavy tails pass 4.
    bulk = jnp.where(count > 0, 4 * jnp.exp(logs / jnp.maximum(count, 1)), jnp.inf)
    return setting._replace(y_bulk=jnp.minimum(setting.y_spread, bulk))
