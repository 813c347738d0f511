"""What is being fitted: the coordinates of its parameters θ, its loss, and a test of optimality."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from gramian._core import limits
from gramian._core.backend import xp
from gramian._core.block import Block
from gramian._core.family import Family
from gramian._core.frozen import PyTree
from gramian._core.loss import Loss
from gramian._core.model import LinkedParams, Params, loss_gradient, loss_total
from gramian._core.penalty import Penalty, PenaltyOptions
from gramian._core.record import Record, Values, static
from gramian._solvers.descent.coordinates import Coordinates


class Evaluation(NamedTuple):
    """Sums or means over rows, without the penalty."""

    loss: Array
    gradient: PyTree
    #: The weight of the rows within tolerance of the loss's kink, whose gradient has either sign.
    at_kink: Array | None = None
    metrics: dict[str, Array] | None = None


def one_number(value: ArrayLike) -> Array:
    if (shape := jnp.shape(value)) != (1,) * len(shape):
        raise ValueError(f"a loss or a metric must return one number, but its shape is {shape}")
    return jnp.reshape(value, ())


class Model(Record):
    n_rows: Values
    mean_weight: Values
    #: None for a user's own pytree, which takes no penalty either.
    coordinates: Coordinates | None
    #: The largest eigenvalue of the MSE's Hessian in θ.
    max_curvature: ArrayLike = 1.0
    #: About the loss of predicting the mean.
    null_loss: ArrayLike = 1.0
    stability_limit: Array | None = None
    in_range: ArrayLike = True
    quadratic: bool = static(default=False)
    #: Whether evaluations take the gradient, without which no run can converge.
    with_gradient: bool = static(default=True)
    fit_intercept: bool = static()
    #: Whether the user's y has no response axis.
    vector: bool = static()
    #: The user's metrics, as (name, function) pairs.
    metrics: tuple[tuple[str, Callable[..., Array]], ...] = static(default=())
    y_mean: Values

    def to_user(self, theta: PyTree) -> PyTree:
        return theta if self.coordinates is None else self.coordinates.to_user(theta)

    def at_mean(self) -> Array:
        """The intercept that predicts the mean of y."""
        return self.y_mean

    def call(
        self, function: Callable[..., Array], theta: PyTree, X: Array, y: Array, *rest: Array
    ) -> Array:
        """A user's ``function(params, X, y, *rest)``, in their own units and shapes."""
        params = self.to_user(theta)
        if self.vector and self.coordinates is not None:
            params = Params(params.coef[:, 0], params.intercept[0])
        found = function(self.shown(params), X, y[:, 0] if self.vector else y, *rest)
        return one_number(found).astype(X.dtype)

    def shown(self, params: PyTree) -> PyTree:
        return params

    def metric_names(self) -> tuple[str, ...]:
        return tuple(name for name, _ in self.metrics)

    def prepared(self, block: Block) -> Block:
        """The block as ``total`` reads it."""
        return block

    def total(self, theta: PyTree, block: PyTree) -> Array:
        """The weighted sum of the rows' losses."""
        raise NotImplementedError

    def gradient(self, theta: PyTree, block: PyTree) -> PyTree:
        return self.free_part(jax.grad(self.total)(theta, block))

    def evaluate(self, theta: PyTree, block: PyTree, tol: Array) -> Evaluation:
        return Evaluation(self.total(theta, block), self.gradient(theta, block))

    def free_part(self, gradient: PyTree) -> PyTree:
        if self.fit_intercept or self.coordinates is None:
            return gradient
        return Params(gradient.coef, xp.zeros_like(gradient.intercept))

    def optimality(self, theta: PyTree, mean: Evaluation, penalty: Penalty | None) -> Array:
        """Each run's largest entry of the gradient mapping, for standardised columns if any."""
        gradient = mean.gradient
        if self.coordinates is not None:
            gradient = self.coordinates.gradient_mapping(theta, gradient, penalty)
        leaves = jax.tree.leaves(gradient)
        entries = [xp.abs(leaf).max(tuple(range(1, leaf.ndim)), initial=0) for leaf in leaves]
        return xp.array(entries, mean.loss.dtype).max(0)


