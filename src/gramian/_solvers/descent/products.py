"""A linear model's runs as the rows of one matrix, so that a batch is two products for them all.

Each leaf of θ has the runs on its first axis. Products and slopes are (runs, rows, responses).
"""

from collections.abc import Iterator

import numpy as np
from jax import Array

from gramian._core import limits
from gramian._core.backend import backend, compiling, kernel, xp
from gramian._core.block import Block
from gramian._core.loss import Loss
from gramian._core.model import Params
from gramian._core.sparse import SparseMatrix
from gramian._data.blocks import aligned_empty
from gramian._solvers.descent.models import Evaluation, LinearModel
from gramian._solvers.descent.problem import Config


def batch_gradients(model: LinearModel, thetas: Params, batch: Block) -> Params:
    # With the rows first, XLA packs only θ for this product, and reads the batch in place.
    eta = xp.tensordot(batch.X, thetas.coef, (1, 1)) + thetas.intercept
    slopes = batch.w[:, None, None] * model.loss.gradient(eta, batch.y[:, None])
    return model.free_part(_gradients(_kept(slopes, model).swapaxes(0, 1), batch.X))


def fused_gradients(model: LinearModel, thetas: Params, batch: Block) -> Params:
    """The same for one response, from products with a vector, which XLA compiles in line."""
    (Z, y, w), coef = batch[:3], thetas.coef[..., 0]
    one = len(Z) == 1
    products = (coef @ Z[0])[:, None] if one else backend.map(lambda row: Z @ row, coef)
    slopes = _kept(w * model.loss.gradient(products + thetas.intercept, y[:, 0]), model)
    pulled = slopes * Z if one else backend.map(lambda row: row @ Z, slopes)
    total = slopes if one else (slopes @ xp.ones_like(w))[:, None]
    return model.free_part(Params(pulled[..., None], total))


def _kept(slopes: Array, model: LinearModel) -> Array:
    """Over a 1 that XLA cannot see. It keeps a quotient, and repeats other work at each use."""
    return slopes / (model.n_rows >= 0).astype(slopes.dtype)


def block_totals(
    thetas: Params, block: Block, model: LinearModel, tol: Array, config: Config
) -> Evaluation:
    """On a CPU the host leaves the products to BLAS, and compiles only what is done with them."""
    block, rest = model.coordinates.deferred(block)
    (coef, intercept), loss = rest.to_user(thetas), model.loss
    y, w, runs = block.y, block.w, len(coef) // config.sets
    with compiling(runs * y.size >= limits.COMPILE_LOSSES and not loss.quadratic):
        if config.evaluates == "loss":
            # A set at a time, so that a new number of epochs does not compile.
            sets = zip(_by_set(coef, block.X, runs), xp.split(intercept, config.sets), strict=True)
            return Evaluation(xp.concatenate([_losses(a, b, y, w, loss) for a, b in sets]), None)
        given, once = (_products(coef, block.X), intercept, y, w, loss), config.evaluates != "all"
        total = xp.zeros(runs, coef.dtype) if once else _losses(*given)
        # Slopes that are taken only once repay their compilation only for many runs.
        with compiling(backend.compiles and (not once or runs > 2 * limits.RUNS_PER_THREAD)):
            slopes = _slopes(*given)
    gradient = model.free_part(rest.gradient_from_user(_gradients(slopes, block.X)))
    if loss.smooth:
        return Evaluation(total, gradient)
    near = xp.abs(_predictors(*given[:4]) - y) <= tol * model.y_bulk
    # Zeros in y lie on the starting point whatever the minimiser is, so they count for nothing.
    moved = (thetas.coef != 0).any(1) | (thetas.intercept != 0) | (model.y_level == 0)
    return Evaluation(total, gradient, moved * _summed(near, w))


def _products(coef: Array, Z: Array) -> Array:
    if isinstance(Z, SparseMatrix):
        return Z @ coef
    (runs, p, k), size = coef.shape, len(Z)
    flat = coef.mT.reshape(runs * k, p)
    if backend.host:  # XLA reads an aligned array in place
        product = xp.asarray(np.matmul(flat, Z.T, aligned_empty((runs * k, size))))
    else:
        product = flat @ Z.T
    return product.reshape(runs, k, size).mT


def _by_set(coef: Array, Z: Array, runs: int) -> Iterator[Array]:
    """The products of so many runs at a time. Narrow sets share one."""
    step = runs * max(limits.EVALUATED_RUNS // runs, 1)
    for start in range(0, len(coef), step):
        products = _products(coef[start : start + step], Z)
        yield from xp.split(products, len(products) // runs)


def _gradients(slopes: Array, Z: Array) -> Params:
    runs, size, k = slopes.shape
    flat = slopes.mT.reshape(runs * k, size)
    return Params((flat @ Z).reshape(runs, k, Z.shape[1]).mT, slopes.sum(1))


def _summed(values: Array, w: Array) -> Array:
    runs, size, k = values.shape
    return (values.mT.reshape(runs * k, size) @ w).reshape(runs, k)


def _predictors(products: Array, intercept: Array, y: Array, w: Array) -> Array:
    """A dropped row's might overflow, so it is set aside."""
    eta = products + intercept[:, None]
    return eta if backend.host and w.all() else xp.where(w[:, None] > 0, eta, y)


@kernel()
def _losses(products: Array, intercept: Array, y: Array, w: Array, loss: Loss) -> Array:
    return _summed(loss.value(_predictors(products, intercept, y, w), y), w).sum(1)


@kernel()
def _slopes(products: Array, intercept: Array, y: Array, w: Array, loss: Loss) -> Array:
    return w[:, None] * loss.gradient(_predictors(products, intercept, y, w), y)
