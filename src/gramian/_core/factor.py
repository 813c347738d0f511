"""A square root of the moments, which does not square the condition number."""

import jax
from jax import Array

from gramian._core.backend import custom_jvp, kernel, xp
from gramian._core.block import Block
from gramian._core.moments import Moments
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

    def _merge(self, other: "Factor") -> "Factor":
        fields, between = merge_centres(self, other)
        dx, dy = (_root(between) * shift[None] for shift in mean_shift(self, other))
        rx, ry = xp.vstack([self.rx, other.rx, dx]), xp.vstack([self.ry, other.ry, dy])
        return _triangular(Factor(**fields, rx=rx, ry=ry))


def block_root(block: Block) -> Factor:
    """The centred, weighted rows themselves: a root with b rows, the short one for wide data."""
    fields = centre_of(block)
    X, y, w = centred(block, Summary(**fields))[:3]
    return Factor(**fields, rx=_root(w)[:, None] * X, ry=_root(w)[:, None] * y)


@kernel()
def block_factor(block: Block) -> Factor:
    return _triangular(block_root(block))


def factor_moments(factor: Factor) -> Moments:
    rx, ry = factor.rx, factor.ry
    return Moments(**vars(factor._centre), xx=rx.T @ rx, xy=rx.T @ ry, yy=(ry * ry).sum(0))


def pseudo_rows(factor: Factor, fit_intercept: bool) -> tuple[Array, Array]:
    """A (m, p) and b (m, k) such that MSE(w) = ‖Aw − b‖² at the best intercept."""
    A, b = factor.rx / xp.sqrt(factor.weight), factor.ry / xp.sqrt(factor.weight)
    if fit_intercept:
        return A, b
    return xp.vstack([factor.x_mean, A]), xp.vstack([factor.y_mean, b])


def _triangular(root: Factor) -> Factor:
    R = _upper(xp.hstack([root.rx, root.ry]))
    (m, width), p = R.shape, root.rx.shape[1]
    R = xp.pad(R, ((0, width - m), (0, 0))) if m < width else R
    return root._replace(rx=R[:, :p], ry=R[:, p:])


# JAX's own rule, which alone would multiply at the default precision.
@custom_jvp(lambda *pair: jax.jvp(lambda A: xp.linalg.qr(A, mode="r"), *pair))
def _upper(A: Array) -> Array:
    return xp.linalg.qr(A, mode="r")


def _root(w: Array) -> Array:
    # The derivative of a plain square root is infinite at a zero weight.
    return xp.where(w == 0, 0, xp.sqrt(xp.where(w == 0, 1, w)))
