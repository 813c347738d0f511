"""The mean loss over all the data, from moments or from rows, for every run at once."""

import functools
from typing import NamedTuple, TypeAlias

import jax
from jax import Array

from gramian._core.backend import backend, compiled, kernel, xp
from gramian._core.block import Block
from gramian._core.model import Params, squared
from gramian._core.moments import Moments, quadratic, unit_scale
from gramian._core.rows import Rows, in_products
from gramian._core.sparse import takes_sparse
from gramian._core.summary import Summary, centred
from gramian._solvers.descent.coordinates import Coordinates
from gramian._solvers.descent.examples import BatchModel
from gramian._solvers.descent.models import Evaluation, LinearModel, Model, PyTree
from gramian._solvers.descent.problem import Config, DescentProblem
from gramian._solvers.descent.totals import block_totals


class QuadraticLoss(NamedTuple):
    """MSE = level + slope·d + dᵀ gram d + (z_mean·coef + intercept − y_mean)², d = coef − anchor.

    This holds about any anchor. About zero it cancels when the fit is nearly perfect.
    """

    gram: Array
    anchor: Array
    level: Array
    slope: Array
    z_mean: Array
    y_mean: Array

    def hessian(self) -> Array:
        """In a response's coefficients, and then its intercept."""
        mean = xp.append(self.z_mean, xp.ones((), self.z_mean.dtype))
        return 2 * (xp.pad(self.gram, (0, 1)) + xp.outer(mean, mean))

    def value_and_grad(self, theta: Params) -> tuple[Array, Params]:
        """For one θ, or a stack of them."""
        d = theta.coef - self.anchor
        bend = xp.tensordot(d, self.gram, (-2, 1)).mT
        miss = xp.tensordot(theta.coef, self.z_mean, (-2, 0)) + (theta.intercept - self.y_mean)
        spread = xp.maximum(self.level + (d * (self.slope + bend)).sum((-2, -1)), 0)
        coef = self.slope + 2 * (bend + self.z_mean[:, None] * miss[..., None, :])
        return spread + (miss * miss).sum(-1), Params(coef, 2 * miss)


Objective: TypeAlias = QuadraticLoss | Rows


class Objectives(NamedTuple):
    train: Objective
    held_out: Objective | None
    #: The X, y and weights that a linear model's metrics take, whole.
    watched: tuple[Array, Array, Array] | None = None


def evaluate(
    objective: Objective, thetas: PyTree, problem: DescentProblem, config: Config
) -> Evaluation:
    model = problem.model
    if isinstance(objective, QuadraticLoss):
        loss, gradient = config.shared_out(lambda t, mse: mse.value_and_grad(t), thetas, objective)
        return Evaluation(loss, model.free_part(gradient))
    of_block = _of_linear if isinstance(model, LinearModel) else _of_block
    found = objective.total(of_block, thetas, model, problem.stopping.tol, config)
    totals, weight = jax.device_get(found) if backend.host else found
    return jax.tree.map(lambda total: (total / weight).astype(total.dtype), totals)


@takes_sparse
@in_products
@kernel("config")
def _of_linear(
    block: Block, thetas: Params, model: LinearModel, tol: Array, config: Config
) -> tuple[Evaluation, Array]:
    totals = functools.partial(block_totals, config=config)
    return config.shared_out(totals, thetas, block, model, tol), block.w.sum()


@compiled("config")
def _of_block(
    block: Block, thetas: PyTree, model: Model, tol: Array, config: Config
) -> tuple[Evaluation, Array]:
    # A network's activations on many rows are too large to hold for all runs at once.
    in_turn = isinstance(model, BatchModel)
    return config.each_run(_of_run, thetas, model, block, tol, in_turn=in_turn), block.w.sum()


def _of_run(theta: PyTree, model: Model, block: Block, tol: Array) -> Evaluation:
    return model.evaluate(theta, block, tol)


@compiled()
def measured(thetas: PyTree, model: Model, *rows: Array) -> dict[str, Array]:
    return backend.map(
        lambda t: {name: model.call(f, t, *rows) for name, f in model.metrics}, thetas
    )


def quadratic_loss(rows: Rows, m: Moments, coordinates: Coordinates) -> QuadraticLoss:
    """About zero, or where that would cancel, about a point near the minimiser."""
    gram, cross, null = quadratic(m, True)
    scale = coordinates.scale[:, None]
    means = coordinates.mean_of(m), m.y_mean
    about_zero = QuadraticLoss(
        gram / scale / scale.T, xp.zeros_like(cross), null.sum(), -2 * cross / scale, *means
    )
    if not rows.has_factor:
        return about_zero

    gram, cross, null = backend.stop_gradient((gram, cross, null))
    size = unit_scale(xp.diag(gram))[:, None]
    damping = xp.sqrt(xp.finfo(gram.dtype).eps)
    lower = backend.cholesky(gram / size / size.T + damping * xp.eye(len(gram), dtype=gram.dtype))
    half = backend.solve_triangular(lower, cross / size, lower=True)
    coef = xp.nan_to_num(backend.solve_triangular(lower, half, lower=True, transposed=True) / size)
    left = null.sum() - (coef * (2 * cross - gram @ coef)).sum()

    def about_minimiser() -> QuadraticLoss:
        if rows.rereadable:
            level, slope = rows.total(_block_error, m._centre, coef)
        else:
            factor = rows.factor()
            level, slope = _error(Block(factor.rx, factor.ry, xp.ones_like(factor.rx[:, 0])), coef)
        level, slope = level / m.weight, slope / m.weight / scale
        return about_zero._replace(anchor=coef * scale, level=level, slope=slope)

    return backend.cond(left < damping**0.5 * null.sum(), about_minimiser, lambda: about_zero)


@kernel()
def _block_error(block: Block, means: Summary, coef: Array) -> tuple[Array, Array]:
    return _error(centred(block, means), coef)


def _error(block: Block, coef: Array) -> tuple[Array, Array]:
    r = block.X @ coef - block.y
    return squared(r, block.w).sum(), 2 * block.X.T @ (block.w[:, None] * r)
