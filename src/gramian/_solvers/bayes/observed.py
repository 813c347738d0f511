"""What a posterior keeps of its rows: a square root for values, and moments for derivatives."""

from jax import Array

from gramian._core import limits
from gramian._core.backend import backend, xp
from gramian._core.factor import Factor, block_root
from gramian._core.moments import Moments, unit_scale
from gramian._core.record import Record, Values
from gramian._core.rows import Rows


class Observed(Record):
    """A QR factor has no derivative where columns are dependent or the fit is exact; moments do.

    ``squared`` says that the factor came from moments too ill-conditioned to stand for the rows.
    """

    moments: Moments
    factor: Factor
    squared: Values

    def _merge(self, other: "Observed") -> "Observed":
        return Observed(
            moments=self.moments._merge(other.moments),
            factor=self.factor._merge(other.factor),
            squared=self.squared | other.squared,
        )


def observe(rows: Rows) -> Observed:
    """Moments alone for many well-conditioned rows, and a QR factorisation wherever else it can."""
    moments, squared = rows.moments(), xp.asarray(False)
    if rows.wide and rows.n_features > limits.NARROW:
        factor = block_root(rows.whole())  # its few rows make the evidence's SVD cheap
    elif rows.n_rows is not None and rows.n_rows <= limits.ONE_BLOCK:
        factor = rows.factor()
    else:
        root, doubtful = _root_of(moments)
        if rows.has_factor:
            factor = backend.cond(doubtful, rows.factor, lambda: root)
        else:
            factor, squared = root, doubtful
    return Observed(moments=moments, factor=backend.stop_gradient(factor), squared=squared)


def _root_of(m: Moments) -> tuple[Factor, Array]:
    """Rows with these moments, and whether they may have lost over a quarter of their digits."""
    m = backend.stop_gradient(m)
    k, eps = m.xy.shape[1], xp.finfo(m.xx.dtype).eps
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
    rx, ry = xp.pad(rx, ((0, k), (0, 0))), xp.vstack([ry, xp.diag(xp.sqrt(rss))])
    root = Factor(**vars(m._centre), rx=rx, ry=ry)
    return root, (values < eps**0.25).any() | (rss < eps**0.25 * size).any()
