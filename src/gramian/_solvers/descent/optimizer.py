"""One update of one run: an optax optimiser's step, made proximal where there is a penalty."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import optax
from jax import Array

from gramian._core.backend import compiled
from gramian._core.model import Params, apply_gradient
from gramian._core.penalty import Penalty
from gramian._solvers.descent.models import Model, PyTree

Factory: TypeAlias = Callable[..., optax.GradientTransformation]
ValueFunction: TypeAlias = Callable[[PyTree], Array]


class Hyperparameters(NamedTuple):
    """What differs among the runs of one kernel."""

    rate: Array
    #: A row of the table of multipliers.
    schedule: Array
    penalty: Penalty | None
    options: dict[str, Array]


class TrainState(NamedTuple):
    theta: PyTree
    opt_state: PyTree


@dataclass(frozen=True)
class Optimizer:
    factory: Factory
    #: The factory's options that are not numbers, as (name, value) pairs.
    flags: tuple[tuple[str, Hashable], ...]

    @property
    def entrywise(self) -> bool:
        """Whether it is known to treat each entry alone."""
        return self.factory in (optax.sgd, optax.adam)

    def is_plain(self, hyper: Hyperparameters) -> bool:
        """Whether its step is θ ← θ − η∇."""
        return (
            self.factory is optax.sgd
            and {**dict(self.flags), **hyper.options}.get("momentum") is None
        )

    def init(self, theta: PyTree, hyper: Hyperparameters) -> TrainState:
        return TrainState(theta, self._built(hyper.rate, hyper).init(theta))

    def step(
        self,
        state: TrainState,
        gradient: PyTree,
        loss: ValueFunction | None,
        multiplier: Array | float,
        hyper: Hyperparameters,
    ) -> TrainState:
        # Only line searches and Polyak steps ask for the loss; otherwise it is compiled away.
        extra = {}
        if loss is not None and not self.entrywise:
            extra = {"value": loss(state.theta), "grad": gradient, "value_fn": loss}
        built = self._built(hyper.rate * multiplier, hyper)
        stepped = TrainState(*apply_gradient(*state, gradient, built, **extra))
        return jax.tree.map(lambda new, old: jnp.asarray(new, jnp.result_type(old)), stepped, state)

    def needs_loss(self, theta: PyTree, hyper: Hyperparameters) -> bool:
        """Whether it refuses a gradient alone. optax has no other way to tell."""
        step = jax.vmap(lambda hyper: self.step(self.init(theta, hyper), theta, None, 1, hyper))
        try:
            jax.eval_shape(step, hyper)
        except TypeError as error:
            if "'value'" not in str(error):
                raise
            return True
        return False

    def _built(self, rate: Array, hyper: Hyperparameters) -> optax.GradientTransformation:
        """Anew for each step, so that the rate is data and a new one does not compile."""
        made = self.factory(rate, **hyper.options, **dict(self.flags))
        return optax.with_extra_args_support(made)


def first_states(thetas: PyTree, hyper: Hyperparameters, optimizer: Optimizer) -> TrainState:
    if optimizer.is_plain(hyper):  # its state holds no array
        return optimizer.init(thetas, hyper)
    return _first_states(thetas, hyper, optimizer)


@compiled("optimizer")
def _first_states(thetas: PyTree, hyper: Hyperparameters, optimizer: Optimizer) -> TrainState:
    return jax.vmap(optimizer.init)(thetas, hyper)


def update(
    state: TrainState,
    gradient: PyTree,
    loss: ValueFunction | None,
    multiplier: Array,
    hyper: Hyperparameters,
    model: Model,
    optimizer: Optimizer,
) -> TrainState:
    if hyper.penalty is not None:
        # With plain descent this is the proximal step itself. Another optimiser's rate can be in
        # other units, so the mapping's step is held within the stability limit.
        t = jnp.minimum(hyper.rate * multiplier, 2 / model.max_curvature)
        mapping, zero = hyper.penalty.gradient_mapping(state.theta.coef, gradient.coef, t)
        gradient = Params(mapping, gradient.intercept)
    theta, opt_state = optimizer.step(state, gradient, loss, multiplier, hyper)
    if hyper.penalty is not None:
        theta = Params(jnp.where(zero, 0, theta.coef), theta.intercept)
    return TrainState(model.free_part(theta), opt_state)


def bounded(state: TrainState) -> TrainState:
    """A diverging run stays finite, squares included, so no NaN enters another's gradients."""

    def clamp(leaf: Array) -> Array:
        bound = jnp.asarray(float(jnp.finfo(leaf.dtype).max) ** 0.4, leaf.dtype)
        return jax.lax.clamp(-bound, leaf, bound)

    return state._replace(theta=jax.tree.map(clamp, state.theta))
