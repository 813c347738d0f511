"""Damped Newton steps to the minimum at one penalty, or to a proof that there is none.

A Newton step that moves no linear predictor far proves that a minimum exists: the rows' gradients,
moved along their curvature, then cancel and keep their signs. A step along which no row's loss can
rise proves that there is none.
"""

from typing import NamedTuple

import jax
from jax import Array

from gramian._core import limits
from gramian._core.backend import backend, xp
from gramian._core.model import Params
from gramian._core.status import Status, verdict
from gramian._solvers.glm.curvature import Hessian
from gramian._solvers.glm.objective import Objective, narrowings
from gramian._solvers.glm.passes import Sums
from gramian._solvers.glm.search import SHORT, moved, search
from gramian._solvers.glm.separation import endless
from gramian._solvers.glm.step import Step, newton_step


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
    #: Each column's share in a step that ``separated`` the rows.
    escape: Array

    @property
    def on_edge(self) -> Array:
        """Whether the minimum puts some rows' means at the end of their range."""
        return self.converged & (self.sums.outside > 0)

    @property
    def status(self) -> Array:
        own = verdict(not_converged=~self.converged | self.on_edge, diverged=self.separated)
        return xp.maximum(own, self.step.status)


def begin(objective: Objective, model: Params, hessian: Hessian | None = None) -> NewtonState:
    """A ``hessian`` of a sample, for a unit of weight, serves for the first step."""
    still, no, none = jax.tree.map(xp.zeros_like, model), xp.asarray(False), xp.int32(0)
    sums, zero = objective.sums(model, still, curved=hessian is None), 0 * objective.weight
    if hessian is not None:
        sums = sums._replace(hessian=Hessian(*(block * objective.weight for block in hessian)))
    drift = zero + (0 if hessian is None else xp.inf)
    step = Step(still, zero, zero, none, none)
    return NewtonState(model, sums, drift, step, none, no, no, no, 0 * objective.deviation)


def newton(objective: Objective, start: NewtonState, lam: Array, max_iter: Array) -> NewtonState:
    """It ends once the decrement is at most the spec's ``tol`` times the objective."""
    start, design = start._replace(iterations=xp.int32(0)), objective.design
    if not design.family.bounded:
        return _descend(objective, start, lam, max_iter)

    # Steps cannot find a narrow margin from afar, so it narrows while any row is past it.
    def narrower(stage: tuple[Array, NewtonState]) -> tuple[Array, NewtonState]:
        (left, now), base = stage, xp.full_like(design.margin, 100)
        own = objective._replace(design=design._replace(margin=design.margin * base ** (left - 1)))
        again = begin(own, now.model)._replace(iterations=now.iterations)
        return left - 1, _descend(own, again, lam, max_iter)

    def going(stage: tuple[Array, NewtonState]) -> Array:
        return (stage[0] == stages) | (stage[1].on_edge & (stage[0] > 0))

    stages = narrowings(design.margin.dtype)
    return backend.while_loop(going, narrower, (xp.full_like(design.margin, stages), start))[1]


def _descend(objective: Objective, start: NewtonState, lam: Array, max_iter: Array) -> NewtonState:
    eps, rows, family = xp.finfo(lam.dtype).eps, objective.rows, objective.design.family
    unknowns = len(objective.deviation) * objective.width
    # On the host a Hessian may stand in for a pass, and where it is dear serve for several steps.
    thrifty = backend.host and family.convex and start.sums.hessian is not None
    reuse = thrifty and (rows.n_rows or 0) * unknowns**2 > limits.DEAR_HESSIAN
    # A column that far rows alone hold adds little to the decrement, so the reach must be small.
    fine = xp.maximum(objective.spec.tol, eps) ** 0.3

    def iterate(now: NewtonState) -> NewtonState:
        step = newton_step(objective, now.model, now.sums, lam, now.step.nullity)
        before, drift = objective.value(now.model, now.sums, lam), now.drift
        small = step.decrement <= objective.spec.tol * before + step.noise
        begun, faster = now.step.decrement < xp.inf, step.decrement <= now.step.decrement / 50
        foreseen, count = now.sums.reach * (now.sums.reach + 8 * drift), now.iterations + 1
        if thrifty and small and begun and faster and foreseen < xp.minimum(fine, SHORT**2):
            model, sums = moved(now.model, step.change, 1 + 0 * lam), now.sums.after(step.change)
            return NewtonState(model, sums, drift, step, count, small, no, no, now.escape)
        curved = True
        if reuse and now.sums.hessian is not None:
            curvature = xp.trace(now.sums.hessian.intercept) / (2 * objective.weight)
            drift = drift + xp.sqrt(step.decrement / curvature)
            curved = bool(drift > SHORT or not faster)
        length, sums = search(objective, now.model, now.sums, step, lam, curved)
        short = sums.reach < SHORT * length
        at_rounding = (2 * sums.reach > now.sums.reach) & (now.drift == 0)
        # Rows on both sides hold the step, but are all so certain that the place cannot be told.
        flat = (step.decrement <= (10 * eps) ** 2 * before) & (sums.against > sums.reach / 200)
        new = now._replace(
            model=moved(now.model, step.change, length),
            sums=sums if curved else sums._replace(hessian=now.sums.hessian),
            # One far row's curvature may be all of the Hessian in some direction.
            drift=xp.zeros_like(drift) if curved else xp.maximum(drift, sums.reach / 8),
            step=step._replace(change=jax.tree.map(lambda a: length * a, step.change)),
            iterations=count,
            converged=(small & short & ((sums.reach < fine * length) | at_rounding)) | flat,
            stuck=~(length > 0) | (step.status == Status.NONFINITE_INPUT),
        )
        # Where the predictions have settled and the coefficients have not, those may be running
        # off. On the way the digits of the predictors, or of the Hessian, may go first.
        long = ~(short | new.stuck)
        settled = long & (step.decrement <= eps**0.5 * xp.maximum(before, first))
        blurred = long & (step.decrement <= step.noise) & (step.noise > eps * before)
        lost = (step.nullity > now.step.nullity) & begun & (now.sums.reach >= SHORT)
        new = backend.cond(lost, lambda: now._replace(iterations=count, stuck=lost), lambda: new)
        tol = xp.where(blurred | lost, eps**0.25, eps**0.5).astype(lam.dtype)
        separated, escape = backend.seldom(
            (settled | blurred | lost) & (new.sums.against <= tol * new.sums.reach),
            lambda: endless(objective, new.model, new.step.change, new.sums.reach, lam, tol),
            (no, now.escape),
        )
        return new._replace(separated=separated, escape=escape)

    def going(now: NewtonState) -> Array:
        return ~(now.converged | now.separated | now.stuck) & (now.iterations < max_iter)

    first, no = objective.value(start.model, start.sums, lam), xp.asarray(False)
    step = start.step._replace(decrement=xp.full_like(first, xp.inf))
    fresh = start._replace(step=step, converged=no, separated=no, stuck=no)
    return backend.while_loop(going, iterate, fresh)
