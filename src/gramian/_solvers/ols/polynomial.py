"""Least squares on polynomial terms, in a basis that suits the range of the data."""

import jax
import numpy as np
from jax import Array

from gramian._core.backend import backend, kernel, xp
from gramian._core.basis import Basis
from gramian._core.block import Block
from gramian._core.model import Params
from gramian._core.rows import Rows
from gramian._core.status import all_finite, verdict
from gramian._solvers.ols.routes import Answer


def fit_basis(rows: Rows, basis: Basis, *, fit_intercept: bool) -> Basis:
    """Chebyshev polynomials on each feature's range.

    They need the constant term, so without an intercept these are powers of x / max |x|.
    """
    far = xp.full(rows.n_features, np.inf, basis.centre.dtype)
    return _on_range(basis, *rows.reduce(_widen, (far, -far)), fit_intercept)


def monomial_params(answer: Answer, basis: Basis) -> tuple[Params, Array]:
    """The fit as coefficients of the powers of raw X, and its status."""
    solution = answer.solution
    precise = basis.monomials(jax.tree.map(_stacked, solution.intercept, solution.coef)).hi
    plain = _stacked(answer.params.intercept, answer.params.coef)
    both = backend.with_derivative(precise, lambda: basis.monomials(plain))
    status = xp.maximum(answer.status, verdict(ill_conditioned=~all_finite(precise)))
    return Params(both[1:], both[0]), status


def _stacked(intercept: Array, coef: Array) -> Array:
    return xp.vstack([intercept, coef])


@kernel()
def _widen(bounds: tuple[Array, Array], block: Block) -> tuple[Array, Array]:
    X, counts = backend.stop_gradient(block.X), block.w[:, None] > 0
    low, high = xp.where(counts, X, xp.inf).min(0), xp.where(counts, X, -xp.inf).max(0)
    return xp.minimum(bounds[0], low), xp.maximum(bounds[1], high)


def _on_range(basis: Basis, low: Array, high: Array, fit_intercept: bool) -> Basis:
    centre = (low / 2 + high / 2) * fit_intercept
    radius = xp.maximum(high - centre, centre - low)
    scale = xp.where(radius > 0, 1 / radius, 0)
    return basis._replace(centre=centre, scale=scale, chebyshev=fit_intercept)
