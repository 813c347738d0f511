"""A linear model's gradients on a batch, with its runs as the rows of one matrix.

Each leaf of θ has the runs on its first axis. Products and slopes are (runs, rows, responses).
"""

from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.block import Block
from gramian._core.model import Params
from gramian._solvers.descent.models import LinearModel


def batch_gradients(model: LinearModel, thetas: Params, batch: Block) -> Params:
    # With the rows first, XLA packs only θ for this product, and reads the batch in place.
    eta = xp.tensordot(batch.X, thetas.coef, (1, 1)) + thetas.intercept
    slopes = batch.w[:, None, None] * model.loss.gradient(eta, batch.y[:, None])
    return model.free_part(pulled_back(_kept(slopes, model).swapaxes(0, 1), batch.X))


def fused_gradients(model: LinearModel, thetas: Params, batch: Block) -> Params:
    """The same for one response, from products with a vector, which XLA compiles in line."""
    (Z, y, w), coef = batch[:3], thetas.coef[..., 0]

    def slopes_at(products: Array, intercept: Array) -> Array:
        return _kept(w * model.loss.gradient(products + intercept, y[:, 0]), model)

    def of_run(theta: tuple[Array, Array]) -> Params:
        slopes = slopes_at(Z @ theta[0], theta[1])
        return Params((slopes @ Z)[:, None], (slopes @ xp.ones_like(w))[None])

    if len(Z) > 1:
        return model.free_part(backend.map(of_run, (coef, thetas.intercept)))
    slopes = slopes_at((coef @ Z[0])[:, None], thetas.intercept)
    return model.free_part(Params((slopes * Z)[..., None], slopes))


def _kept(slopes: Array, model: LinearModel) -> Array:
    """Over a 1 that XLA cannot see. It keeps a quotient, and repeats other work at each use."""
    return slopes / (model.n_rows >= 0).astype(slopes.dtype)


def pulled_back(slopes: Array, Z: Array) -> Params:
    runs, size, k = slopes.shape
    flat = slopes.mT.reshape(runs * k, size)
    return Params(backend.dot(flat, Z).reshape(runs, k, Z.shape[1]).mT, slopes.sum(1))
