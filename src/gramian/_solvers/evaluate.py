"""A given model on rows: its predictions, its error and its likelihood."""

from typing import Protocol

import jax
from jax import Array

from gramian._core.backend import compiled, kernel, xp
from gramian._core.block import Block
from gramian._core.family import Family
from gramian._core.likelihood import negative_log_likelihood
from gramian._core.loss import Loss
from gramian._core.model import Params, loss_gradient, loss_total, predict, squared, summary_mse
from gramian._core.moments import Moments
from gramian._core.rows import Rows, SummaryRows, T
from gramian._core.sparse import F, sparse_if, takes_sparse
from gramian._core.spread import Spread, block_spread
from gramian._core.summary import intercept_of, weights_of


class Predictor(Protocol):
    @property
    def params(self) -> Params: ...

    def _predict(self, X: Array) -> Array: ...


def predictions(rows: Rows, model: Predictor) -> Array:
    """(..., n, k)."""

    def of_block(block: Block) -> Array:
        if block.offset is None:
            return xp.moveaxis(model._predict(block.X), -2, 0)
        family: Family | None = getattr(model, "_family", None)
        eta = (predict(model.params, block.X) if family else model._predict(block.X)) + block.shift
        return xp.moveaxis(family.mean(eta) if family else eta, -2, 0)

    return xp.moveaxis(rows.map(like(model, of_block)), 0, -2)


def mean_squared_error(rows: Rows, model: Predictor) -> Array:
    if isinstance(rows, SummaryRows):
        return summary_mse(model.params, rows.summary).sum(-1)
    return _mean(*rows.total(like(model, _block_error), model)).sum(-1)


def mean_loss(rows: Rows, params: Params, loss: Loss) -> Array:
    """A summary stands for rows under the squared error alone, here and in the gradient."""
    if isinstance(rows, SummaryRows):
        return summary_mse(params, rows.summary).sum(-1)
    return _mean(*rows.total(_block_loss, params, loss))


def mean_loss_gradient(rows: Rows, params: Params, loss: Loss) -> Params:
    if not isinstance(rows, SummaryRows):
        return _mean(*rows.total(_block_gradient, params, loss))
    m = rows.moments()
    miss = 2 * (params.intercept - intercept_of(m, params.coef))
    return Params(2 * (m.xx @ params.coef - m.xy) / m.weight + xp.outer(m.x_mean, miss), miss)


def column_summary(rows: Rows) -> Moments | Spread:
    """The least that gives each column's mean and variance."""
    return rows.moments() if isinstance(rows, SummaryRows) else rows.summarise(block_spread)


def gaussian_likelihood(rows: Rows, model: Predictor, sigma: Array) -> tuple[Array, Array]:
    """Minus its logarithm, summed over the responses, and whether it is resolved or else NaN."""

    def sums(block: Block) -> tuple[Array, ...]:
        return squared(model._predict(block.X) - block.y, block.w), *weights_of(block.w)

    errors: Array
    weights: list[Array]
    if isinstance(rows, SummaryRows):
        m = rows.summary
        errors, *weights = summary_mse(model.params, m) * m.weight, m.weight, m.count, m._log_weight
    else:
        errors, *weights = rows.total(like(model, sums))
    value = negative_log_likelihood(errors / weights[0] / sigma**2, sigma, *weights).sum(-1)
    if not (isinstance(rows, SummaryRows) and isinstance(m := rows.summary, Moments)):
        return value, xp.asarray(True)
    # The errors are what is left of terms of this size. Their rounding must not reach the log
    # likelihood's units, unless that of the errors themselves nearly would.
    size = m.yy + xp.diag(m.xx) @ model.params.coef**2
    rounding = xp.finfo(size.dtype).eps * size * m.count / m.weight
    lost = ((rounding > sigma**2) & (size > 100 * errors)).any(-1)
    return value * xp.where(lost, xp.nan, 1), ~lost.any()


@compiled()
def _block_error(block: Block, model: Predictor) -> tuple[Array, Array]:
    return squared(model._predict(block.X) - block.y, block.w), block.w.sum()


@takes_sparse
@kernel()
def _block_loss(block: Block, params: Params, loss: Loss) -> tuple[Array, Array]:
    return loss_total(params, block, loss), block.w.sum()


@takes_sparse
@kernel()
def _block_gradient(block: Block, params: Params, loss: Loss) -> tuple[Params, Array]:
    return loss_gradient(params, block, loss), block.w.sum()


def like(model: Predictor, function: F) -> F:
    """The pass, which takes sparse rows if the model does."""
    return sparse_if(hasattr(model._predict, "takes_sparse"), function)


def _mean(total: T, weight: Array) -> T:
    return jax.tree.map(lambda leaf: leaf / weight, total)
