"""A square root of the moments, which does not square the condition number."""

import jax
from jax import Array

from gramian._core.backend import backend, custom_jvp, kernel, xp
from gramian._core.block import Block
from gramian._core.moments import Moments, unit_scale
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

    def _powers(self) -> dict[str, float]:
        return {"rx": 0.5, "ry": 0.5}

    def _merge(self, other: "Factor") -> "Factor":
        return _triangular(stacked_root(self, other))


def stacked_root(a: Factor, b: Factor) -> Factor:
    """The rows of both, and one for the distance between their means."""
    centre, between = merge_centres(a, b)
    dx, dy = (_root(between) * shift[None] for shift in mean_shift(a, b))
    return Factor(**vars(centre), rx=xp.vstack([a.rx, b.rx, dx]), ry=xp.vstack([a.ry, b.ry, dy]))


def block_root(block: Block) -> Factor:
    """The centred, weighted rows themselves: a root with b rows, the short one for wide data."""
    centre = centre_of(block)
    X, y, w = centred(block, centre)[:3]
    return Factor(**vars(centre), rx=_root(w)[:, None] * X, ry=_root(w)[:, None] * y)


@kernel()
def block_factor(block: Block) -> Factor:
    factor = _triangular(block_root(block))
    return backend.with_derivative(factor, lambda: _with_dropped_rows(factor, block))


def _with_dropped_rows(factor: Factor, block: Block) -> Factor:
    """The root of a zero weight has no derivative. RᵀR + w zzᵀ has, and R follows it."""
    X, y, w = centred(block, factor)[:3]
    R, p = xp.hstack([factor.rx, factor.ry]), X.shape[1]
    pivoted = R + xp.diag(xp.diag(R) == 0)
    U = backend.solve_triangular(pivoted, xp.hstack([X, y]).T, lower=False, transposed=True)
    gain = (U * xp.where(w == 0, w, 0)) @ U.T
    R = R + (xp.triu(gain) - xp.diag(xp.diag(gain)) / 2) @ R
    return factor._replace(rx=R[:, :p], ry=R[:, p:])


def factor_moments(factor: Factor) -> Moments:
    rx, ry = factor.rx, factor.ry
    return Moments(**vars(factor._centre), xx=rx.T @ rx, xy=rx.T @ ry, yy=(ry * ry).sum(0))


def moments_root(m: Moments) -> tuple[Factor, Array]:
    """p + 1 rows with these moments, and whether they may have lost a quarter of their digits."""
    eps = xp.finfo(m.xx.dtype).eps
    squares = xp.diag(m.xx)
    scale = unit_scale(squares)
    values, vectors = xp.linalg.eigh(m.xx / scale / scale[:, None])
    kept = (values > 4 * eps * values.max(initial=0))[:, None]
    s = xp.sqrt(xp.where(kept, values[:, None], 1))
    rx = xp.where(kept, s * vectors.T * xp.sqrt(squares), 0)
    ry = xp.where(kept, vectors.T @ (m.xy / scale[:, None]) / s, 0)
    # The residual is a difference of terms of this size, and unknown below their rounding.
    size = m.yy + ((ry / s) ** 2).sum(0)
    rss = xp.maximum(m.yy - (ry**2).sum(0), eps * size)
    rx, ry = xp.pad(rx, ((0, 1), (0, 0))), xp.vstack([ry, xp.sqrt(rss)])
    root = Factor(**vars(m._centre), rx=rx, ry=ry)
    return root, (values < eps**0.25).any() | (rss < eps**0.25 * size).any()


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
