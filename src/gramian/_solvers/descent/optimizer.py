"""One update of one run: an optax optimiser's step, made proximal where there is a penalty."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from gramian._core.backend import backend, compiled, xp
from gramian._core.frozen import Frozen, Traced, trace_of
from gramian._core.model import Params
from gramian._core.penalty import Penalty
from gramian._solvers.descent.adam import quick_adam
from gramian._solvers.descent.decay import has_mask, reaches, without_decay
from gramian._solvers.descent.models import Model, PyTree
from gramian._solvers.descent.parts import WithState, trained_part, with_trained
from gramian._solvers.descent.preconditioner import SketchedInverse

Factory: TypeAlias = Callable[..., optax.GradientTransformation]
ValueFunction: TypeAlias = Callable[[PyTree], Array]


class Steering(NamedTuple):
    """What variance reduction and preconditioning hold fixed for an epoch."""

    #: The snapshot and its gradient on all rows, from which a step takes that on its batch.
    theta: PyTree
    gradient: PyTree
    #: A multiplier of the rate.
    scale: Array
    preconditioner: SketchedInverse | None


class Hyperparameters(NamedTuple):
    """What differs among the runs of one kernel."""

    rate: Array
    #: A row of the table of multipliers.
    schedule: Array
    penalty: Penalty | None
    options: dict[str, Array]
    #: The ``lam`` and ``l1_ratio`` that the penalty came from.
    strength: Array | None = None
    steering: Steering | None = None


class TrainState(NamedTuple):
    theta: PyTree
    opt_state: PyTree
    #: The average of the iterates, and the weight behind it.
    average: tuple[PyTree, Array] | None = None
    #: The batches that were read beside one for each update, where any may be.
    reads: Array | None = None


@functools.cache
def optax_factories() -> dict[str, Factory]:
    """By the names that a saved run has for them."""
    modules = {"": optax, "contrib.": optax.contrib}
    found = {
        prefix + name: f for prefix, module in modules.items() for name, f in vars(module).items()
    }
    return {
        name: f
        for name, f in found.items()
        if inspect.isfunction(f) and list(inspect.signature(f).parameters)[:1] == ["learning_rate"]
    }


def optax_name(factory: object) -> str | None:
    return next((name for name, known in optax_factories().items() if known is factory), None)


@dataclass(frozen=True)
class Optimizer:
    factory: Factory
    #: The factory's options that are not numbers, as (name, value) pairs.
    flags: tuple[tuple[str, Frozen], ...]
    #: Whether θ is ``Params`` that it is to see without their response axis, as the user does.
    vector: bool = False

    @property
    def entrywise(self) -> bool:
        """Whether it is known to treat each entry alone."""
        return self.factory in (optax.sgd, optax.adam)

    def is_plain(self, hyper: Hyperparameters) -> bool:
        """Whether its step is θ ← θ − η∇."""
        return self.factory is optax.sgd and self.options(hyper).get("momentum") is None

    def traced(self, theta: PyTree, hyper: Hyperparameters) -> "Optimizer":
        """With a user's factory, and options that are functions, compared by what a step does."""
        functions = [name for name, flag in self.flags if _is_function(flag.value)]
        if optax_name(self.factory) and not functions:
            return self

        def total(theta: PyTree) -> Array:
            return optax.tree.sum(trained_part(theta))

        def step(theta: PyTree, hyper: Hyperparameters) -> TrainState:
            return self.step(self.init(theta, hyper), theta, total, hyper.rate, hyper)

        trace = trace_of(jax.vmap(step, (None, 0)), theta, hyper)
        flags = {n: Frozen(Traced(f.value, trace)) for n, f in self.flags if n in functions}
        factory = self.factory if optax_name(self.factory) else Traced(self.factory, trace)
        return replace(self, factory=factory, flags=tuple((dict(self.flags) | flags).items()))

    def init(self, theta: PyTree, hyper: Hyperparameters) -> TrainState:
        opt_state = self._built(hyper.rate, hyper).init(self._shown(trained_part(theta)))
        if _parts(opt_state, optax.LookaheadState):
            raise TypeError(
                "optax.lookahead needs parameters of its own type: use its inner optimizer"
            )
        return TrainState(theta, opt_state)

    def step(
        self,
        state: TrainState,
        gradient: PyTree,
        loss: ValueFunction | None,
        multiplier: Array | float,
        hyper: Hyperparameters,
    ) -> TrainState:
        if isinstance(whole := state.theta, WithState):
            inner = TrainState(whole.trained, state.opt_state, reads=state.reads)
            of_trained = loss and (lambda trained: loss(with_trained(whole, trained)))
            inner = self.step(inner, gradient.trained, of_trained, multiplier, hyper)
            return inner._replace(theta=with_trained(gradient, inner.theta), average=state.average)
        theta, gradient = self._shown(state.theta), self._shown(gradient)

        def restored(shown: PyTree) -> PyTree:
            return jax.tree.map(lambda new, old: new.reshape(old.shape), shown, state.theta)

        # Only line searches and Polyak steps ask for the loss; otherwise it is compiled away.
        extra = {}
        if loss is not None and not self.entrywise:
            extra = {"value": loss(state.theta), "value_fn": lambda at: loss(restored(at))}
            extra["grad"] = gradient

        def updates_at(rate: Array, theta: PyTree = theta) -> tuple[PyTree, PyTree]:
            built = self._built(rate, hyper)
            return built.update(gradient, _injected(state.opt_state, built, theta), theta, **extra)

        rate = hyper.rate * multiplier
        if isinstance(theta, Params) and self._spares_intercept(state.opt_state):
            updates, opt_state = without_decay(
                lambda intercept: updates_at(rate, Params(theta.coef, intercept)), theta.intercept
            )
        else:
            updates, opt_state = updates_at(rate)
        if not self.entrywise and not _reads(updates_at, hyper.rate):
            # The rate is in its state, where a schedule would not reach it.
            if not _reads(lambda rate: self._built(rate, hyper).init(theta), hyper.rate):
                raise ValueError("optimizer(rate) does not use the rate that it is given")
            updates = optax.tree.scale(multiplier, updates)
        stepped = state._replace(
            theta=restored(optax.apply_updates(theta, updates)), opt_state=opt_state
        )
        if state.reads is not None:
            trials = sum(search.info.num_linesearch_steps for search in line_searches(opt_state))
            stepped = stepped._replace(reads=state.reads + trials)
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

    def _spares_intercept(self, opt_state: PyTree) -> bool:
        """Unless a mask says what decays. Only its state tells of one in a user's factory."""
        if not optax_name(self.factory):
            return not has_mask(opt_state)
        masks = (flag.value for name, flag in self.flags if name in ("mask", "weight_decay_mask"))
        decays = any("weight_decay" in name for name in inspect.signature(self.factory).parameters)
        return decays and all(mask is None for mask in masks)

    def _built(self, rate: Array, hyper: Hyperparameters) -> optax.GradientTransformation:
        """Anew for each step, so that the rate is data and a new one does not compile."""
        quick = self.vector and self.factory is optax.adam and not self.flags
        factory: Factory = quick_adam if quick else self.factory
        return optax.with_extra_args_support(factory(rate, **self.options(hyper)))

    def options(self, hyper: Hyperparameters) -> dict[str, object]:
        return {name: flag.value for name, flag in self.flags} | hyper.options

    def _shown(self, theta: PyTree) -> PyTree:
        squeeze = self.vector and not self.entrywise
        return jax.tree.map(lambda leaf: leaf[..., 0], theta) if squeeze else theta


