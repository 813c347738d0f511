"""What a posterior keeps of its rows: a square root for values, and moments for derivatives."""

from gramian._core import limits
from gramian._core.backend import backend, kernel, xp
from gramian._core.block import Block
from gramian._core.factor import Factor, block_root, moments_root, stacked_root
from gramian._core.magnitude import norm
from gramian._core.moments import Moments
from gramian._core.record import Record, Values
from gramian._core.rows import Rows


class ShortFactor(Factor):
    """At most p + 1 rows for any number of responses, since it keeps no product of two of them."""

    def _merge(self, other: Factor) -> "ShortFactor":
        return _shortened(stacked_root(self, other))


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
            factor=Factor(**vars(_shortened(stacked_root(self.factor, other.factor)))),
            squared=self.squared | other.squared,
        )


def observe(rows: Rows) -> Observed:
    """Moments alone for many well-conditioned rows, and a QR factorisation wherever else it can."""
    moments, squared = rows.moments(), xp.asarray(False)

    def from_rows() -> Factor:
        found = rows.summarise(_block_factor) if rows.rereadable else _shortened(rows.factor())
        return Factor(**vars(found))

    if rows.wide and rows.n_features > limits.NARROW:  # its few rows make the SVD cheap
        factor = Factor(**vars(_shortened(block_root(rows.whole()), padded=False)))
    elif rows.n_rows is not None and rows.n_rows <= limits.ONE_BLOCK:
        factor = from_rows()
    else:
        root, doubtful = moments_root(backend.stop_gradient(moments))
        if rows.has_factor:
            factor = backend.cond(doubtful, from_rows, lambda: root)
        else:
            factor, squared = root, doubtful
    return Observed(moments=moments, factor=factor, squared=squared)


@kernel()
def _block_factor(block: Block) -> ShortFactor:
    return _shortened(block_root(block))


def _shortened(root: Factor, padded: bool = True) -> ShortFactor:
    """Triangular rows, none of them a row of the data, and one for the size of each residual."""
    root = backend.stop_gradient(root)
    Q, R = xp.linalg.qr(root.rx)
    inside, lacking = Q.T @ root.ry, padded * (R.shape[1] - len(R))
    ry = xp.vstack([inside, norm(root.ry - Q @ inside)])
    rx, ry = xp.pad(R, ((0, 1 + lacking), (0, 0))), xp.pad(ry, ((0, lacking), (0, 0)))
    return ShortFactor(**vars(root._centre), rx=rx, ry=ry)
