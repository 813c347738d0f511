"""The one route from rows to a GLM at each of several penalties, for single fits and folds."""

import operator
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.family import Family
from gramian._core.model import Params
from gramian._core.penalty import PenaltyOptions
from gramian._core.record import Record, static
from gramian._core.rows import Rows
from gramian._core.status import Status, all_finite, verdict
from gramian._solvers.glm.curvature import Hessian
from gramian._solvers.glm.implicit import minimiser
from gramian._solvers.glm.newton import NewtonState, begin, newton
from gramian._solvers.glm.objective import (
    Objective,
    Products,
    by_products,
    levelled,
    sample_of,
    survey,
)
from gramian._solvers.glm.passes import response
from gramian._solvers.glm.step import default_lams
from gramian._solvers.path import PathSpec


class GLMSpec(Record):
    """``max_iter`` counts Newton steps, and ``width`` is K. Only bounds or a ``lam`` that may be
    positive make it ``penalised``. Folds share the ``products`` of all the rows."""

    family: Family
    path: PathSpec
    max_iter: Array
    width: int = static()
    penalised: bool = static()
    products: Products | None = None

    def products_on(self, rows: Rows) -> Products | None:
        return self.products or by_products(
            rows, self.family, self.path, self.width, self.penalised
        )


class GLMSolution(NamedTuple):
    """For each of ``lams`` (L,). ``deviance`` is the mean one, and ``gap`` is relative to it.

    ``escape`` (L, p) is each column's share in a step along which the likelihood rises for ever.
    ``on_edge`` marks a minimum that puts some means at the end of their range.
    """

    lams: Array
    params: Params
    deviance: Array
    gap: Array
    iterations: Array
    status: Array
    escape: Array
    on_edge: Array


def fit_glm(
    rows: Rows, spec: GLMSpec, start: Params | None = None, like: GLMSolution | None = None
) -> GLMSolution:
    """From the largest penalty down, each from the one before; the first from ``start``.

    The path ``like`` is at the same penalties, on similar rows.
    """
    products = spec.products_on(rows)
    sample = None if products else sample_of(rows)
    objective, model = survey(
        rows, sample, spec.family, spec.path, spec.width, spec.penalised, products
    )
    fixed, hints = backend.stop_gradient((objective, (start, like)))
    found = backend.in_parts(lambda: _path(fixed, sample, model, spec.max_iter, *hints), fixed.rows)
    given = found.lams if spec.path.lams is None else spec.path.lams
    models, deviance, status = found.params, found.deviance, found.status
    if not backend.host:
        models, deviance = _differentiable(objective, given, models, deviance)
        status = xp.maximum(status, verdict(nonfinite_input=~_valid(fixed, found.lams, deviance)))
    params = Params(models.coef, models.intercept - fixed.design.centre @ models.coef)
    if spec.family.joint and spec.penalised:
        params = _without_reference(params, spec.path.penalty, fixed.present)
    return found._replace(lams=given, params=params, deviance=deviance, status=status)


def _path(
    fixed: Objective,
    sample: Rows | None,
    model: Params,
    max_iter: Array,
    start: Params | None,
    like: GLMSolution | None,
) -> GLMSolution:
    """Models of the centred rows, with no derivative. ``model`` is the one without slopes."""
    lams = fixed.spec.lams
    guide = None if like is None else _guide(fixed, model, like)
    if start is not None:
        state = begin(fixed, _centred(fixed, start))
    elif guide is not None and lams is not None:
        state = begin(fixed, jax.tree.map(operator.itemgetter(lams.argmax()), guide))
    elif sample and lams is not None:
        state = _from_sample(fixed, sample, model, lams.max(), max_iter)
    else:
        state = begin(fixed, model)
    if lams is None:
        lams = default_lams(fixed, state.model, state.sums)
        if fixed.spec.solver == "lasso":  # the intercept and the free features must settle first
            state = newton(fixed, state, 1e3 * lams[0], max_iter)
            lams = default_lams(fixed, state.model, state.sums)
    order = xp.argsort(-lams)

    def solve(before: NewtonState, place: Array) -> tuple[NewtonState, GLMSolution]:
        lam = lams[order[place]]
        if fixed.products and guide is not None and backend.host and place:
            before = _following(fixed, before, guide, order[place - 1], order[place], lam)
        end = newton(fixed, before, lam, max_iter)
        decrement, noise, model = end.step.decrement, end.step.noise, end.model
        gap = decrement / xp.maximum(fixed.value(model, end.sums, lam), decrement)
        if (bounds := fixed.penalty(lam).bounds) is not None:
            coef = bounds.snap(bounds.clip(model.coef.reshape(-1, 1)))
            model = model._replace(coef=coef.reshape(model.coef.shape))
        return end, GLMSolution(
            lams=lam,
            params=model,
            deviance=xp.maximum(end.sums.deviance / fixed.weight, 0),
            gap=xp.where(decrement > noise, gap, 0),
            iterations=end.iterations,
            status=end.status,
            escape=end.escape,
            on_edge=end.on_edge,
        )

    found = backend.scan(solve, state, xp.arange(len(lams)))[1]
    return jax.tree.map(lambda a: a[xp.argsort(order)], found)