def _is_function(option: object) -> bool:
    """Dtypes are callable too, and so is a mask in the shape of a module."""
    return inspect.isroutine(option) or isinstance(option, functools.partial)


def _injected(opt_state: PyTree, built: optax.GradientTransformation, theta: PyTree) -> PyTree:
    """With what ``inject_hyperparams`` keeps in the state as it is in the optimiser just built."""
    kinds = optax.InjectHyperparamsState, optax.InjectStatefulHyperparamsState
    if not _parts(opt_state, kinds):
        return opt_state

    def renewed(old: PyTree, new: PyTree) -> PyTree:
        return old._replace(hyperparams=new.hyperparams) if isinstance(old, kinds) else old

    return jax.tree.map(
        renewed, opt_state, built.init(theta), is_leaf=lambda n: isinstance(n, kinds)
    )


def _reads(function: Callable[[Array], PyTree], value: Array) -> bool:
    """Whether any result depends on the argument."""
    jaxpr = jax.make_jaxpr(function)(value).jaxpr
    return reaches(jaxpr, jaxpr.invars, jaxpr.outvars)


def _parts(opt_state: PyTree, kind: type | tuple[type, ...]) -> list[PyTree]:
    nodes = jax.tree.leaves(opt_state, is_leaf=lambda node: isinstance(node, kind))
    return [node for node in nodes if isinstance(node, kind)]


