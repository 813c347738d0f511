"""The extreme eigenvalues of the MSE's Hessian in θ."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from gramian._core.backend import backend, compiled
from gramian._core.block import Block
from gramian._core.moments import Moments
from gramian._core.rows import Rows
from gramian._solvers.descent.coordinates import Coordinates, Spread

#: Up to this many features, the eigenvalues are exact.
DENSE = 1024
_STEPS = 32


def curvature(
    rows: Rows, summary: Moments | Spread, coordinates: Coordinates, fit_intercept: bool
) -> tuple[Array, Array]:
    """The largest and the smallest; past ``DENSE``, a Lanczos estimate and 0."""
    if isinstance(summary, Moments) and rows.n_features <= DENSE:
        return _exact(summary, coordinates, fit_intercept)

    def advance(state: _Krylov) -> _Krylov:
        if isinstance(summary, Moments):
            image = _moments_times(summary, state.vector, coordinates)
        else:
            image = rows.total(_block_times, state.vector, coordinates)
        return _extend(state, image, summary.weight, fit_intercept)

    start = _begin(coordinates, fit_intercept)
    return _ritz(backend.while_loop(_unfinished, advance, start))


def _second_moments(m: Moments, coordinates: Coordinates) -> Array:
    """Σ w uuᵀ for u = (z, 1)."""
    mean = jnp.append(coordinates.mean_of(m), 1)
    gram = m.xx / jnp.outer(coordinates.scale, coordinates.scale)
    return jnp.pad(gram, (0, 1)) + m.weight * jnp.outer(mean, mean)


@compiled("fit_intercept")
def _exact(m: Moments, coordinates: Coordinates, fit_intercept: bool) -> tuple[Array, Array]:
    hessian = 2 * _second_moments(m, coordinates) / m.weight
    values = jnp.linalg.eigvalsh(hessian if fit_intercept else hessian[:-1, :-1])
    return _positive(values[-1]), jnp.maximum(values[0], 0)


class _Krylov(NamedTuple):
    step: Array
    vector: Array
    previous: Array
    #: The tridiagonal matrix. ``beside[i]`` joins rows i − 1 and i.
    diagonal: Array
    beside: Array


@compiled("fit_intercept")
def _begin(coordinates: Coordinates, fit_intercept: bool) -> _Krylov:
    dtype = coordinates.scale.dtype
    # A chirp is far from orthogonal to any direction that real data favour.
    v = jnp.cos(jnp.arange(len(coordinates.scale) + 1, dtype=dtype) ** 2 * 0.618) + 0.01
    v = v.at[-1].multiply(fit_intercept)
    empty = jnp.zeros(_STEPS + 1, dtype)
    return _Krylov(jnp.int32(0), v / jnp.linalg.norm(v), jnp.zeros_like(v), empty, empty)


@compiled()
def _unfinished(state: _Krylov) -> Array:
    return state.step < _STEPS


@compiled()
def _moments_times(m: Moments, v: Array, coordinates: Coordinates) -> Array:
    mean = jnp.append(coordinates.mean_of(m), 1)
    spread = m.xx @ (v[:-1] / coordinates.scale) / coordinates.scale
    return jnp.append(spread, 0) + m.weight * mean * (mean @ v)


@compiled()
def _block_times(block: Block, v: Array, coordinates: Coordinates) -> Array:
    Z = coordinates.rows(block).X
    pull = block.w * (Z @ v[:-1] + v[-1])
    return jnp.append(pull @ Z, pull.sum())


@compiled("fit_intercept")
def _extend(state: _Krylov, image: Array, weight: Array, fit_intercept: bool) -> _Krylov:
    i, v = state.step, state.vector
    image = (2 * image / weight).at[-1].multiply(fit_intercept)
    alpha = v @ image
    rest = image - alpha * v - state.beside[i] * state.previous
    beta = jnp.linalg.norm(rest)
    diagonal, beside = state.diagonal.at[i].set(alpha), state.beside.at[i + 1].set(beta)
    return _Krylov(i + 1, rest / _positive(beta), v, diagonal, beside)


@compiled()
def _ritz(state: _Krylov) -> tuple[Array, Array]:
    matrix = jnp.diag(state.diagonal[:-1]) + jnp.diag(state.beside[1:-1], -1)
    largest = jnp.linalg.eigvalsh(matrix, symmetrize_input=False)[-1]
    return _positive(largest), jnp.zeros_like(largest)


def _positive(value: Array) -> Array:
    return jnp.where(value == 0, 1, value)
