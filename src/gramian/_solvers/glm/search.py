"""How much of a Newton step to take."""

from typing import NamedTuple

import jax
from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.model import Params
from gramian._solvers.glm.objective import Objective
from gramian._solvers.glm.passes import Sums
from gramian._solvers.glm.step import Step

#: Within this change of a linear predictor, in its unit, a row's curvature changes by a tenth.
SHORT = 0.1
#: Down an exponential tail each Newton step is one unit long, so this many are tried at once.
_STRIDE = 8


class _Trial(NamedTuple):
    """The objective is known to have fallen at the length ``low``, and not to at ``high``."""

    length: Array
    sums: Sums
    low: Array
    high: Array
    following: Array
    done: Array


def search(
    objective: Objective, model: Params, sums: Sums, step: Step, lam: Array, curved: bool
) -> tuple[Array, Sums]:
    """A share of the step that lowers the objective, and the sums there.

    A far row, or the edge of a predictor's range, may stand in the way without having shown in
    the Hessian. So a shortened step goes on until its slope has eased, where the next one sees it.
    """
    before, change = objective.value(model, sums, lam), step.change
    eps, penalty = xp.finfo(before.dtype).eps, objective.penalty(lam)
    zero, one = xp.zeros_like(before), xp.ones_like(before)
    level = before * (1 + 16 * eps) + xp.sqrt(step.noise * before) / 10  # as far as can be told
    hidden = objective.design.family.convex | (step.decrement <= eps**0.5 * before + step.noise)

    def attempt(last: _Trial) -> _Trial:
        length, there = last.following, moved(model, change, last.following)
        sums = objective.sums(there, jax.tree.map(lambda a: length * a, change), curved)
        after = objective.value(there, sums, lam)
        # A short step is sure to descend, though rounding may hide that.
        fell = (after <= level) | (hidden & (sums.reach < SHORT))
        slope = sum((a * b).sum() for a, b in zip(sums.gradient, change, strict=True))
        pull = 2 * penalty.slope(there.coef.reshape(-1, 1))[:, 0] @ change.coef.ravel()
        slope = slope / objective.weight + pull
        steep = (length < 1) & (slope < -1.8 * step.decrement)
        low, high = xp.where(fell, length, last.low), xp.where(fell, last.high, length)
        closed = (high - low <= 4 * eps * high) | (high < eps**2)
        between = xp.where(high > 4 * low, xp.sqrt(low * high), (low + high) / 2)
        shorter = length * xp.fmax(xp.minimum(4 / sums.reach, 0.5), 1e-3)
        following = xp.where(closed, low, xp.where(low > 0, between, shorter))
        done = (fell & ~steep) | (closed & (length == low))
        onward = (slope < 0) & (after <= level)
        pairs = zip((zero, one, one, onward), (low, high, following, done), strict=True)
        return _Trial(length, sums, *(xp.where(length > 1, *pair) for pair in pairs))

    if backend.host and not all(xp.isfinite(part).all() for part in change):
        return 0 * before, sums
    # A plain step comes between two strides, which overshoot in every other direction.
    in_tail = (step.decrement <= eps**0.75 * before) & (sums.reach > 0.5) & (sums.reach < 2)
    start = _Trial(zero, sums, zero, one, xp.where(in_tail, _STRIDE, one), xp.asarray(False))
    return backend.while_loop(lambda trial: ~trial.done, attempt, start)[:2]


def moved(model: Params, change: Params, length: Array) -> Params:
    return jax.tree.map(lambda a, b: xp.where(length > 0, a + length * b, a), model, change)
