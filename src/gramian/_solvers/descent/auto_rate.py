"""The automatic learning rate, and the decay that goes with it."""

import jax
import jax.numpy as jnp
import optax
from jax import Array

from gramian._core.backend import backend, compiled, kernel, xp
from gramian._core.block import Block
from gramian._core.model import Params
from gramian._core.rows import Rows
from gramian._core.sparse import SparseMatrix, takes_sparse
from gramian._solvers.descent.models import LinearModel
from gramian._solvers.descent.optimizer import Hyperparameters, Optimizer, TrainState
from gramian._solvers.descent.problem import Config, Decay


def auto_rate(
    rows: Rows, model: LinearModel, hyper: Hyperparameters, config: Config
) -> tuple[Array, Decay | None]:
    """Each run's rate, and their decay if they need one."""
    rows, model = backend.stop_gradient((rows, model))
    loss, optimizer, spread = model.loss, config.optimizer, model.y_spread.max()
    n = size = xp.asarray(model.n_rows, spread.dtype)
    sharpest = xp.asarray(model.max_curvature)
    reduced, rank = config.guidance[:2] if config.guidance else (False, 0)
    if config.batch_size is not None:
        size = xp.minimum(n, config.batch_size)
        sharpest = sharpest if rank else rows.reduce(_sharpest_row, sharpest, model)

    def smoothness(size: Array, row: Array = sharpest) -> Array:
        # Expected smoothness of a batch drawn without replacement (Gower et al. 2019).
        lone = (n - size) / (size * xp.maximum(n - 1, 1))
        return (1 - lone) * model.max_curvature + lone * row

    steps = xp.ceil(n / size)
    rate = xp.minimum(1 / smoothness(size), 2 / smoothness(n - (steps - 1) * size))

    decay, gradient = None, 2 * model.relative_curvature * spread
    if not loss.smooth:
        # Its gradient does not fade, so the rate must.
        decay = Decay(0, 1 / xp.maximum(200, 5 * steps))
        gradient = xp.asarray(loss.gradient_size(spread))
    elif config.batch_size is not None:
        # 2 / (least curvature · t) is the classical rate. Where that hardly falls, settle anyway.
        classical = rate * model.min_curvature / 2 if loss.quadratic else 0
        # A rate that one extreme row holds down is quiet already, and settles that much later.
        z = model.coordinates
        typical = 2 * ((z.stretch**2 + z.shift**2).sum() + model.fit_intercept)
        noisy = xp.minimum(1, 2 * rate * smoothness(size, typical))
        harmonic = xp.maximum(classical, noisy / xp.maximum(500, 2 * steps))
        decay = Decay(xp.where(steps > 1, harmonic, 0), 0)
    if reduced:
        # The snapshot's error is noise too, and at the full rate would undo an epoch's gain.
        rate, decay = 1 / smoothness(size) / (1 + (size < n)), None
    if rank:
        # Each sketch brings its own rate, for coordinates in which the curvature is about 1.
        rate, gradient = model.relative_curvature, gradient / xp.sqrt(2 * model.relative_curvature)
        decay = decay and Decay(1 / xp.maximum(steps, 8 * rank / size), 0)
    if optimizer.factory is optax.lbfgs:
        # Its directions are Newton's, whose natural length is 1, and its line search does the rest.
        return xp.ones_like(hyper.rate), decay
    rate = rate / model.relative_curvature
    if optimizer.is_plain(hyper):
        return rate * xp.ones_like(hyper.rate), decay
    count, slope = 1 if config.batch_size is None else 300, xp.asarray(gradient, spread.dtype)
    hyper = hyper._replace(rate=rate / xp.asarray(_gains(hyper, slope, optimizer, count)))
    if not optimizer.entrywise:
        hyper = hyper._replace(rate=xp.asarray(_tried(hyper, rate, slope, optimizer)))
    if backend.host and xp.isnan(hyper.rate).any():
        raise ValueError("no automatic rate suits this optimizer: give a learning_rate, or sweep")
    return hyper.rate, decay


@takes_sparse
@kernel()
def _sharpest_row(sharpest: Array, block: Block, model: LinearModel) -> Array:
    """The largest curvature of any one row's squared error."""
    Z = model.prepared(block).X
    sparse = isinstance(Z, SparseMatrix)
    squares = block.w * Z.row_squares() if sparse else (block.w[:, None] * Z * Z).sum(1)
    squares = squares + model.fit_intercept * block.w
    return xp.maximum(sharpest, 2 * squares.max() / model.mean_weight)


@compiled("optimizer", "count")
def _gains(hyper: Hyperparameters, slope: Array, optimizer: Optimizer, count: int) -> Array:
    """How far the optimiser moves under a steady gradient, against plain descent at its rate.

    Momentum builds up to 1 / (1 − momentum), which batch noise cannot bear but a full batch can,
    so there only the first step counts. Adam's steps are in the parameters' units.
    """
    theta = Params(*(jnp.zeros(shape, slope.dtype) for shape in [(1, 1), (1,)]))
    gradient = jax.tree.map(lambda leaf: leaf + slope, theta)

    def loss(theta: Params) -> Array:
        return slope * (theta.coef.sum() + theta.intercept.sum())

    def of_run(hyper: Hyperparameters) -> Array:
        def steady(state: TrainState, _: Array) -> tuple[TrainState, Array]:
            state = optimizer.step(state, gradient, loss, 1, hyper)
            return state._replace(theta=theta), jnp.abs(state.theta.coef).max()

        return backend.scan(steady, optimizer.init(theta, hyper), jnp.arange(count))[1].max()

    gain = jax.vmap(of_run)(hyper._replace(rate=jnp.full_like(hyper.rate, 1e-3))) / (1e-3 * slope)
    return jnp.where(gain > 0, gain, 1)


@compiled("optimizer")
def _tried(hyper: Hyperparameters, safe: Array, slope: Array, optimizer: Optimizer) -> Array:
    """The rate, or else 1, if it makes headway on a quadratic without overshooting; or else NaN.

    The quadratic's largest curvature is 1 / ``safe``. An optimiser that
    learns its own step size starts with a tiny one, and takes a rate of 1.
    """
    start = Params(*(jnp.zeros(shape, slope.dtype) for shape in [(1, 1), (1,)]))

    def loss(theta: Params) -> Array:
        steep, gentle = theta.coef.sum() - 0.7 * safe * slope, theta.intercept[0] - 2 * safe * slope
        return (steep**2 + 0.2 * gentle**2) / (2 * safe)

    def suits(hyper: Hyperparameters) -> Array:
        def step(state: TrainState, _: Array) -> tuple[TrainState, Array]:
            state = optimizer.step(state, jax.grad(loss)(state.theta), loss, 1, hyper)
            return state, loss(state.theta) / loss(start)

        history = backend.scan(step, optimizer.init(start, hyper), jnp.arange(1000))[1]
        return (history.max() < 100) & (history.min() < 0.9)

    rates = jnp.stack([hyper.rate, jnp.ones_like(hyper.rate)])
    guess, one = jax.vmap(lambda rate: jax.vmap(suits)(hyper._replace(rate=rate)))(rates)
    guess &= hyper.rate < 100 * safe * jnp.maximum(1, slope)  # as for plain descent or Adam
    return jnp.where(guess, hyper.rate, jnp.where(one, 1, jnp.nan))
