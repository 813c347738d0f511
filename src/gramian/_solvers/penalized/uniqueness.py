"""Whether a bounded minimiser without an L1 term is the only one, and how many digits it has."""

import numpy as np
from jax import Array

from gramian._core.backend import backend, kernel, xp
from gramian._core.magnitude import nonzero, norm
from gramian._core.penalty import Bounds, Penalty
from gramian._core.status import verdict
from gramian._solvers.penalized.gap import assess, slack, unassessed
from gramian._solvers.penalized.newton import newton
from gramian._solvers.penalized.problem import Problem, by_response


@kernel()
def determinacy(problem: Problem, lams: Array, coef: Array, max_iter: Array) -> Array:
    """The status (L,) of the minimisers ``coef`` (L, p, k), which are in the user's units."""
    count, p, k = coef.shape

    def one(column: tuple[Array, Array, Array]) -> Array:
        lam, response, w = column
        return backend.cond(
            (lam * problem.penalty.l2).min() > xp.finfo(w.dtype).eps ** 0.5,
            lambda: verdict(),
            lambda: _status(problem.response(response), lam[None], w[:, None], max_iter),
        )

    scaled = (coef * problem.scale).mT.reshape(-1, p)
    columns = by_response(lams, k).ravel(), xp.tile(xp.arange(k), count), scaled
    return backend.map(one, columns).reshape(count, k).max(1)


def _status(problem: Problem, lam: Array, w: Array, max_iter: Array) -> Array:
    penalty, eps = problem.penalty.times(lam), xp.finfo(w.dtype).eps
    noise, found = 4 * len(w) ** 0.5 * eps, assess(problem, lam, w)
    assert penalty.bounds is not None
    for side in penalty.bounds:  # an exact fit leaves rounding where a bound belongs
        w = xp.where(xp.abs(w - side) <= eps ** (2 / 3) * found.size, side, w)
    # A coefficient on a bound that nothing presses against is as free to leave as any other.
    pressure = -penalty.violation(w, found.neg_gradient - penalty.l2 * w)
    free = penalty.active(w)
    tied = ~free & (pressure <= 4 * slack(problem, found.size))
    least = _least_curvature(problem, penalty, free, noise)
    least = backend.cond(
        tied.any() & (least > noise),
        lambda: xp.minimum(least, _leaving_curvature(problem, lam, w, free, tied, max_iter)),
        lambda: least,
    )
    flat = ~(least > noise)
    return verdict(rank_deficient=flat, ill_conditioned=~flat & (least < eps**0.5))


def _least_curvature(problem: Problem, penalty: Penalty, free: Array, noise: Array) -> Array:
    """Among the ``free`` features, by inverse iteration. It is NaN or tiny where there is none."""
    ridge = penalty.l2[:, 0]
    inverse = problem.form.inverse(free[:, 0], ridge + noise)

    def iterate(v: Array) -> Array:
        v = inverse(v)
        return v / nonzero(norm(v))

    probe = np.random.default_rng(0).standard_normal(len(ridge))
    v = backend.repeat(4, iterate, xp.asarray(probe, ridge.dtype))
    curvature = xp.where(free.any(), v @ (problem.form.curve(v) + ridge * v), 1)
    rows = len(problem.form.target) if problem.wide else len(ridge)
    return xp.where((free[:, 0] & (ridge <= noise)).sum() > rows, 0, curvature)


def _leaving_curvature(
    problem: Problem, lam: Array, w: Array, free: Array, tied: Array, max_iter: Array
) -> Array:
    """About the least along a move d that takes ``tied`` coefficients off their bounds.

    That is a bounded problem too: d's curvature plus (1 − the total distance moved inward)².
    """
    assert problem.penalty.bounds is not None
    inward = xp.where(tied, xp.where(w <= problem.penalty.bounds.lower, 1, -1), 0).astype(w.dtype)
    zero, endless = xp.zeros_like(w), xp.full_like(w, xp.inf)
    cone = Bounds(
        xp.where(free | (inward < 0), -endless, zero), xp.where(free | (inward > 0), endless, zero)
    )
    moves = Problem(
        problem.form.along(inward), problem.penalty._replace(bounds=cone), problem.scale
    )
    tol, idle = xp.asarray(xp.finfo(w.dtype).eps), xp.zeros(1, xp.int32)
    move = newton(moves, lam, unassessed(zero), tol, max_iter, idle)[0]
    found = assess(moves, lam, move)
    return (found.objective / found.size**2)[0]
