"""The MSE of many models on one set of rows, from its moments wherever they keep the digits."""

from jax import Array

from gramian._core.backend import xp
from gramian._core.block import Block
from gramian._core.factor import Factor
from gramian._core.magnitude import nonzero
from gramian._core.model import Params, predict, squared, summary_mse
from gramian._core.moments import Moments
from gramian._core.rows import Rows
from gramian._core.sparse import takes_sparse
from gramian._core.summary import Summary, centred, mean_shift
from gramian._selection.parts import Union

#: Coefficients (L, p, k), with the means that they pass through or with intercepts (L, k). An
#: intercept that is formed from large means has lost the digits that a residual needs.
Models = tuple[Array, Summary | Array | None]


def score(rows: Rows, models: Models) -> tuple[Array, Array]:
    """Each model's MSE (L,), summed over the responses, and the weight of the rows."""
    if isinstance(rows, Union):
        summary = rows.summary()
        mse, cancels = _on_summary(summary, models)
        if not cancels:
            return mse, summary.weight
        if rows.gather is None:
            return _on_summary(rows.factor(), models)[0], summary.weight
        rows = rows.gather()
    total, weight = rows.total(_on_block, models)
    return total / nonzero(weight), weight


def residuals(block: Block, models: Models) -> Array:
    """(L, b, k)."""
    if isinstance(models[1], Summary):
        block = centred(block, models[1])
    return block.y - predict(_params(models), block.X)


def _params(models: Models) -> Params:
    coef, anchor = models
    plain = anchor is None or isinstance(anchor, Summary)
    return Params(coef, xp.zeros_like(coef.sum(1)) if plain else anchor)


def _on_summary(summary: Moments | Factor, models: Models) -> tuple[Array, Array]:
    """The MSE, and whether under nine of its digits are left."""
    coef, anchor = models
    if isinstance(anchor, Summary):
        dx, dy = mean_shift(anchor, summary)
        summary = summary._replace(_x_origin=0 * dx, _x_offset=dx, _y_origin=0 * dy, _y_offset=dy)
    mse = summary_mse(_params(models), summary).sum(-1)
    if isinstance(summary, Factor):
        return mse, xp.asarray(False)
    size = (summary.yy + xp.diag(summary.xx) @ coef**2).sum(-1) / summary.weight
    return mse, (size * xp.finfo(mse.dtype).eps ** 0.4 > mse).any()


@takes_sparse
def _on_block(block: Block, models: Models) -> tuple[Array, Array]:
    return squared(residuals(block, models), block.w).sum(-1), block.w.sum()
