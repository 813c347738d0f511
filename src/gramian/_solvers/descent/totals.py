"""The losses and gradients of a linear model's runs, summed over a block of rows.

On a CPU the host leaves the products to BLAS, and compiles only what is done with them. Products
and slopes are (runs, rows, responses).
"""

import operator

import jax
import numpy as np
from jax import Array, lax

from gramian._core import limits
from gramian._core.backend import backend, compiled, compiling, kernel, xp
from gramian._core.block import Block
from gramian._core.loss import Loss
from gramian._core.model import Params
from gramian._core.sparse import SparseMatrix
from gramian._data.blocks import aligned_empty
from gramian._solvers.descent.models import Evaluation, LinearModel
from gramian._solvers.descent.problem import Config
from gramian._solvers.descent.products import pulled_back

#: The runs whose losses are taken together. They share the terms of y alone, and fit in a cache.
_FEW = 4


def block_totals(
    thetas: Params, block: Block, model: LinearModel, tol: Array, config: Config
) -> Evaluation:
    block, rest = model.coordinates.deferred(block)
    (Z, y, w), loss, (runs, _, k) = block[:3], model.loss, thetas.coef.shape
    most = max(limits.EVALUATED_RUNS // k, 1) if backend.host else runs
    # XLA reads an aligned array in place.
    room = aligned_empty((most, k, len(w))) if backend.host else None
    each = runs // config.sets
    dear = not loss.quadratic and max(each, _FEW) * y.size >= limits.COMPILE_LOSSES
    # Slopes that are taken only once repay their compilation only for many runs.
    often = each > (1 if config.evaluates == "all" else 16)

    def of_runs(thetas: Params) -> Evaluation:
        coef, intercept = rest.to_user(thetas)
        given = _products(coef, Z, room), intercept, y, w, loss
        if config.evaluates == "gradient":
            total = xp.zeros(len(coef), coef.dtype)
        elif room is not None and dear:
            room[len(coef) : len(coef) + _FEW - 1] = 0
            whole = xp.asarray(room), xp.resize(intercept, (most, k))
            total = jax.device_get(_first_losses(*whole, len(coef), y, w, loss))[: len(coef)]
        else:
            total = _losses(*given)
        if config.evaluates == "loss":
            return Evaluation(total, None)
        with compiling(dear and often):
            slopes = _slopes(*given)
        gradient = model.free_part(rest.gradient_from_user(pulled_back(slopes, Z)))
        if loss.smooth:
            return Evaluation(total, gradient)
        near = xp.abs(_predictors(*given[:4]) - y) <= tol * model.y_bulk
        # Zeros in y lie on the starting point whatever the minimiser is, so they count for nothing.
        moved = (thetas.coef != 0).any(1) | (thetas.intercept != 0) | (model.y_level == 0)
        return Evaluation(total, gradient, moved * _summed(near, w))

    if runs <= most:
        return of_runs(thetas)
    spans = (operator.itemgetter(slice(i, i + most)) for i in range(0, runs, most))
    parts = [of_runs(jax.tree.map(span, thetas)) for span in spans]
    return jax.tree.map(lambda *leaves: xp.concatenate(leaves), *parts)


def _products(coef: Array, Z: Array, room: np.ndarray | None) -> Array:
    """The host writes them at the start of ``room``, which is (runs, responses, rows)."""
    (runs, p, k), size = coef.shape, len(Z)
    flat = coef.mT.reshape(runs * k, p)
    if room is None:
        return (flat @ Z.T).reshape(runs, k, size).mT
    if isinstance(Z, SparseMatrix):
        room[:runs] = (Z @ coef).mT
    elif flat.any():
        np.matmul(flat, Z.T, room[:runs].reshape(runs * k, size))
    else:  # the usual start
        room[:runs] = 0
    return xp.asarray(room[:runs].mT)


@compiled()
def _first_losses(room: Array, levels: Array, runs: int, y: Array, w: Array, loss: Loss) -> Array:
    """Of so many runs. Their number is data, so that another does not compile."""
    few = _FEW if room.shape[1] == 1 else 1

    def of_few(i: Array, losses: Array) -> Array:
        products, intercept = (lax.dynamic_slice_in_dim(a, i * few, few) for a in (room, levels))
        return backend.put_window(losses, i * few, _losses(products.mT, intercept, y, w, loss))

    return lax.fori_loop(0, (runs + few - 1) // few, of_few, xp.zeros_like(levels[:, 0]))


def _summed(values: Array, w: Array) -> Array:
    runs, size, k = values.shape
    return (values.mT.reshape(runs * k, size) @ w).reshape(runs, k)


def _predictors(products: Array, intercept: Array, y: Array, w: Array) -> Array:
    """A dropped row's might overflow, so it is set aside."""
    eta = products + intercept[:, None]
    return eta if backend.host and w.all() else xp.where(w[:, None] > 0, eta, y)


def _losses(products: Array, intercept: Array, y: Array, w: Array, loss: Loss) -> Array:
    return _summed(loss.value(_predictors(products, intercept, y, w), y), w).sum(1)


@kernel()
def _slopes(products: Array, intercept: Array, y: Array, w: Array, loss: Loss) -> Array:
    return w[:, None] * loss.gradient(_predictors(products, intercept, y, w), y)
