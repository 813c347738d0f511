"""A GLM's likelihood near a given model, and the normal distribution that approximates it.

Parameters are (1 + p, K), with the intercept first, and of columns less their ``centre``.
"""

from typing import NamedTuple

import numpy as np
from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.block import Block
from gramian._core.family import Family
from gramian._core.model import Params, predict
from gramian._core.moments import check_width
from gramian._core.rows import Rows
from gramian._core.sparse import takes_sparse
from gramian._solvers.glm.passes import block_hessian, response
from gramian._solvers.ols.spectrum import Spectrum, of_gram


class CentredModel(NamedTuple):
    """``params`` are of x − ``centre``, and a row counts for ``unit`` times its weight."""

    family: Family
    params: Params
    centre: Array
    unit: Array

    def at(self, block: Block, dropped: bool = False) -> tuple[Block, Array]:
        """The centred rows with y (b, K), and predictors: 0 at weight 0 unless ``dropped``."""
        y, offset = response(block, self.family, len(self.params.intercept))
        X = block.X - self.centre
        eta = xp.where(dropped | (block.w[:, None] > 0), predict(self.params, X) + offset, 0)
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


def inverse_root(matrix: Array, free: np.ndarray) -> tuple[Array, Spectrum]:
    """R (d, m) with RRᵀ the pseudo-inverse on the m ``free`` places, and zero on the others."""
    own = matrix[free][:, free]
    spectrum = of_gram(backend.stop_gradient(own), xp.zeros(len(free), own.dtype))
    inverse = spectrum.inverse

    def formula() -> Array:  # eigenvectors have no derivative where eigenvalues meet
        eye = xp.eye(len(free), dtype=own.dtype)
        L = xp.linalg.cholesky(backend.with_derivative(eye, lambda: inverse.T @ own @ inverse))
        return backend.solve_triangular(L, inverse.T, lower=True).T

    root = xp.zeros((len(matrix), len(free)), own.dtype)
    return backend.put(root, free, backend.with_derivative(inverse, formula)), spectrum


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


def saturated(rows: Rows, model: CentredModel, dispersion: Array) -> Array:
    """The log-likelihood that a deviance of zero would have."""
    return rows.total(_block_saturated, model, dispersion)


@takes_sparse
def _block_information(block: Block, model: CentredModel, expected: bool) -> Information:
    (block, eta), family = model.at(block), model.family
    X, y, w = block[:3]
    slope = -w[:, None] * family.gradient(eta, y) / 2
    gram, cross, own = block_hessian(block, 0 * model.centre, eta, family, bool(expected))
    mean = family.mean(eta)
    squares = (y - mean) ** 2 / family.variance(mean) if family.dispersed else 0 * y
    return Information(
        deviance=(w @ family.value(eta, y)).sum(),
        pearson=(w @ squares).sum(),
        y_total=w @ y,
        score=xp.append(slope.sum(0), (slope.T @ X).T),
        matrix=xp.block([[own, cross], [cross.T, gram]]) / 2,
    )


def _block_saturated(block: Block, model: CentredModel, dispersion: Array) -> Array:
    y, kept = response(block, model.family, len(model.params.intercept))[0], block.w[:, None] > 0
    precision = xp.where(kept, model.unit * block.w[:, None], 1) / dispersion
    return xp.where(kept, model.family.saturated(xp.where(kept, y, 1), precision), 0).sum()
