"""Where each lane stands: its objective, how far it is from optimal, and whether it goes on."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from gramian._core.model import Params
from gramian._core.status import all_finite, verdict
from gramian._solvers.descent.curvature import DENSE
from gramian._solvers.descent.plan import Lane, Method, Setting
from gramian._solvers.descent.surface import Reading
from gramian._solvers.descent.update import Mover, penalty_of
from gramian._solvers.descent.walk import choose

#: A lane freezes once its objective is this many times the reference. Momentum can overshoot
#: far and return, so the verdict at the end, ``_WORSE``, is the stricter one.
_LOST, _WORSE = 1e10, 10


class Point(NamedTuple):
    theta: Any
    #: Of the loss alone: the next full-batch step uses it.
    gradient: Any
    objective: Array
    optimality: Array
    held_out: Array | None


class State(NamedTuple):
    """One lane."""

    point: Point
    opt_state: Any
    #: With early stopping, the point of least held-out loss, and the epochs since it.
    best: Point | None
    stale: Array
    #: The clocks, which count from the first run of a continued one.
    epoch: Array
    updates: Array
    #: The larger of the objective at the start and that of predicting the mean.
    reference: Array
    lost: Array
    #: Plain descent has just climbed, at a rate above the stability limit.
    unstable: Array
    valid: Array

    @property
    def mover(self) -> Mover:
        return Mover(self.point.theta, self.opt_state)


def point_at(
    theta: Any, train: Reading, held: Array | None, lane: Lane, setting: Setting, method: Method
) -> Point:
    objective = train.loss + penalty_at(theta, lane, setting, method)
    distance = _optimality(*jax.lax.stop_gradient((theta, train, lane, setting)), method)
    return Point(theta, train.gradient, objective, distance, held)


def penalty_at(theta: Any, lane: Lane, setting: Setting, method: Method) -> Array | float:
    return penalty_of(lane, setting).value(theta.coef) if method.penalised else 0.0


def _optimality(theta: Any, train: Reading, lane: Lane, setting: Setting, method: Method) -> Array:
    """The largest entry of the gradient mapping in standardised coordinates, free of y's units."""
    if not method.linear:
        entries = [jnp.abs(leaf).max(initial=0) for leaf in jax.tree.leaves(train.gradient)]
        return jnp.max(jnp.array(entries, train.loss.dtype))
    shift, stretch = setting.coordinates.shift[:, None], setting.coordinates.stretch[:, None]
    coef = theta.coef * stretch
    gradient = (train.gradient.coef - shift * train.gradient.intercept) / stretch
    if method.penalised:
        penalty = penalty_of(lane, setting).rescaled(stretch)
        gradient = penalty.gradient_mapping(coef, gradient, 0.5)[0]
    largest = jnp.maximum(jnp.abs(gradient).max(0), jnp.abs(train.gradient.intercept))
    if callable(method.loss):
        return largest.max()
    if method.loss == "quantile":
        return jnp.maximum((largest - train.at_kink).max(), 0)
    unit = setting.y_spread
    if method.loss == "huber":
        unit = jnp.minimum(unit, setting.options.knot)
    # No step can resolve a prediction more finely than its own rounding. Centred columns average
    # that out, so a large constant in y does not excuse their coefficients.
    size = jnp.abs(theta.intercept) + ((jnp.abs(shift) + stretch) * jnp.abs(theta.coef)).sum(0)
    rounding = 8 * jnp.finfo(unit.dtype).eps * jnp.minimum(size, setting.y_level)
    share = jnp.abs(shift) / stretch
    if method.loss == "huber" or len(shift) > DENSE:  # the gradient may come from rounded rows
        share += 0.25 / jnp.sqrt(setting.n_rows.astype(unit.dtype))
    share = jnp.minimum(share, 1) if method.fit_intercept else jnp.ones_like(share)
    excess = jnp.maximum(
        (jnp.abs(gradient) / 2 - share * rounding).max(0),
        jnp.abs(train.gradient.intercept) / 2 - rounding,
    )
    return (jnp.maximum(excess, 0) / unit).max()


def begin(point: Point, lane: Lane, setting: Setting, method: Method) -> State:
    opt_state = method.optimizer(lane.rate, lane.options).init(point.theta)
    null = (setting.y_spread ** (1 if method.loss == "quantile" else 2)).sum()
    reference = jnp.abs(point.objective)
    ranges = (lane.rate >= 0) & (lane.lam >= 0) & (lane.l1_ratio >= 0) & (lane.l1_ratio <= 1)
    options = setting.options
    ranges &= (options.knot > 0) & ((options.knot < 1) | (method.loss != "quantile"))
    ranges &= (options.tol > 0) & ~(setting.strengths.l1 < 0).any()
    return State(
        point=point,
        opt_state=opt_state,
        best=point if method.early_stopping else None,
        stale=jnp.int32(0),
        epoch=jnp.int32(0),
        updates=jnp.zeros((), int),
        reference=jax.lax.stop_gradient(
            jnp.maximum(reference, 1 if callable(method.loss) else null)
        ),
        lost=jnp.array(False),
        unstable=jnp.array(False),
        valid=ranges & all_finite((point.objective, point.held_out, lane, setting.mean_weight)),
    )


def is_live(state: State, setting: Setting) -> Array:
    options = setting.options
    converged = options.stop & (state.point.optimality <= options.tol)
    return state.valid & ~state.lost & ~converged & ~out_of_patience(state, setting)


def out_of_patience(state: State, setting: Setting) -> Array:
    return (state.best is not None) & (state.stale >= setting.options.patience)


def settle(
    state: State, point: Point, opt_state: Any, rate: Array, setting: Setting, method: Method
) -> State:
    """The lane after an epoch that ended at ``point`` and ``rate``. A stopped lane stays put."""
    finite = jnp.isfinite(point.objective)
    climbed = point.objective > state.point.objective + 1e-6 * state.reference
    moved = state._replace(
        point=choose(finite, point, state.point),
        opt_state=opt_state,
        epoch=state.epoch + 1,
        updates=state.updates + steps_per_epoch(setting, method),
        lost=~(finite & (point.objective <= _LOST * state.reference)),
        unstable=_is_plain(opt_state, method) & climbed & (rate > 2 / setting.steepest),
    )
    if state.best is not None:
        better = point.held_out < state.best.held_out  # type: ignore[operator]
        stale = jnp.where(better, 0, state.stale + 1)
        moved = moved._replace(best=choose(better, point, state.best), stale=stale)
    return choose(is_live(state, setting), moved, state)


def steps_per_epoch(setting: Setting, method: Method) -> Array | int:
    return 1 if method.batch_size is None else -(-setting.n_rows.astype(int) // method.batch_size)


def _is_plain(opt_state: Any, method: Method) -> bool:
    stateless = method.factory is optax.sgd and not jax.tree.leaves(opt_state)
    return stateless and method.batch_size is None and method.loss == "squared"


def status_of(state: State, setting: Setting) -> Array:
    worse = state.point.objective > _WORSE * state.reference
    done = (state.point.optimality <= setting.options.tol) | out_of_patience(state, setting)
    return verdict(
        not_converged=~done,
        diverged=state.lost | state.unstable | worse,
        nonfinite_input=~state.valid,
    )


def user_params(theta: Any, setting: Setting, method: Method) -> Params | Any:
    return setting.coordinates.to_user(theta) if method.linear else theta