def _centred(objective: Objective, params: Params) -> Params:
    intercept = params.intercept + objective.design.centre @ params.coef
    return Params(params.coef, levelled(objective, intercept))


def _guide(objective: Objective, null: Params, like: GLMSolution) -> Params | None:
    """Starts for each penalty, where a ridge leaves one minimiser: in a direction that these rows
    do not settle, a start would keep what other rows had taught it."""
    spec, present = objective.spec, objective.present
    if not (objective.penalised and spec.solver == "ridge" and spec.penalty.factor is None):
        return None

    def one(path: tuple[Array, Params, Array]) -> Params:
        lam, (coef, intercept), status = path
        if objective.width > 1:
            coef = present * (coef - coef.mean(1, keepdims=True, where=present))
        own = _centred(objective, Params(coef, intercept))
        sound = (lam > 0) & (status == Status.OK)
        return jax.tree.map(lambda a, b: xp.where(sound, a, b), own, null)

    return backend.map(one, (like.lams, like.params, like.status))


def _following(
    objective: Objective, before: NewtonState, guide: Params, last: Array, place: Array, lam: Array
) -> NewtonState:
    """Moved as the guide moves from one penalty to the next, if that helps."""
    state = begin(
        objective, jax.tree.map(lambda a, b: a + (b[place] - b[last]), before.model, guide)
    )
    new, old = (objective.value(one.model, one.sums, lam) for one in (state, before))
    return state if new < old else before


def _without_reference(params: Params, penalty: PenaltyOptions, present: Array) -> Params:
    """What no penalty or bound pins down sums to zero over the classes that are present."""

    def mean(values: Array) -> Array:
        return present * values.mean(-1, keepdims=True, where=present)

    coef, intercept = params
    if penalty.factor is not None and penalty.bounds is None:
        coef = coef - (penalty.factor == 0).reshape(-1, 1) * mean(coef)
    return Params(coef, intercept - mean(intercept))


def _from_sample(
    objective: Objective, sample: Rows, model: Params, lam: Array, max_iter: Array
) -> NewtonState:
    """Most of the steps can be taken on a sample of many rows, unless it has no clear minimum or
    has missed rows that its fit is far from."""
    weight, rough = sample.whole().w.sum(), objective.spec._replace(tol=np.float64(1e-3))
    own = objective._replace(rows=sample, weight=weight, spec=rough)
    end = newton(own, begin(own, model), lam, max_iter)
    if end.status == Status.OK and end.sums.hessian is not None:
        state = begin(objective, end.model, Hessian(*(part / weight for part in end.sums.hessian)))
        if state.sums.deviance / objective.weight <= 2 * end.sums.deviance / weight:
            return state
    return begin(objective, model)


def _differentiable(
    objective: Objective, lams: Array, models: Params, deviance: Array
) -> tuple[Params, Array]:
    def one(item: tuple[Array, Params, Array]) -> tuple[Params, Array]:
        model = minimiser(objective, *item[:2])
        again = lambda: objective.sums(model, model, curved=False).deviance / objective.weight  # noqa: E731
        return model, backend.with_derivative(item[2], again)

    return backend.map(backend.checkpoint(one), (lams, models, deviance))


def _valid(objective: Objective, lams: Array, deviance: Array) -> Array:
    """What the host checks on the way in."""
    block, family = objective.rows.whole(), objective.design.family
    allowed = family.allows(response(block, family, objective.width)[0]) | (block.w == 0)[:, None]
    penalty = objective.penalty(xp.ones_like(objective.weight))
    finite = all_finite((block.y, objective.deviation, objective.design.centre, penalty.l1))
    return (
        allowed.all()
        & (block.w >= 0).all()
        & family.in_range()
        & finite
        & (lams >= 0)
        & xp.isfinite(deviance)
    )
