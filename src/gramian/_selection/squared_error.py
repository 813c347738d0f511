"""The MSE of many linear models on some rows, from their moments wherever those keep the digits."""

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
from gramian._selection.estimators import LinearFits, S
from gramian._selection.parts import Union
from gramian._selection.validate import Score


def squared_errors(fits: LinearFits[S], rows: Rows) -> Score:
    """(..., k)."""
    if isinstance(rows, Union):
        summary = rows.summary()
        mse, cancels = _on_summary(summary, fits.params, fits.centre)
        if not cancels:
            return Score(mse, summary.weight)
        if rows.n_rows is None:
            return Score(_on_summary(rows.factor(), fits.params, fits.centre)[0], summary.weight)
        rows = rows.gather()
    total, weight = rows.total(_on_block, fits.params, fits.centre)
    return Score(total / nonzero(weight), weight)


def residuals(block: Block, params: Params, centre: Summary | None) -> Array:
    """(..., b, k), for models that pass through any ``centre``."""
    if centre is not None:
        block, params = centred(block, centre), _through_zero(params)
    return block.y - block.shift - predict(params, block.X)


def _through_zero(params: Params) -> Params:
    return Params(params.coef, xp.zeros_like(params.intercept))


def _on_summary(
    summary: Moments | Factor, params: Params, centre: Summary | None
) -> tuple[Array, Array]:
    """The MSE, and whether under nine of its digits are left."""
    if centre is not None:
        dx, dy = mean_shift(centre, summary)
        summary = summary._replace(_x_origin=0 * dx, _x_offset=dx, _y_origin=0 * dy, _y_offset=dy)
        params = _through_zero(params)
    mse = summary_mse(params, summary)
    if isinstance(summary, Factor):
        return mse, xp.asarray(False)
    size = (summary.yy + xp.diag(summary.xx) @ params.coef**2) / summary.weight
    return mse, (size * xp.finfo(mse.dtype).eps ** 0.4 > mse).any()


@takes_sparse
def _on_block(block: Block, params: Params, centre: Summary | None) -> tuple[Array, Array]:
    return squared(residuals(block, params, centre), block.w), block.w.sum()
