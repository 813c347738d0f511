"""Least squares on polynomial terms, in a basis that suits the range of the data."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from gramian._core.basis import Basis
from gramian._core.block import Block
from gramian._core.derivative import with_derivative
from gramian._core.model import Params
from gramian._core.precision import kernel
from gramian._core.rows import Rows
from gramian._core.status import all_finite, verdict
from gramian._solvers.least_squares import Answer


def fit_basis(rows: Rows, basis: Basis, *, fit_intercept: bool) -> Basis:
    """Chebyshev polynomials on each feature's range.

    They need the constant term, so without an intercept these are powers of x / max |x|.
    """
    far: Any = np.full(rows.n_features, np.inf, basis.centre.dtype)
    return _on_range(basis, *rows.reduce(_widen, (far, -far)), fit_intercept)


@kernel()
def monomial_params(answer: Answer, basis: Basis) -> tuple[Params, Array]:
    """The fit as coefficients of the powers of raw X, and its status."""
    solution = answer.solution
    precise = basis.monomials(jax.tree.map(_stacked, solution.intercept, solution.coef)).hi
    plain = basis.monomials(_stacked(answer.params.intercept, answer.params.coef))
    both = with_derivative(precise, plain)
    status = jnp.maximum(answer.status, verdict(ill_conditioned=~all_finite(precise)))
    return Params(both[1:], both[0]), status


def _stacked(intercept: Array, coef: Array) -> Array:
    return jnp.vstack([intercept, coef])


@kernel()
def _widen(bounds: tuple[Array, Array], block: Block) -> tuple[Array, Array]:
    X, counts = lax.stop_gradient(block.X), block.w[:, None] > 0
    low, high = jnp.where(counts, X, jnp.inf).min(0), jnp.where(counts, X, -jnp.inf).max(0)
    return jnp.minimum(bounds[0], low), jnp.maximum(bounds[1], high)


@kernel("fit_intercept")
def _on_range(basis: Basis, low: Array, high: Array, fit_intercept: bool) -> Basis:
    centre = (low / 2 + high / 2) * fit_intercept
    radius = jnp.maximum(high - centre, centre - low)
    scale = jnp.where(radius > 0, 1 / radius, 0)
    return dataclasses.replace(basis, centre=centre, scale=scale, chebyshev=fit_intercept)
