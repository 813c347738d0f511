"""The first look at the data: coordinates, curvature, and the surfaces to descend and to watch."""

import jax
import jax.numpy as jnp
from jax import Array

from gramian._core.moments import MAX_FEATURES, Moments
from gramian._core.penalty import Strengths, strengths
from gramian._core.precision import kernel
from gramian._core.rows import Rows
from gramian._solvers.descent.bowl import bowl_of
from gramian._solvers.descent.coordinates import Spread, block_spread, coordinates_of, variances
from gramian._solvers.descent.curvature import DENSE, curvature
from gramian._solvers.descent.plan import Decay, Method, Options, Setting
from gramian._solvers.descent.surface import Surface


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
    return every_epoch and not rows.wide and rows.n_features <= MAX_FEATURES


@kernel("fit_intercept")
def _setting(summary: Moments | Spread, options: Options, fit_intercept: bool) -> Setting:
    coordinates = coordinates_of(summary, options.scale, fit_intercept)
    zero = jnp.zeros_like(summary.weight)

    def at(l1_ratio: Array) -> Strengths:
        return strengths(options.penalty._replace(l1_ratio=l1_ratio), variances(summary))

    level = jnp.abs(summary.y_mean)
    spread = jnp.sqrt(jax.lax.stop_gradient(summary.yy / summary.weight))
    return Setting(
        options=options,
        n_rows=summary.count,
        mean_weight=summary.weight / summary.count,
        coordinates=coordinates,
        strengths=Strengths(
            at(zero + 1).l1 / coordinates.scale, at(zero).l2 / coordinates.scale**2
        ),
        steepest=zero + 1,
        flattest=zero,
        y_spread=jnp.where(spread > 0, spread, jnp.where(level > 0, level, 1)),
        y_level=level.max(),
        decay=Decay(zero, zero),
    )
