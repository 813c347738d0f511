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
    return NewtonState(model, sums, drift, Step(still, zero, zero, none, none), none, no, no, no)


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

    def iterate(now: NewtonState) -> NewtonState:
        step = newton_step(objective, now.model, now.sums, lam, now.step.nullity)
        before, drift = objective.value(now.model, now.sums, lam), now.drift
        small = step.decrement <= objective.spec.tol * before + step.noise
        begun, faster = now.step.decrement < xp.inf, step.decrement <= now.step.decrement / 50
        count, was_short = now.iterations + 1, now.sums.reach < SHORT
        if thrifty and small and begun and was_short and faster:
            model, sums = moved(now.model, step.change, 1 + 0 * lam), now.sums.after(step.change)
            return NewtonState(model, sums, drift, step, count, small, no, no)
        curved = True
        if reuse and now.sums.hessian is not None:
            curvature = xp.trace(now.sums.hessian.intercept) / (2 * objective.weight)
            drift = drift + xp.sqrt(step.decrement / curvature)
            curved = bool(drift > SHORT or not faster)
        length, sums = search(objective, now.model, now.sums, step, lam, curved)
        sums = sums if curved else sums._replace(hessian=now.sums.hessian)
        model, short = moved(now.model, step.change, length), sums.reach < SHORT * length
        # Rows on both sides hold the step, but are all so certain that the place cannot be told.
        flat = (step.decrement <= (10 * eps) ** 2 * before) & (sums.against > sums.reach / 200)
        converged = (small & short) | flat
        # The predictions have settled, though the coefficients have not.
        settled = (step.decrement <= eps**0.5 * xp.maximum(before, first)) & ~short
        # On the way out, the Hessian's digits for that direction may go first.
        lost = (step.nullity > now.step.nullity) & begun & ~was_short
        end, way, last = jax.tree.map(
            lambda a, b: xp.where(lost, a, b),
            (now.model, now.step, (now.sums.reach, now.sums.against)),
            (model, step, (sums.reach, sums.against)),
        )
        tol = xp.where(lost, eps**0.25, eps**0.5).astype(lam.dtype)
        separated = backend.seldom(
            (settled | lost) & (last[1] <= tol * last[0]),
            lambda: endless(objective, end, way.change, last[0], lam, tol),
            no,
        )
        return NewtonState(
            model=model,
            sums=sums,
            # One far row's curvature may be all of the Hessian in some direction.
            drift=xp.zeros_like(drift) if curved else xp.maximum(drift, sums.reach / 8),
            step=way,
            iterations=count,
            converged=converged & ~lost,
            separated=separated,
            stuck=lost | ~(length > 0) | (step.status == Status.NONFINITE_INPUT),
        )

    def going(now: NewtonState) -> Array:
        return ~(now.converged | now.separated | now.stuck) & (now.iterations < max_iter)

    first, no = objective.value(start.model, start.sums, lam), xp.asarray(False)
    step = start.step._replace(decrement=xp.full_like(first, xp.inf))
    fresh = start._replace(step=step, converged=no, separated=no, stuck=no)
    return backend.while_loop(going, iterate, fresh)
