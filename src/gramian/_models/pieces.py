"""The pure pieces of descent: the objective at given parameters, its gradient, and one step."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import NamedTuple, cast

import jax
import optax
from jax import Array

from gramian._core.backend import xp
from gramian._core.block import Block
from gramian._core.family import Family
from gramian._core.link import LinkName
from gramian._core.loss import Loss
from gramian._core.model import Params, apply_gradient
from gramian._core.penalty import Penalty
from gramian._core.record import Values
from gramian._core.rows import Rows, SummaryRows, T
from gramian._data.checks import in_dtype, is_zero, numbers
from gramian._data.dataset import Dataset, export
from gramian._models.descent import options
from gramian._models.descent.arguments import SweepArguments
from gramian._models.options.models import parse_rows_for, parse_scored_model
from gramian._models.options.penalty import parse_penalty
from gramian._models.options.types import Data, Interval, Labelled, Number
from gramian._solvers.descent.coordinates import variances
from gramian._solvers.descent.models import one_number
from gramian._solvers.evaluate import column_summary, mean_loss, mean_loss_gradient


@dataclass(frozen=True, kw_only=True)
class ObjectiveKeywords:
    weights: Data = None
    loss: str | Callable[..., Array] = "squared"
    lam: Number = 0.0
    l1_ratio: Number = 0.0
    standardize: bool = False
    penalty_factor: Labelled | None = None
    bounds: Interval | None = None
    fit_intercept: bool = True
    delta: Number = 1.0
    quantile: Number = 0.5
    power: Number = 1.5
    theta: Number | None = None
    link: LinkName | None = None


@dataclass(frozen=True)
class ObjectiveArguments(ObjectiveKeywords):
    params: Params
    X: Data
    y: Data = None


@dataclass(frozen=True)
class StepArguments(ObjectiveKeywords):
    params: Params
    opt_state: optax.OptState
    X: Data
    y: Data
    optimizer: optax.GradientTransformation


class Posed(NamedTuple):
    """``at`` is ``params`` with a response axis. A ``loss`` that is no ``Loss`` is the user's."""

    data: Dataset
    loss: Loss | Callable[..., Array]
    penalty: Penalty | None
    params: Params
    at: Params
    fit_intercept: bool

    def shown(self, gradient: Params) -> Params:
        """In the shapes of ``params``, whose one intercept may serve several responses."""
        level = gradient.intercept * self.fit_intercept
        coef = gradient.coef.reshape(self.params.coef.shape)
        return Params(coef, level if self.params.intercept.ndim else level.sum())

    def loss_gradient(self) -> Params:
        if isinstance(self.loss, Loss):
            return self.shown(self.data.run(mean_loss_gradient, self.at, self.loss))
        return self.shown(self.own_mean(self.loss, jax.grad))

    def own_mean(self, loss: Callable[..., Array], of: Callable[..., Callable[..., T]]) -> T:
        """``of`` the weighted sum of the loss, which gets one row at a time as in descent."""

        def total(params: Params, block: Block) -> Array:
            y = block.y[:, 0] if self.data.vector else block.y
            each = jax.vmap(lambda x, y: one_number(loss(params, x[None], y[None])))
            return block.w @ each(block.X, y)

        sums, weight = self.data.rows.total(lambda b: (of(total)(self.params, b), b.w.sum()))
        return jax.tree.map(lambda leaf: leaf / weight, sums)


def objective_at(given: ObjectiveArguments) -> Values:
    posed = _pose(given)
    if isinstance(posed.loss, Loss):
        value = posed.data.run(mean_loss, posed.at, posed.loss)
    else:
        value = posed.own_mean(posed.loss, lambda total: total)
    if (penalty := posed.penalty) is not None:
        outside = (abs(penalty.clip(posed.at.coef) - posed.at.coef) > 0).any()
        value = xp.where(outside, xp.inf, value + penalty.value(posed.at.coef))
    return cast(Values, export(value))


