"""The columns' means and variances alone."""

from gramian._core.backend import kernel
from gramian._core.block import Block
from gramian._core.record import Values
from gramian._core.sparse import SparseMatrix, takes_sparse
from gramian._core.summary import Summary, centre_of, centred, mean_shift, merge_centres


class Spread(Summary):
    """The diagonal of the moments, for data too wide for the rest."""

    xx: Values
    yy: Values

    def _merge(self, other: "Spread") -> "Spread":
        fields, between = merge_centres(self, other)
        centre = Summary(**fields)
        dx, dy = mean_shift(self, other)
        xx, yy = self.xx + other.xx + between * dx * dx, self.yy + other.yy + between * dy * dy
        return Spread(**vars(centre), xx=xx, yy=yy)


@takes_sparse
@kernel()
def block_spread(block: Block) -> Spread:
    centre = Summary(**centre_of(block))
    X, y, w = centred(block, centre)[:3]
    xx = X.squares(w) if isinstance(X, SparseMatrix) else (w[:, None] * X * X).sum(0)
    return Spread(**vars(centre), xx=xx, yy=(w[:, None] * y * y).sum(0))
