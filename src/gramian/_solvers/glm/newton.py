"""Damped Newton steps to the minimum at one penalty, or to a proof that there is none.

A Newton step that moves no linear predictor far proves that a minimum exists: the rows' gradients,
moved along their curvature, then cancel and keep their signs. A step along which no row's loss can
rise proves that there is none, which for classes is separation.
"""

from typing import NamedTuple

import jax
from jax import Array

from gramian._core import limits
from gramian._core.backend import backend, xp
from gramian._core.model import Params
from gramian._core.status import Status, verdict
from gramian._solvers.glm.objective import Objective
from gramian._solvers.glm.passes import Hessian, Sums
from gramian._solvers.glm.step import Step, newton_step

#: Within this change of a linear predictor, a row's curvature changes by about a tenth.
_SHORT = 0.1


class NewtonState(NamedTuple):
    """``step`` led to ``model``, where the ``sums`` were taken.

    Their Hessian may be older: ``drift`` is about how far the predictors have moved since.
    """

    model: Params
    sums: Sums
    drift: Array
    step: Step
    iterations: Array
    converged: Array
    separated: Array
    stuck: Array

    @property
    def status(self) -> Array:
        own = verdict(not_converged=~self.converged, diverged=self.separated)
        return xp.maximum(own, self.step.status)


def begin(objective: Objective, model: Params, hessian: Hessian | None = None) -> NewtonState:
    """A ``hessian`` of a sample, for a unit of weight, serves for the first step."""
    still, no, zero = jax.tree.map(xp.zeros_like, model), xp.asarray(False), xp.int32(0)
    step, drift = (
        Step(still, xp.full_like(objective.weight, xp.inf), zero, zero),
        0 * objective.weight,
    )
    sums = objective.sums(model, still, curved=hessian is None)
    if hessian is not None:
        sums = sums._replace(hessian=Hessian(*(block * objective.weight for block in hessian)))
        drift = drift + xp.inf
    return NewtonState(model, sums, drift, step, zero, no, no, no)


def newton(objective: Objective, start: NewtonState, lam: Array, max_iter: Array) -> NewtonState:
    """It ends once the decrement is at most the spec's ``tol`` times the objective."""
    eps, rows = xp.finfo(objective.weight.dtype).eps, objective.rows
    unknowns = len(objective.deviation) * objective.width
    # Where reading the rows is cheap and their Hessian is not, an old one serves while it can.
    reuse = backend.host and (rows.n_rows or 0) * unknowns**2 > limits.DEAR_HESSIAN
    # Squared error has no predictor of natural size, and needs no proof that a minimum exists.
    short = xp.inf if objective.design.family.quadratic else _SHORT

    def iterate(now: NewtonState) -> NewtonState:
        step = newton_step(objective, now.model, now.sums, lam)
        before, drift = objective.value(now.model, now.sums, lam), now.drift
        small, faster = step.decrement <= objective.spec.tol * before, now.step.decrement / 50
        proven = (now.iterations > 0) & (now.sums.reach < short) & (step.decrement <= faster)
        if backend.host and small and proven and now.sums.hessian is not None:
            model, sums = (
                _moved(now.model, step.change, 1 + 0 * before),
                now.sums.after(step.change),
            )
            count = now.iterations + 1
            return now._replace(
                model=model, sums=sums, step=step, iterations=count, converged=small
            )
        curved = True
        if reuse and now.sums.hessian is not None:
            curvature = xp.trace(now.sums.hessian.intercept) / (2 * objective.weight)
            drift = drift + xp.sqrt(step.decrement / curvature)
            curved = bool(drift > _SHORT or step.decrement > faster)
        length, sums = _search(objective, now.model, step.change, lam, before, curved, short)
        sums = sums if curved else sums._replace(hessian=now.sums.hessian)
        model = _moved(now.model, step.change, length)

        reach = sums.reach / length
        converged = (small & (reach < short)) | (reach <= 1e3 * eps * _size(objective, model))
        # The predictions have settled, though the coefficients have not.
        settled = (step.decrement <= eps**0.5 * xp.maximum(before, first)) & (reach >= short)
        # On the way out, the Hessian's digits for that direction may go first.
        endless = settled & (sums.against <= eps**0.5 * sums.reach) & _free(objective, step, lam)
        lost = (step.rank < now.step.rank) & (now.sums.reach >= short)
        return NewtonState(
            model=model,
            sums=sums,
            drift=0 * drift if curved else drift,
            step=jax.tree.map(lambda a, b: xp.where(lost, a, b), now.step, step),
            iterations=now.iterations + 1,
            converged=converged & ~lost,
            separated=endless | lost,
            stuck=~(length > eps) | (step.status == Status.NONFINITE_INPUT),
        )

    def going(now: NewtonState) -> Array:
        return ~(now.converged | now.separated | now.stuck) & (now.iterations < max_iter)

    first, no = objective.value(start.model, start.sums, lam), xp.asarray(False)
    step = start.step._replace(decrement=xp.full_like(first, xp.inf), rank=xp.int32(0))
    fresh = NewtonState(start.model, start.sums, start.drift, step, xp.int32(0), no, no, no)
    return backend.while_loop(going, iterate, fresh)


def _search(
    objective: Objective,
    model: Params,
    change: Params,
    lam: Array,
    before: Array,
    curved: bool,
    short: float,
) -> tuple[Array, Sums]:
    """The share of the step that lowers the objective, and the sums there."""

    def at(length: Array) -> tuple[Array, Sums]:
        step = jax.tree.map(lambda a: length * a, change)
        return length, objective.sums(_moved(model, change, length), step, curved)

    def worse(tried: tuple[Array, Sums]) -> Array:
        # A short step is sure to descend, though rounding may hide that.
        after = objective.value(_moved(model, change, tried[0]), tried[1], lam)
        return ~(after <= before) & (tried[1].reach >= short) & (tried[0] > 1e-30)

    def shorter(tried: tuple[Array, Sums]) -> tuple[Array, Sums]:
        return at(tried[0] * xp.clip(4 / tried[1].reach, 1e-3, 0.5))

    if backend.host and not all(xp.isfinite(part).all() for part in change):
        return 0 * before, objective.sums(model, jax.tree.map(xp.zeros_like, change), curved)
    return backend.while_loop(worse, shorter, at(xp.ones_like(before)))


def _moved(model: Params, change: Params, length: Array) -> Params:
    return jax.tree.map(lambda a, b: xp.where(length > 0, a + length * b, a), model, change)


def _size(objective: Objective, model: Params) -> Array:
    """About that of the terms of a linear predictor, which sets its rounding."""
    return 1 + (xp.abs(model.intercept) + objective.deviation @ xp.abs(model.coef)).max()


def _free(objective: Objective, step: Step, lam: Array) -> Array:
    """Whether neither a penalty nor a bound would ever stop the step."""
    penalty, change = objective.penalty(lam), step.change.coef.reshape(-1, 1)
    held = (penalty.l1 + penalty.l2 > 0) | xp.isfinite(
        penalty.clip(xp.where(change > 0, 1, -1) * xp.inf)
    )
    sizes = xp.abs(step.change.coef) * objective.deviation[:, None]
    return xp.where(held, sizes.reshape(-1, 1), 0).sum() <= 1e-6 * (
        _size(objective, step.change) - 1
    )
