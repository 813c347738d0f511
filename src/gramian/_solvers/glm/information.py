"""A GLM's likelihood near a given model, and the normal distribution that approximates it.

Parameters are (1 + p, K), with the intercept first, and of columns less their ``centre``.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.block import Block
from gramian._core.family import Family
from gramian._core.magnitude import nonzero
from gramian._core.model import Params, predict
from gramian._core.moments import check_width
from gramian._core.rows import Rows
from gramian._core.sparse import takes_sparse
from gramian._solvers.glm.curvature import (
    HessianRoot,
    softmax_hessian,
    softmax_root,
    weighted_hessian,
    weighted_root,
)
from gramian._solvers.glm.passes import response
from gramian._solvers.ols.direct import doubtful
from gramian._solvers.ols.spectrum import Spectrum, of_gram, of_rows


class CentredModel(NamedTuple):
    """``params`` are of x − ``centre``, and a row counts for ``unit`` times its weight."""

    family: Family
    params: Params
    centre: Array
    unit: Array

    def at(self, block: Block, dropped: bool = False) -> tuple[Block, Array]:
        """The centred rows with y (b, K), and predictors, which at weight 0 need ``dropped``."""
        y, offset = response(block, self.family, len(self.params.intercept))
        X = block.X - self.centre
        idle = self.family.inside(0 * offset, 0.5)
        eta = xp.where(dropped | (block.w[:, None] > 0), predict(self.params, X) + offset, idle)
        return Block(X, y, self.unit * block.w), eta


class Information(NamedTuple):
    """At unit dispersion: the log-likelihood's ``score`` and minus its Hessian, both flattened.

    ``y_total`` (K,) is the weighted sum of y.
    """

    deviance: Array
    pearson: Array
    y_total: Array
    score: Array
    matrix: Array


def information(rows: Rows, model: CentredModel, expected: bool) -> Information:
    """With ``expected`` it is Fisher's, and otherwise the observed one."""
    check_width(model.params.coef.size)
    return rows.total(_block_information, model, expected)


def information_root(rows: Rows, model: CentredModel, expected: bool) -> Array:
    """A triangular root of its ``matrix``, which if observed needs a convex family."""
    fixed = backend.stop_gradient((rows, model))
    return fixed[0].summarise(_expected_root if expected else _observed_root, fixed[1]).R / 2**0.5


def inverse_root(
    matrix: Array, free: np.ndarray, factor: Callable[[], Array] | None = None
) -> tuple[Array, Spectrum, Array]:
    """R (d, m) with RRᵀ the pseudo-inverse on the m ``free`` places, and zero on the others.

    The last is its relative error. ``factor`` gives a root of the matrix, for where that is large.
    """
    own, eps = matrix[free][:, free], xp.finfo(matrix.dtype).eps
    zeros = xp.zeros(len(free), own.dtype)
    spectrum = of_gram(backend.stop_gradient(own), zeros)
    error = eps * spectrum.condition**2
    if factor is not None:

        def by_factor() -> tuple[Spectrum, Array]:
            found = of_rows(factor()[:, free], xp.zeros((len(matrix), 0), own.dtype), zeros)[0]
            return found, eps * found.condition

        unsure = doubtful(error) | (spectrum.rank < len(free))
        spectrum, error = backend.seldom(unsure, by_factor, (spectrum, error))
    inverse = spectrum.inverse

    def formula() -> Array:  # eigenvectors have no derivative where eigenvalues meet
        eye = xp.eye(len(free), dtype=own.dtype)
        L = xp.linalg.cholesky(backend.with_derivative(eye, lambda: inverse.T @ own @ inverse))
        return backend.solve_triangular(L, inverse.T, lower=True).T

    root = xp.zeros((len(matrix), len(free)), own.dtype)
    return backend.put(root, free, backend.with_derivative(inverse, formula)), spectrum, error


def free_places(p: int, K: int, fit_intercept: bool, reference: bool) -> np.ndarray:
    """A multinomial's first class has no intercept, and as a ``reference`` no coefficients."""
    free = np.ones((1 + p, K), bool)
    free[0] = fit_intercept
    free[: None if reference else 1, 0] &= K == 1
    return np.flatnonzero(free)


def uncentred(root: Array, centre: Array) -> Array:
    """The loadings (m, 1 + p, K) of the parameters that users see, from those about ``centre``."""
    return xp.concatenate([root[:, :1] - (centre @ root[:, 1:])[:, None], root[:, 1:]], 1)


def levers(X: Array, root: Array) -> Array:
    """The loadings (m, b, K) of the linear predictors at centred rows."""
    m, _, K = root.shape
    slopes = X @ xp.moveaxis(root[:, 1:], 0, 1).reshape(X.shape[1], m * K)
    return xp.moveaxis(slopes.reshape(len(X), m, K), 1, 0) + root[:, :1]


def saturated(rows: Rows, model: CentredModel, dispersion: Array, counted: bool = False) -> Array:
    """The log-likelihood that a deviance of zero would have. Weights may be ``counted`` rows."""
    return rows.total(_block_saturated, model, dispersion, counted)


@takes_sparse
def _block_information(block: Block, model: CentredModel, expected: bool) -> Information:
    (block, eta), family = model.at(block), model.family
    X, y, w = block[:3]
    slope = -w[:, None] * family.gradient(eta, y) / 2
    mean, shift = family.mean(eta), 0 * model.centre
    if family.joint:
        matrix = softmax_hessian(X, shift, w, mean).whole
    else:
        weights = w * (family.working_weights if expected else family.curvature)(eta, y)[:, 0]
        matrix = weighted_hessian(X, shift, xp.maximum(weights, 0)).whole
        if not (expected or family.convex):
            matrix = matrix - weighted_hessian(X, shift, xp.maximum(-weights, 0)).whole
    squares = (y - mean) ** 2 / nonzero(family.variance(mean)) if family.dispersed else 0 * y
    return Information(
        deviance=xp.maximum((w @ family.value(eta, y)).sum(), 0),  # a perfect fit's can round below
        pearson=(w @ squares).sum(),
        y_total=w @ y,
        score=xp.append(slope.sum(0), (slope.T @ X).T),
        matrix=matrix / 2,
    )


def _expected_root(block: Block, model: CentredModel) -> HessianRoot:
    return _block_root(block, model, model.family.working_weights)


def _observed_root(block: Block, model: CentredModel) -> HessianRoot:
    return _block_root(block, model, model.family.curvature)


def _block_root(
    block: Block, model: CentredModel, curvature: Callable[[Array, Array], Array]
) -> HessianRoot:
    (X, y, w, *_), eta = model.at(block)
    if model.family.joint:
        return softmax_root(X, w, model.family.mean(eta))
    return weighted_root(X, w * curvature(eta, y)[:, 0])


def _block_saturated(block: Block, model: CentredModel, dispersion: Array, counted: bool) -> Array:
    y, kept = response(block, model.family, len(model.params.intercept))[0], block.w[:, None] > 0
    w = xp.where(kept, model.unit * block.w[:, None], 1)
    copies, precision = (w, xp.ones_like(w)) if counted else (1, w)
    each = model.family.saturated(xp.where(kept, y, 1), precision / dispersion)
    return xp.where(kept, copies * each, 0).sum()
