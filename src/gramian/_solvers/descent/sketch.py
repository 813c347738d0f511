"""A Nyström sketch of the loss's Hessian, as in Frangella, Rathore, Zhao and Udell (2023).

A flat vector is (blocks, size): a block for each response, or one for all of a multinomial's
classes. It holds each response's coefficients and then its intercept, for centred columns.
"""

import operator
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from gramian._core import limits
from gramian._core.backend import backend, kernel, xp
from gramian._core.block import Block
from gramian._core.family import Multinomial
from gramian._core.magnitude import nonzero
from gramian._core.model import Params
from gramian._core.record import Record
from gramian._core.rows import Rows, in_products
from gramian._core.sparse import SparseMatrix, takes_sparse
from gramian._solvers.descent.models import LinearModel


class Sketch(NamedTuple):
    """Each block's Hessian is about ``factor``ᵀ ``factor`` + diag(``level``)."""

    #: (blocks, rank, size).
    factor: Array
    level: Array
    #: (blocks, size): a diagonal that is above that matrix.
    peak: Array
    #: About the most by which the Hessian exceeds it in any direction.
    excess: Array


def is_joint(model: LinearModel) -> bool:
    return isinstance(model.loss, Multinomial)


def flat(theta: Params, model: LinearModel) -> Array:
    rows = xp.concatenate([theta.coef.mT, theta.intercept[..., None]], -1)
    return rows.reshape(*rows.shape[:-2], 1, -1) if is_joint(model) else rows


def unflat(vector: Array, model: LinearModel) -> Params:
    rows = vector.reshape(*vector.shape[:-2], -1, len(model.coordinates.scale) + 1)
    return Params(rows[..., :-1].mT, rows[..., -1])


def flat_gradient(gradient: Params, model: LinearModel) -> Array:
    level = model.coordinates.shift[:, None] * gradient.intercept[..., None, :]
    return flat(Params(gradient.coef - level, gradient.intercept), model)


def displacement(vector: Array, model: LinearModel) -> Params:
    """The change in θ that a flat step makes."""
    coef, intercept = unflat(vector, model)
    return model.free_part(Params(coef, intercept - model.coordinates.shift @ coef))


def sketch_shape(model: LinearModel) -> tuple[int, int]:
    """The blocks and their size. Under the squared loss all responses share one."""
    size, k = len(model.coordinates.scale) + 1, len(model.y_spread)
    return (1, k * size) if is_joint(model) else (1 if model.quadratic else k, size)


