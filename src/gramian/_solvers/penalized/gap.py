"""The duality gap: a bound on how far an objective lies above its minimum."""

from typing import NamedTuple

from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.magnitude import nonzero
from gramian._core.penalty import Penalty
from gramian._solvers.penalized.forms import Gram
from gramian._solvers.penalized.problem import Problem


class Iterate(NamedTuple):
    """``coef`` (p, B), and ``neg_gradient`` (p, B), minus half the MSE's gradient there.

    The others are (B,). ``gap`` is relative to the null objective, and ``size`` is √null + ‖coef‖₁,
    which sets the rounding errors.
    """

    coef: Array
    neg_gradient: Array
    objective: Array
    gap: Array
    size: Array


def unassessed(coef: Array) -> Iterate:
    """An iterate that any other beats."""
    unknown = xp.full_like(coef[0], xp.inf)
    return Iterate(coef, coef, unknown, unknown, unknown)


def slack(problem: Problem, size: Array) -> Array:
    """The rounding error to expect in a gradient."""
    # A root allows more, so that it accepts what was solved on the Gram matrix of its columns.
    return (2 if isinstance(problem.form, Gram) else 6) * xp.finfo(size.dtype).eps * size


def no_worse(problem: Problem, new: Iterate, old: Iterate) -> Array:
    """Whether the objective has not risen by more than its rounding, (B,)."""
    size = reach = old.size
    if problem.penalty.bounds is not None:
        # Bounds can hold the objective far above the null one; and near an exact fit, which wide
        # bounded problems often have, a root keeps far more of its digits.
        root = xp.sqrt(xp.abs(old.objective))
        size = size + root
        reach = size if isinstance(problem.form, Gram) else root
    return new.objective <= old.objective + 4 * slack(problem, size) * reach


def assess(
    problem: Problem, lams: Array, coef: Array, known: tuple[Array, Array] | None = None
) -> Iterate:
    """The iterate at ``coef``, whose negative gradient and MSE may be ``known``.

    The gap is the smaller of those at two dual points: the residual, shrunk until it is feasible
    for the lasso that has the L2 term as extra rows; and the residual itself, where the L2 term
    pays for any gradient that the L1 term cannot hold.
    """
    w, penalty, null = coef, problem.penalty.times(lams), problem.form.null
    (l1, l2, bounds), (neg_gradient, mse) = penalty, known or problem.form.neg_gradient(w)
    length, lasso_term, ridge_term = backend.totals([xp.abs(w), *penalty.terms(w)])
    size = xp.sqrt(null) + length

    # A free feature admits no dual point until its gradient is zero, which holds only to rounding.
    # So each gradient is first moved toward its optimal value by its rounding error.
    net, error = neg_gradient - l2 * w, slack(problem, size)
    optimal = penalty.subgradient(w, net)
    net = xp.clip(optimal, net - error, net + error)
    beyond = xp.where(xp.abs(net) > l1, 1 - l1 / xp.abs(net), 0)
    if bounds is None:
        held = xp.clip(net + l2 * w, -l1, l1)
        paid = 2 * (optimal - held) * w + xp.where(net == held, 0, (net - held) ** 2 / l2)
        slackness, work, plain, cut = backend.totals([(optimal - net) * w, net * w, paid], [beyond])
        unpaid = 2 * (slackness + cut * work)
    else:
        blocked = bounds.blocks(w, net)
        cut = xp.where(blocked, 0, beyond).max(0)
        force = xp.where(blocked, (1 - cut) * net, xp.clip((1 - cut) * net, -l1, l1))
        unpaid = _fenchel_young(Penalty(l1, 0 * l2, bounds), w, force)
        plain = _fenchel_young(penalty, w, net)
    shrunk = cut**2 * (xp.maximum(mse, 0) + ridge_term) + unpaid
    gap = xp.maximum(xp.minimum(shrunk, plain), 0) / nonzero(null)
    return Iterate(coef, neg_gradient, mse + lasso_term + ridge_term, gap, size)


def _fenchel_young(penalty: Penalty, w: Array, net: Array) -> Array:
    """The most that a move from ``w`` within the bounds gains, were the MSE linear, (B,)."""
    l1, l2, _ = penalty
    best = penalty.balancing(net + l2 * w)
    move, sign = best - w, xp.sign(best)
    gain = move * (2 * (net - l1 * sign) - l2 * move) + 2 * l1 * (xp.abs(w) - sign * w)
    gain = xp.where(xp.isinf(best), xp.inf, gain)
    return xp.where(net == penalty.subgradient(w, net), 0, gain).sum(0)