class OwnModel(Model):
    """A user's ``function(params, X, y)``, which sees their own rows and units."""

    function: Callable[..., Array] = static()

    def total(self, theta: PyTree, block: Block) -> Array:
        return block.w @ self.of_rows(theta, block)

    def of_rows(self, theta: PyTree, block: Block) -> Array:
        """One row at a time, so that weights and padding need nothing of the user's function."""
        return jax.vmap(lambda x, y: self.call(self.function, theta, x[None], y[None]))(
            block.X, block.y
        )


class LinearModel(Model):
    """A linear predictor under one of our losses."""

    loss: Loss
    coordinates: Coordinates
    min_curvature: Array
    #: The curvature that a safe step allows for, over the MSE's.
    relative_curvature: Array
    #: The deviation of each response.
    y_spread: Array
    #: The deviation again; for a loss with a kink, one that outliers in y do not inflate.
    y_bulk: Array
    #: Whether the moments stand in for the rows.
    on_moments: bool = static(default=False)
    #: False where the coordinates are the user's own.
    scaled: bool = static(default=True)

    y_level = property(lambda self: xp.abs(self.at_mean()).max())

    def gradient_size(self, spread: Array) -> ArrayLike:
        """That of a row whose predictor is this far off."""
        return self.loss.gradient_size(spread)

    def prepared(self, block: Block) -> Block:
        # XLA copies several rows the faster for working on them.
        return self.coordinates.rows(block) if self.scaled or len(block.w) > 1 else block

    def total(self, theta: Params, block: Block) -> Array:
        return loss_total(theta, block, self.loss)

    def gradient(self, theta: Params, block: Block) -> Params:
        return self.free_part(loss_gradient(theta, block, self.loss))

    def optimality(self, theta: Params, mean: Evaluation, penalty: Penalty | None) -> Array:
        """Free of y's units, and less what the kink or rounding explains."""
        mapping = self.coordinates.gradient_mapping(theta, mean.gradient, penalty)
        coef, intercept = xp.abs(mapping.coef), xp.abs(mapping.intercept)
        if mean.at_kink is not None:
            largest = xp.maximum(coef.max(1, initial=0), intercept)
            return xp.maximum((largest - mean.at_kink).max(1), 0)
        # No step can resolve a prediction more finely than its own rounding. Centred columns
        # average that out, so a large constant in y does not excuse their coefficients.
        shift, stretch = xp.abs(self.coordinates.shift), self.coordinates.stretch
        size = xp.abs(theta.intercept) + ((shift + stretch)[:, None] * xp.abs(theta.coef)).sum(1)
        rounding = 16 * xp.finfo(size.dtype).eps * xp.minimum(size, self.y_level)
        share = shift / stretch
        if not self.on_moments or len(shift) > limits.EXACT_CURVATURE:  # from rounded rows
            share = share + 0.25 / xp.sqrt(self.n_rows.astype(size.dtype))
        share = xp.minimum(share, 1) if self.fit_intercept else xp.ones_like(share)
        unexplained = (coef - share[:, None] * rounding[:, None]).max(1, initial=-xp.inf)
        excess = xp.maximum(unexplained, intercept - rounding)
        return (xp.maximum(excess, 0) / self.gradient_size(self.y_spread)).max(1)


class LinkedModel(LinearModel):
    """Under a family. Its predictor has a unit of its own, which is its ``y_spread``."""

    loss: Family
    #: The predictor that gives the mean of y, and the loss's curvature there.
    level: Array
    typical_curvature: Array
    penalty: PenaltyOptions

    def at_mean(self) -> Array:
        return self.level

    def shown(self, params: Params) -> LinkedParams:
        return LinkedParams.tree_unflatten(self.loss, params)

    def gradient_size(self, spread: Array) -> Array:
        return self.typical_curvature * spread
