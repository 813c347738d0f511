"""A linear model's runs as the rows of one matrix, so that a batch is two products for them all.

Each leaf of θ has the runs on its first axis. Predictors and slopes are (runs, rows, responses).
"""

from collections.abc import Iterator

from jax import Array

from gramian._core import limits
from gramian._core.backend import backend, compiling, kernel, xp
from gramian._core.block import Block
from gramian._core.loss import Loss
from gramian._core.model import Params, predict
from gramian._core.sparse import SparseMatrix
from gramian._solvers.descent.models import Evaluation, LinearModel
from gramian._solvers.descent.problem import Config


def _predictors(thetas: Params, Z: Array) -> Array:
    if isinstance(Z, SparseMatrix):
        return predict(thetas, Z)
    runs, p, k = thetas.coef.shape
    product = thetas.coef.mT.reshape(runs * k, p) @ Z.T
    return product.reshape(runs, k, len(Z)).mT + thetas.intercept[:, None]


def _gradients(slopes: Array, Z: Array) -> Params:
    runs, size, k = slopes.shape
    flat = slopes.mT.reshape(runs * k, size)
    return Params((flat @ Z).reshape(runs, k, Z.shape[1]).mT, slopes.sum(1))


def batch_gradients(model: LinearModel, thetas: Params, batch: Block) -> Params:
    # With the rows first, XLA packs only θ for this product, and reads the batch in place.
    eta = xp.tensordot(batch.X, thetas.coef, (1, 1)) + thetas.intercept
    slopes = batch.w[:, None, None] * model.loss.gradient(eta, batch.y[:, None])
    return model.free_part(_gradients(slopes.swapaxes(0, 1), batch.X))


def fused_gradients(model: LinearModel, thetas: Params, batch: Block) -> Params:
    """The same for one response, from products with a vector, which XLA compiles in line."""
    (Z, y, w), coef = batch[:3], thetas.coef[..., 0]
    one = len(Z) == 1
    products = (coef @ Z[0])[:, None] if one else backend.map(lambda row: Z @ row, coef)
    slopes = w * model.loss.gradient(products + thetas.intercept, y[:, 0])
    pulled = slopes * Z if one else backend.map(lambda row: row @ Z, slopes)
    total = slopes if one else (slopes @ xp.ones_like(w))[:, None]
    return model.free_part(Params(pulled[..., None], total))


def block_totals(
    thetas: Params, block: Block, model: LinearModel, tol: Array, config: Config
) -> Evaluation:
    block, rest = model.coordinates.deferred(block)
    folded, loss, runs = rest.to_user(thetas), model.loss, len(thetas.coef) // config.sets
    rows, many = (block.y, block.w, loss), runs * block.y.size >= limits.COMPILE_LOSSES
    with compiling(many and not loss.quadratic):
        if config.evaluates == "loss":
            # A set at a time, so that a new number of epochs does not compile.
            totals = [_losses(eta, *rows) for eta in _by_set(folded, block.X, runs)]
            return Evaluation(xp.concatenate(totals), None)
        eta = _predictors(folded, block.X)
        total = _losses(eta, *rows) if config.evaluates == "all" else xp.zeros(runs, eta.dtype)
        slopes = _slopes(eta, *rows)
    gradient = model.free_part(rest.gradient_from_user(_gradients(slopes, block.X)))
    if loss.smooth:
        return Evaluation(total, gradient)
    near = _summed(xp.abs(eta - block.y) <= tol * model.y_bulk, block.w)
    # Zeros in y lie on the starting point whatever the minimiser is, so they count for nothing.
    moved = (thetas.coef != 0).any(1) | (thetas.intercept != 0) | (model.y_level == 0)
    return Evaluation(total, gradient, moved * near)


def _by_set(thetas: Params, Z: Array, runs: int) -> Iterator[Array]:
    """The predictors of so many runs at a time. Narrow sets share a product."""
    step = runs * max(limits.EVALUATED_RUNS // runs, 1)
    for start in range(0, len(thetas.coef), step):
        eta = _predictors(Params(*(leaf[start : start + step] for leaf in thetas)), Z)
        yield from xp.split(eta, len(eta) // runs)


def _summed(values: Array, w: Array) -> Array:
    runs, size, k = values.shape
    return (values.mT.reshape(runs * k, size) @ w).reshape(runs, k)


def _counted(eta: Array, y: Array, w: Array) -> Array:
    """A dropped row might overflow."""
    return eta if backend.host and w.all() else xp.where(w[:, None] > 0, eta, y)


@kernel()
def _losses(eta: Array, y: Array, w: Array, loss: Loss) -> Array:
    return _summed(loss.value(_counted(eta, y, w), y), w).sum(1)


@kernel()
def _slopes(eta: Array, y: Array, w: Array, loss: Loss) -> Array:
    return w[:, None] * loss.gradient(_counted(eta, y, w), y)