def sketch_rank(model: LinearModel, n_rows: int, steps: int, kinked: bool) -> int:
    """As high as an epoch of ``steps`` can afford, and the passes that take the sketch."""
    blocks, size = sketch_shape(model)
    responses = 1 if is_joint(model) else len(model.y_spread)
    held = size * (responses if kinked else blocks)
    least = min(limits.SKETCH_RANKS[0], limits.SKETCH_STEP_CELLS // held)
    # A row's share of a matrix product is far cheaper than a step's product with a vector.
    reads = max(steps, n_rows // 32) * size * responses
    rank = max(limits.SKETCH_EPOCH_CELLS // max(reads, 1), least)
    # A few probes past the Hessian's own rank show that nothing is left.
    spanned = n_rows * len(model.y_spread) // responses + 8
    return min(
        max(min(rank, limits.SKETCH_RANKS[1], limits.SKETCH_CELLS // held), 2), size, spanned
    )


def probes_of(rows: Rows | Array, model: LinearModel, rank: int) -> Array:
    """(rank + 1, size): orthonormal rows near the columns' top directions, and a random one."""
    size, dtype = sketch_shape(model)[1], model.y_spread.dtype
    if rank == size:
        return xp.eye(size + 1, size, dtype=dtype)
    random = backend.normal(backend.key(0), (rank + 1, size), dtype)
    image = _times(rows, random[:-1], None, model)[0]
    # Columns of low rank leave the last rows to rounding, which serves as well as any.
    return xp.concatenate([xp.linalg.qr(image.T)[0].T, random[-1:]])


def sketch_at(
    rows: Rows | Array, theta: Params, probes: Array, model: LinearModel, kinked: Array
) -> Sketch:
    """``rows`` may be the squared loss's Hessian in θ."""
    eps, (rank, size) = xp.finfo(probes.dtype).eps, probes[:-1].shape

    def of_block(images: Array) -> Sketch:
        values, vectors = xp.linalg.eigh(images[:-1] @ probes[:-1].T)
        kept = values > 8 * rank**0.5 * eps * values[-1]
        # Products from this side leave a constant column's entries at exactly zero.
        factor = (vectors * kept / xp.sqrt(xp.where(kept, values, 1))).T @ images[:-1]
        values, vectors = xp.linalg.eigh(factor @ factor.T)
        top = xp.where(values[-1] > 0, values[-1], 1)
        # A step magnifies rounding by top / level, and a proximal step does so twice.
        least = eps ** (2 / 3) * (values[0] < 256 * eps * top)  # unless no direction is flat
        level = xp.maximum(values[0], top * xp.where(kinked, eps**0.4, least).astype(top.dtype))
        excess = xp.ones_like(top)
        if rank < size:
            # For the residual E and a random g, |Eg|² is about tr E², and g·Eg about tr E.
            left = images[-1] - (factor @ probes[-1]) @ factor
            length = xp.linalg.norm(left)
            typical = length**2 / nonzero(xp.maximum(left @ probes[-1], length))
            level = xp.maximum(level, typical)
            excess = xp.minimum(level + xp.maximum(2 * typical, length / rank**0.5), 1.5 * top)
            excess = xp.maximum(excess / level, 1)
        above = xp.sqrt(1 - level / xp.maximum(values, level))
        unit = _stretch(model)
        factor = (vectors * above).T @ factor * unit
        return Sketch(factor, level * unit**2, xp.maximum(top, level) * unit**2, excess)

    return backend.map(of_block, _times(rows, probes, theta, model))


def _stretch(model: LinearModel) -> Array:
    """(size,): the deviation of each column, in whose units the Hessian is sketched."""
    one = xp.ones(1, model.y_spread.dtype)
    return xp.tile(
        xp.append(model.coordinates.stretch, one), len(model.y_spread) if is_joint(model) else 1
    )


def _times(rows: Rows | Array, probes: Array, theta: Params | None, model: LinearModel) -> Array:
    """(blocks, probes, size): the Hessian at θ, or else that of the MSE, times each probe."""
    steps = displacement(probes[:, None] / _stretch(model), model)
    if isinstance(rows, Rows):
        images, weight = rows.total(_block_times, steps, None if model.quadratic else theta, model)
    else:
        images, weight = unflat(flat(steps, model) @ rows, model), xp.ones((), probes.dtype)
    return flat_gradient(model.free_part(images), model).swapaxes(0, 1) / weight / _stretch(model)


def _curvatures(block: Block, theta: Params, model: LinearModel) -> tuple[Array, Array, Array]:
    """Each row's predictor and curvature, and the positive one that the sketch takes for it."""
    eta, w, loss = block.X @ theta.coef + theta.intercept, block.w[:, None], model.loss
    eta = xp.where(w > 0, eta, model.at_mean())  # a dropped row might overflow
    own = loss.curvature(eta, block.y)
    return eta, w * own, w * xp.maximum(own, loss.working_weights(eta, block.y))


def _predictors(Z: Array, steps: Params) -> Array:
    """(rows, steps, k), by one product."""
    count, p, k = steps.coef.shape
    return (Z @ steps.coef.swapaxes(0, 1).reshape(p, count * k)).reshape(
        -1, count, k
    ) + steps.intercept


@takes_sparse
@in_products
@kernel()
def _block_times(
    block: Block, steps: Params, theta: Params | None, model: LinearModel
) -> tuple[Params, Array]:
    block, rest = model.coordinates.deferred(block)
    moves, w = _predictors(block.X, rest.to_user(steps)), block.w[:, None, None]
    theta = theta and rest.to_user(theta)
    if theta is None:
        slopes = 2 * w * moves
    elif isinstance(model.loss, Multinomial):
        mean = model.loss.mean(_curvatures(block, theta, model)[0])[:, None]
        slopes = 2 * w * mean * (moves - (mean * moves).sum(-1, keepdims=True))
    else:
        slopes = _curvatures(block, theta, model)[2][:, None] * moves
    coef = slopes.reshape(len(w), -1).T @ block.X
    images = Params(coef.reshape(*slopes.shape[1:], coef.shape[1]).mT, slopes.sum(0))
    return rest.gradient_from_user(images), block.w.sum()


class RowCurvature(Record):
    """Of single rows, under a preconditioner: for each block, the most and the total."""

    most: Array
    total: Array
    #: For each response, the total curvature in the predictor, and what the sketch takes for it.
    true: Array
    taken: Array

    def _merge(self, other: "RowCurvature") -> "RowCurvature":
        both = jax.tree.map(operator.add, self, other)
        return both._replace(most=xp.maximum(self.most, other.most))


def row_curvature(
    rows: Rows, theta: Params, diagonal: Array, low: Array, model: LinearModel
) -> RowCurvature:
    """The preconditioner's inverse is diag(``diagonal``) − ``low``ᵀ ``low`` in each block."""
    z = model.coordinates
    (squared, level), low = unflat(diagonal, model), low.swapaxes(0, 1)
    # All three in the user's units, so that the rows need only be centred.
    theta = Params(theta.coef / z.scale[:, None], theta.intercept + z.shift @ theta.coef)
    coef, intercept = model.free_part(unflat(low, model))
    diagonals = Params(squared / z.scale[:, None] ** 2, level * model.fit_intercept)
    lows = Params(coef / z.scale[:, None], intercept)
    return rows.summarise(_block_curvature, theta, diagonals, lows, model)


@takes_sparse
@kernel()
def _block_curvature(
    block: Block, theta: Params, diagonal: Params, low: Params, model: LinearModel
) -> RowCurvature:
    z, w = model.coordinates, block.w[:, None] / model.mean_weight
    Z = block.X - (z.centre + z.shift * z.scale)
    eta, true, taken = _curvatures(block._replace(X=Z, w=w[:, 0]), theta, model)
    if isinstance(Z, SparseMatrix):
        squares = xp.stack([(Z * np.sqrt(own)).row_squares() for own in diagonal.coef.T], 1)
    else:
        squares = (Z * Z) @ diagonal.coef
    each: Array = taken * (squares + diagonal.intercept)
    moves = _predictors(Z, low)
    if isinstance(model.loss, Multinomial):  # the trace of a row's Hessian bounds its eigenvalues
        mean = model.loss.mean(eta)[:, None]
        moves = moves - (mean * moves).sum(-1, keepdims=True)
        each = (each - 2 * w * (mean * moves * moves).sum(1)).sum(1, keepdims=True)
    else:
        each = each - taken * (moves * moves).sum(1)
    each = xp.nan_to_num(xp.where(w > 0, each, 0))
    return RowCurvature(
        most=each.max(0, initial=0), total=each.sum(0), true=true.sum(0), taken=taken.sum(0)
    )