def line_searches(opt_state: PyTree) -> list[PyTree]:
    kinds = optax.ScaleByZoomLinesearchState, optax.ScaleByBacktrackingLinesearchState
    return _parts(opt_state, kinds)


def is_scored_elsewhere(train: TrainState) -> bool:
    return train.average is not None or bool(
        _parts(train.opt_state, optax.contrib.ScheduleFreeState)
    )


def scored(train: TrainState) -> PyTree:
    """The θ that each run stands for. A schedule-free optimiser takes its gradients elsewhere."""
    if train.average is not None:
        return train.average[0]
    for part in _parts(train.opt_state, optax.contrib.ScheduleFreeState):

        def mean(y: Array, z: Array, b1: Array = part.b1) -> Array:
            b1 = b1.reshape(-1, *[1] * (y.ndim - 1))
            return ((y - (1 - b1) * z.reshape(y.shape)) / b1).astype(y.dtype)

        return with_trained(train.theta, jax.tree.map(mean, trained_part(train.theta), part.z))
    return train.theta


def within_bounds(thetas: PyTree, hyper: Hyperparameters) -> PyTree:
    if hyper.penalty is None or hyper.penalty.bounds is None:
        return thetas
    return Params(hyper.penalty.clip(thetas.coef), thetas.intercept)


def first_states(thetas: PyTree, hyper: Hyperparameters, optimizer: Optimizer) -> TrainState:
    thetas = within_bounds(thetas, hyper)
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
        mapping, settled = hyper.penalty.gradient_mapping(state.theta.coef, gradient.coef, t)
        gradient = Params(mapping, gradient.intercept)
    state = optimizer.step(state, gradient, loss, multiplier, hyper)
    theta = state.theta
    if hyper.penalty is not None:
        theta = Params(settled(theta.coef), theta.intercept)
    return state._replace(theta=model.free_part(theta))


def averaged(state: TrainState, keep: ArrayLike) -> TrainState:
    """With its iterate added to the average, of whose weight a share is kept."""
    assert state.average is not None
    mean, mass = state.average[0], keep * state.average[1] + 1
    mean = jax.tree.map(
        lambda old, new: (old + (new - old) / mass).astype(old.dtype),
        trained_part(mean),
        trained_part(state.theta),
    )
    return state._replace(average=(with_trained(state.theta, mean), mass))


def bounded(state: TrainState) -> TrainState:
    """A diverging run stays finite, squares included, so no NaN enters another's gradients."""

    def clamp(leaf: Array) -> Array:
        bound = xp.asarray(float(jnp.finfo(leaf.dtype).max) ** 0.4, leaf.dtype)
        return leaf.clip(-bound, bound) if backend.host else jax.lax.clamp(-bound, leaf, bound)

    return state._replace(theta=jax.tree.map(clamp, state.theta))
