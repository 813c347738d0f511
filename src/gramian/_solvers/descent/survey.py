"""The first look at the data: coordinates, curvature, and the objectives to lower and to watch."""

from typing import NamedTuple

import jax
from jax import Array

from gramian._core import limits
from gramian._core.backend import backend, compiled, kernel, xp
from gramian._core.block import Block
from gramian._core.family import Family
from gramian._core.loss import Loss
from gramian._core.moments import Moments
from gramian._core.penalty import Penalty, PenaltyOptions
from gramian._core.rows import Rows
from gramian._core.spread import block_spread
from gramian._data.host import without_features
from gramian._solvers.descent.coordinates import coordinates_of, variances
from gramian._solvers.descent.curvature import curvature
from gramian._solvers.descent.models import LinearModel, LinkedModel, Model, OwnModel, PyTree
from gramian._solvers.descent.objective import Objectives, quadratic_loss


class ModelSpec(NamedTuple):
    #: False for a user's own pytree.
    linear: bool
    vector: bool
    fit_intercept: bool
    scale: bool
    full_batch: bool
    #: Where the curvature is only reported and sets no step: how many θ are evaluated in all.
    evaluations: int | None = None


def survey(
    rows: Rows, held_out: Rows | None, loss: Loss | None, options: PenaltyOptions, spec: ModelSpec
) -> tuple[Model, Objectives, Penalty]:
    """``loss`` is None for a user's own. The penalty is the lasso's and ridge's on θ, at lam 1."""
    on_moments = loss is not None and _uses_moments(rows, loss, spec)
    summary = rows.moments() if on_moments else rows.summarise(block_spread)
    z = coordinates_of(summary, spec.scale, spec.fit_intercept)
    lasso, ridge = (options._replace(l1_ratio=ratio).on(variances(summary)) for ratio in (1, 0))
    penalty = lasso._replace(l2=ridge.l2).rescaled(z.scale[:, None])
    common = Model(
        n_rows=summary.count.astype(int),
        mean_weight=summary.weight / summary.count,
        coordinates=z if spec.linear else None,
        fit_intercept=spec.fit_intercept,
        vector=spec.vector,
        y_mean=summary.y_mean,
    )
    if loss is None:
        return common, Objectives(rows, held_out), penalty

    seen, rough = backend.stop_gradient((rows, summary, z)), _is_rough(rows, loss, spec)
    largest, smallest = curvature(*seen, spec.fit_intercept, rough)
    level = xp.abs(summary.y_mean)
    spread = xp.sqrt(backend.stop_gradient(summary.yy / summary.weight))
    spread = xp.where(spread > 0, spread, xp.where(level > 0, level, 1))
    relative = loss.curvature_bound(spread.max() + level.max()) / xp.asarray(2, spread.dtype)
    model = LinearModel(
        **vars(common),
        loss=loss,
        min_curvature=smallest,
        relative_curvature=xp.asarray(relative),
        y_spread=spread,
        y_bulk=spread,
        scaled=spec.scale,
        on_moments=on_moments and loss.quadratic,
    )._replace(
        max_curvature=largest,
        stability_limit=2 / (largest * relative) if loss.smooth else None,
        in_range=loss.in_range(),
        quadratic=loss.quadratic,
        null_loss=(spread**loss.degree).sum(),
    )
    if isinstance(loss, Family):
        return _linked(model, loss, rows, spread, options), Objectives(rows, held_out), penalty
    model = model if loss.smooth else model._replace(y_bulk=bulk_spread(rows, model))
    found = Objectives(rows, held_out)
    if loss.quadratic and isinstance(summary, Moments):
        found = found._replace(train=quadratic_loss(rows, summary, z))
    if loss.quadratic and held_out is not None and _uses_moments(held_out, loss, spec):
        found = found._replace(held_out=quadratic_loss(held_out, held_out.moments(), z))
    return model, found, penalty