def gradient_at(given: ObjectiveArguments) -> Params:
    posed = _pose(given)
    slope, intercept = posed.loss_gradient()
    if (penalty := posed.penalty) is not None:
        coef = posed.at.coef
        force = -slope.reshape(coef.shape) / 2 - penalty.l2 * coef
        slope = 2 * (penalty.subgradient(coef, force) - force).reshape(slope.shape)
    return export(Params(slope, intercept))


def step_from(given: StepArguments) -> tuple[Params, optax.OptState]:
    posed, state = _pose(given), in_dtype(given.opt_state)
    params, gradient, coef = posed.params, posed.loss_gradient(), posed.at.coef
    if posed.penalty is not None:
        t = _proximal_length(given.optimizer, state, params, posed.data.rows)
        slope, settled = posed.penalty.gradient_mapping(coef, gradient.coef.reshape(coef.shape), t)
        gradient = gradient._replace(coef=slope.reshape(params.coef.shape))
    new, state = apply_gradient(params, state, gradient, given.optimizer)
    if posed.penalty is not None:
        new = new._replace(coef=settled(new.coef.reshape(coef.shape)).reshape(params.coef.shape))
    return export((new if posed.fit_intercept else Params(new.coef, params.intercept), state))


def _pose(given: ObjectiveArguments | StepArguments) -> Posed:
    if not isinstance(params := given.params, Params):
        kind = type(params).__name__
        raise TypeError(f"params must be gm.Params, such as fit.params, not {kind}")
    keywords = {field.name: getattr(given, field.name) for field in fields(ObjectiveKeywords)}
    descent = SweepArguments(given.X, given.y, init=params, **keywords)
    if isinstance(loss := options.parse_loss(descent), Family):
        data = options.parse_rows(descent, loss)
    else:
        data = parse_rows_for(params, given.X, given.y, given.weights)
    options.check_no_offset(data, loss)
    if isinstance(data.rows, SummaryRows):
        options.check_passes(data.rows, loss, False)
    at = parse_scored_model(data, Params(*params))[0].params
    params = Params(*(numbers("params", part, ndim=None) for part in params))
    own = given.loss if callable(given.loss) else loss
    assert own is not None
    return Posed(data, own, _penalty(data, given), params, at, given.fit_intercept)


def _penalty(data: Dataset, given: ObjectiveKeywords) -> Penalty | None:
    lam = numbers("lam", given.lam, at_least=0)
    mix = parse_penalty(data, given.l1_ratio, given.standardize, given.penalty_factor, given.bounds)
    if is_zero(lam) and mix.bounds is None:
        return None
    ones = xp.ones(data.rows.n_features, lam.dtype)
    penalty = mix.on(variances(column_summary(data.rows)) if given.standardize else ones)
    return penalty.times(xp.where(lam >= 0, lam, xp.nan))


def _proximal_length(
    optimizer: optax.GradientTransformation, state: optax.OptState, params: Params, rows: Rows
) -> Array:
    """The optimiser's present rate, which only a step from rest can tell.

    One that does not follow the gradient's size is in other units, and is held to a stable length.
    """
    kept = optax.ScaleByScheduleState, optax.InjectStatefulHyperparamsState

    def at_rest(fresh: optax.OptState, now: optax.OptState) -> optax.OptState:
        if isinstance(now, optax.InjectStatefulHyperparamsState):
            return now._replace(inner_state=fresh.inner_state)
        return now if isinstance(now, kept) else fresh

    zero = jax.tree.map(xp.zeros_like, params)
    rest = jax.tree.map(at_rest, optimizer.init(zero), state, is_leaf=lambda n: isinstance(n, kept))

    def move(size: float) -> Array:
        updates = optimizer.update(jax.tree.map(lambda a: a + size, zero), rest, zero)[0]
        return -updates.coef.min(initial=0)

    rate, columns = move(1), column_summary(rows)
    stable = 1 / (1 + (variances(columns) + columns.x_mean**2).sum())
    return xp.where(move(2) > 1.5 * rate, rate, xp.minimum(rate, stable))
