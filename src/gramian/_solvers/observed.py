"""What a posterior keeps of its rows: a square root for values, and moments for derivatives."""

import dataclasses

import jax.numpy as jnp
from jax import Array, lax

from gramian._core.factor import Factor, block_root
from gramian._core.moments import Moments, unit_scale
from gramian._core.precision import kernel
from gramian._core.record import Record, Values
from gramian._core.rows import Rows
from gramian._core.summary import Summary


class Observed(Record):
    """A QR factor has no derivative where columns are dependent or the fit is exact; moments do.

    ``squared`` says that the factor came from moments too ill-conditioned to stand for the rows.
    """

    moments: Moments
    factor: Factor
    squared: Values

    @kernel()
    def _merge(self, other: "Observed") -> "Observed":
        return Observed(
            moments=self.moments._merge(other.moments),
            factor=self.factor._merge(other.factor),
            squared=self.squared | other.squared,
        )


def observe(rows: Rows) -> Observed:
    """Moments alone for many well-conditioned rows, and a QR factorisation wherever else it can."""
    moments, squared = rows.moments(), False
    if rows.wide and rows.n_features > 256:
        factor = block_root(rows.whole())  # its few rows make the evidence's SVD cheap
    elif rows.n_rows is not None and rows.n_rows <= 2048:
        factor = rows.factor()
    else:
        root, doubtful = _root_of(moments)
        if rows.has_factor:
            factor = rows.branch(doubtful, rows.factor, lambda: root)
        else:
            factor, squared = root, doubtful  # type: ignore[assignment]
    return Observed(moments=moments, factor=lax.stop_gradient(factor), squared=squared)


@kernel()
def _root_of(m: Moments) -> tuple[Factor, Array]:
    """Rows with these moments, and whether they may have lost over a quarter of their digits."""
    m = lax.stop_gradient(m)
    k, eps = m.xy.shape[1], jnp.finfo(m.xx.dtype).eps
    squares = jnp.diag(m.xx)
    scale = unit_scale(squares)
    values, vectors = jnp.linalg.eigh(m.xx / scale / scale[:, None])
    kept = (values > 4 * eps * values[-1])[:, None]
    s = jnp.sqrt(jnp.where(kept, values[:, None], 1))
    rx = jnp.where(kept, s * vectors.T * jnp.sqrt(squares), 0)
    ry = jnp.where(kept, vectors.T @ (m.xy / scale[:, None]) / s, 0)
    # The residual is a difference of terms of this size, and unknown below their rounding.
    size = m.yy + ((ry / s) ** 2).sum(0)
    rss = jnp.maximum(m.yy - (ry**2).sum(0), eps * size)
    centre = {field.name: getattr(m, field.name) for field in dataclasses.fields(Summary)}
    root = Factor(
        **centre, rx=jnp.pad(rx, ((0, k), (0, 0))), ry=jnp.vstack([ry, jnp.diag(jnp.sqrt(rss))])
    )
    return root, (values[0] < eps**0.25) | (rss < eps**0.25 * size).any()
