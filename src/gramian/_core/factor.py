"""A square root of the moments, which does not square the condition number."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from gramian._core.block import Block
from gramian._core.moments import Moments
from gramian._core.precision import full_precision, kernel
from gramian._core.record import Values, per_response
from gramian._core.summary import Summary, centre_of, centred, mean_shift, merge_centres


class Factor(Summary):
    """The triangular QR factor of the centred, weighted rows, from ``qr_factor`` and ``merge``.

    - ``weight``, ``count``, ``x_mean`` and ``y_mean``: as for ``Moments``.
    - ``rx`` (p + k, p) and ``ry``, (p + 1,) or (p + k, k): the factor's columns for X and for y.
      They act as p + k rows with the same centred products as the data.
    """

    rx: Values
    ry: Values = per_response()

    @kernel()
    def _merge(self, other: "Factor") -> "Factor":
        fields, between = merge_centres(self, other)
        dx, dy = (_root(between) * shift[None] for shift in mean_shift(self, other))
        rx, ry = jnp.vstack([self.rx, other.rx, dx]), jnp.vstack([self.ry, other.ry, dy])
        return _triangular(Factor(**fields, rx=rx, ry=ry))


@kernel()
def block_root(block: Block) -> Factor:
    """The centred, weighted rows themselves: a root with b rows, the short one for wide data."""
    fields = centre_of(block)
    X, y, w = centred(block, Summary(**fields))
    return Factor(**fields, rx=_root(w)[:, None] * X, ry=_root(w)[:, None] * y)


@kernel()
def block_factor(block: Block) -> Factor:
    return _triangular(block_root(block))


@kernel()
def factor_moments(factor: Factor) -> Moments:
    fields = {field.name: getattr(factor, field.name) for field in dataclasses.fields(Summary)}
    rx, ry = factor.rx, factor.ry
    return Moments(**fields, xx=rx.T @ rx, xy=rx.T @ ry, yy=(ry * ry).sum(0))


def pseudo_rows(factor: Factor, fit_intercept: bool) -> tuple[Array, Array]:
    """A (m, p) and b (m, k) such that MSE(w) = ‖Aw − b‖² at the best intercept."""
    A, b = factor.rx / jnp.sqrt(factor.weight), factor.ry / jnp.sqrt(factor.weight)
    if fit_intercept:
        return A, b
    return jnp.vstack([factor.x_mean, A]), jnp.vstack([factor.y_mean, b])


def _triangular(root: Factor) -> Factor:
    R = _upper(jnp.hstack([root.rx, root.ry]))
    R = jnp.pad(R, ((0, R.shape[1] - R.shape[0]), (0, 0)))
    p = root.rx.shape[1]
    return dataclasses.replace(root, rx=R[:, :p], ry=R[:, p:])


@jax.custom_jvp
def _upper(A: Array) -> Array:
    return jnp.linalg.qr(A, mode="r")


@_upper.defjvp
@full_precision
def _upper_jvp(primals: Any, tangents: Any) -> Any:
    """JAX's own rule, which alone would multiply at the default precision."""
    return jax.jvp(_upper.fun, primals, tangents)


def _root(w: Array) -> Array:
    # The derivative of a plain square root is infinite at a zero weight.
    return jnp.where(w == 0, 0, jnp.sqrt(jnp.where(w == 0, 1, w)))