def _linked(
    model: LinearModel, family: Family, rows: Rows, spread: Array, options: PenaltyOptions
) -> LinkedModel:
    mean = backend.stop_gradient(model.y_mean)
    level = family.predictor(mean)
    level = xp.where(xp.isfinite(level), level, 0)
    level = level - level.mean() * family.joint
    typical = family.curvature(level, mean)
    top, allowed = without_features(rows).reduce(_extremes, (mean.max(), xp.asarray(True)), family)
    if family.ceiling is None:
        # Allow for the largest y, from the start to where it is fitted, and for means either side.
        high = (1 + mean) / 2 if family.classifies else xp.where(top > 0, top, 1) + 0 * mean
        etas = xp.append(level * (model.fit_intercept or family.bounded), family.predictor(high))
        most = family.curvature(etas, top + 0 * etas).max()
        means = xp.append(high / 4 * xp.clip(mean / high, 0.01, 1), high)
        most = xp.maximum(most, family.working_weights(family.predictor(means), means).max())
    else:
        most = xp.asarray(family.ceiling, mean.dtype)
    unit = xp.ones_like(mean) * (family.unit(level) if family.bounded else 1)
    model = model._replace(
        relative_curvature=most / 2,
        stability_limit=family.ceiling and 4 / (model.max_curvature * most),
        in_range=model.in_range & allowed,
        null_loss=(family.gradient(level, mean + spread) ** 2 / (2 * typical)).sum(),
        y_spread=unit,
        y_bulk=unit,
    )
    return LinkedModel(**vars(model), level=level, typical_curvature=typical, penalty=options)


@kernel()
def _extremes(so_far: tuple[Array, Array], block: Block, family: Family) -> tuple[Array, Array]:
    """The largest y, and whether the family can give every one."""
    y, kept = backend.stop_gradient(block.y), block.w[:, None] > 0
    allowed = (family.allows(y) | ~kept).all()
    return xp.maximum(so_far[0], xp.where(kept, y, 0).max()), so_far[1] & allowed


@compiled()
def not_a_mean(block: Block, theta: PyTree, model: OwnModel) -> Array:
    """Whether the user's loss of a block differs from the mean of its rows', at θ or beside it."""

    def differs(nudge: Array) -> Array:
        def nudged(leaf: Array) -> Array:
            return leaf + nudge * xp.cos(xp.arange(leaf.size, dtype=leaf.dtype)).reshape(leaf.shape)

        at = jax.tree.map(nudged, theta)
        each = model.of_rows(at, block)
        # It may compute in float32.
        return (
            xp.abs(model.call(model.function, at, block.X, block.y) - each.mean())
            > 1e-4 * xp.abs(each).mean()
        )

    return backend.map(differs, xp.array([0, 0.3], block.w.dtype)).sum()


def _uses_moments(rows: Rows, loss: Loss, spec: ModelSpec) -> bool:
    if _is_rough(rows, loss, spec):
        return False
    if rows.n_features <= limits.EXACT_CURVATURE or not rows.rereadable:
        return True
    most = limits.MAX_FEATURES if loss.quadratic and spec.full_batch else limits.CHEAP_MOMENTS
    return not rows.wide and rows.n_features <= most


def _is_rough(rows: Rows, loss: Loss, spec: ModelSpec) -> bool:
    """Whether the moments would cost more than the passes that they spare, and set no step."""
    if spec.evaluations is None or rows.n_rows is None or rows.stored is not None:
        return False
    # For each cell of X they take p operations, where an evaluation takes about three, and the
    # squared loss has them for the bound on its excess too.
    spared = (limits.REPORTED_FEATURES + 3 * spec.evaluations) * loss.quadratic
    dear = rows.n_rows * rows.n_features**2 > limits.REPORTED_PRODUCTS
    return dear and rows.n_features > limits.REPORTED_FEATURES + spared


def bulk_spread(rows: Rows, model: LinearModel) -> Array:
    """The deviation of each response, or less where outliers inflate it."""
    logs, count = (without_features(rows) if rows.compact else rows).total(_block_bulk)
    # Normal data have 1.5 median deviations in a standard one, so only heavy tails pass 4.
    bulk = xp.where(count > 0, 4 * xp.exp(logs / xp.maximum(count, 1)), xp.inf)
    return xp.minimum(model.y_spread, bulk)


def _block_bulk(block: Block) -> tuple[Array, Array]:
    """The logarithm of each response's median deviation times its count of rows, and the count.

    Rows at the median are left out. Where they are most, the rest may all be outliers, so the
    median's own size is a bound.
    """
    y, kept = backend.stop_gradient(block.y), block.w[:, None] > 0
    centre = _median(y, kept)
    gaps = xp.abs(y - centre)
    apart = kept & (gaps > 0)
    count, size = apart.sum(0).astype(y.dtype), _median(gaps, apart)
    tied = (2 * count < kept.sum()) & (centre != 0)
    size = xp.where(tied, xp.minimum(size, xp.abs(centre)), size)
    return xp.where(count > 0, count * xp.log(size), 0), count


def _median(values: Array, kept: Array) -> Array:
    # NumPy warns of a column that is all NaN.
    return xp.nanmedian(xp.where(kept | ~kept.any(0), values, xp.nan), 0)
