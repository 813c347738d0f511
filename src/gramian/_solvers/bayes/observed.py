"""What a posterior keeps of its rows: a square root for values, and moments for derivatives."""

from gramian._core import limits
from gramian._core.backend import backend, xp
from gramian._core.factor import Factor, block_root, moments_root, rotated
from gramian._core.moments import Moments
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
        factor = rotated(block_root(rows.whole()))  # its few rows make the SVD cheap
    elif rows.n_rows is not None and rows.n_rows <= limits.ONE_BLOCK:
        factor = rows.factor()
    else:
        root, doubtful = moments_root(backend.stop_gradient(moments))
        if rows.has_factor:
            factor = backend.cond(doubtful, rows.factor, lambda: root)
        else:
            factor, squared = root, doubtful
    return Observed(moments=moments, factor=backend.stop_gradient(factor), squared=squared)
