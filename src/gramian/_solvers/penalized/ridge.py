"""Ridge for every penalty and response from one eigenbasis, and how far it can be trusted."""

from typing import Any

import jax
from jax import Array

from gramian._core.backend import backend, custom_jvp, xp
from gramian._core.magnitude import nonzero, norm
from gramian._core.status import verdict
from gramian._solvers.penalized.eigenbasis import Eigenbasis
from gramian._solvers.penalized.forms import Gram
from gramian._solvers.penalized.gap import assess
from gramian._solvers.penalized.implicit import minimiser
from gramian._solvers.penalized.lasso import PathSolution
from gramian._solvers.penalized.problem import Problem, by_penalty


def ridge(problem: Problem, eigen: Eigenbasis, lams: Array) -> PathSolution:
    """The solutions for ``lams`` (L,), without derivatives."""
    spread, columns = problem.by_column(lams)
    V, gains, penalty = eigen.basis, eigen.gains(columns).T, problem.penalty.times(columns)
    eps = xp.finfo(V.dtype).eps

    # The basis is exact only near its middle penalty; refinement restores the digits elsewhere.
    def refine(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        net = spread.form.neg_gradient(carry[0])[0] - penalty.l2 * carry[0]
        change = V @ (gains * (net.T @ V).T)
        return carry[0] + change, change

    zeros = xp.zeros((len(V), len(columns)), V.dtype)
    coef, change = backend.repeat(3, refine, (zeros, zeros))
    unsettled = ~((change**2).sum(0) <= eps * ((coef**2).sum(0) + eps**0.5 * spread.form.null))
    found = assess(spread, columns, coef)
    # The gap is held against the objective itself, down to the rounding of that: against y's
    # variance it would not see small columns that were lost beside large ones.
    rounding = (eps if isinstance(problem.form, Gram) else (1e3 * eps) ** 2) * found.size**2
    unsettled |= ~(found.gap * spread.form.null <= eps**0.5 * found.objective + rounding)
    if problem.wide:
        unsettled |= ~(_drift(spread, eigen, gains) <= eps**0.5 * found.size)
    coef, unsettled, gap = (by_penalty(a, lams) for a in (coef, unsettled, found.gap))

    doubts = conditioning(problem, eigen, lams.ravel())
    ill, deficient = (doubt.reshape(len(lams), -1).any(1) for doubt in doubts)
    ill |= unsettled.any(-1) & ~deficient
    invalid = problem.invalid(lams)
    status = verdict(rank_deficient=deficient, ill_conditioned=ill, nonfinite_input=invalid)
    coef = xp.where(invalid[:, None, None], xp.nan, coef)
    return PathSolution(coef / problem.scale, gap.max(-1), status, 0 * status)


def normal_equation(problem: Problem, lams: Array) -> PathSolution:
    """For one penalty on a Gram matrix: one solve, with its own derivative and no fallback."""
    (gram, cross, null), l2 = problem.form, lams * problem.penalty.l2
    identity, eps = xp.eye(len(gram), dtype=gram.dtype), xp.finfo(gram.dtype).eps
    matrix = gram + l2 * identity
    solved = xp.linalg.solve(matrix, xp.hstack([cross, identity]))
    coef, inverse = solved[:, : len(null)], solved[:, len(null) :]
    # The gradient times the Newton step is how far the objective lies above its minimum.
    net, own = cross - matrix @ coef, xp.diag(inverse)[:, None]
    terms = net * (inverse @ net), 0 * (l2 + problem.scale), xp.abs((1 + l2) * own)
    parts = backend.stop_gradient(xp.broadcast_arrays(*terms))
    excess, nan, inflation = backend.totals(parts[:2], parts[2:])
    status = verdict(
        ill_conditioned=~(inflation[:1] < eps**-0.5),
        nonfinite_input=xp.isnan(nan + 0 * null).any() | (lams < 0),
    )
    gap, df = (xp.abs(excess) / nonzero(null)).max()[None], len(gram) - l2[:, 0] @ own
    return PathSolution((coef / problem.scale)[None], gap, status, 0 * status, df)


def with_derivatives(
    problem: Problem, eigen: Eigenbasis, lams: Array, fixed: PathSolution
) -> PathSolution:
    """A solution found by any route, with ``df``, as a function of ``problem`` and ``lams``."""
    coef = minimiser(problem, lams, fixed.coef * problem.scale) / problem.scale
    return fixed._replace(coef=coef, df=_freedom(problem, lams.ravel(), eigen).reshape(lams.shape))


def sound(problem: Problem, eigen: Eigenbasis, lams: Array) -> Array:
    """Whether a Gram matrix's eigenbasis keeps two thirds of the digits at every penalty."""
    inflation = _inflation(problem, eigen.basis, eigen.gains(lams), lams)
    return (inflation < xp.finfo(lams.dtype).eps ** (-1 / 3)).all()


def wide_sound(eigen: Eigenbasis, lams: Array, count: Array, fit_intercept: bool) -> Array:
    """The same for the n x n form of ``count`` rows."""
    curvature = xp.where(eigen.penalty > 0, eigen.curvature, 0)
    full = (eigen.curvature > 0).sum() >= count - fit_intercept
    least = xp.where(full, xp.where(curvature > 0, curvature, xp.inf).min(), 0)
    return curvature.max() < (least + lams.min()) * xp.finfo(lams.dtype).eps ** (-1 / 3)


def conditioning(problem: Problem, eigen: Eigenbasis, lams: Array) -> tuple[Array, Array]:
    """Whether the kept directions have under half the digits, and whether lost ones matter."""
    eps = xp.finfo(lams.dtype).eps
    limit = eps**-0.5 if isinstance(problem.form, Gram) else 1 / eps
    ill = ~(_inflation(problem, eigen.basis, eigen.gains(lams), lams) < limit)
    # Only the penalty holds a lost direction, and it must stand well clear of the rounding.
    lost, lengths = eigen.curvature == 0, (eigen.basis**2).sum(0)
    loose = lost & (lams[:, None] * eigen.penalty * limit <= lengths)
    if not problem.wide:
        return ill, loose.any(-1)
    free = (problem.penalty.l2 == 0).sum()
    spanned = ((eigen.penalty == 0) & ~lost).sum()
    return ill, (spanned < free) | ((lams == 0) & ((~lost).sum() < len(problem.penalty.l2)))


def _drift(problem: Problem, eigen: Eigenbasis, gains: Array) -> Array:
    """How far rounding in wide columns moves coefficients that only the penalty holds, (B,).

    That is eps times the residual over the penalty, and the residual falls with the penalty.
    """
    l2, eps = problem.penalty.l2[:, 0], xp.finfo(gains.dtype).eps
    unseen = 1 - l2 * (eigen.basis**2 @ (eigen.penalty * (eigen.curvature > 0)))
    reach = xp.where((unseen > 0.01) & (l2 > 0), unseen / nonzero(l2), 0).max()
    fitted = eigen.basis.T @ (problem.form.columns @ problem.form.target)
    weight = eigen.penalty / xp.sqrt(nonzero(eigen.curvature))
    return eps * reach * norm(gains * weight[:, None] * fitted)


def _inflation(problem: Problem, basis: Array, gains: Array, lams: Array) -> Array:
    """The largest variance inflation factor, Hⱼⱼ (H⁻¹)ⱼⱼ for H = G + lam · D, (L,)."""
    return ((1 + lams * problem.penalty.l2) * (basis**2 @ gains.T)).max(0)


def _freedom_tangent(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Array, Array]:
    # tr(H⁻¹ dG) − tr(H⁻¹ dH H⁻¹G): eigenvectors have no derivative at repeated eigenvalues.
    problem, lams, eigen = primals

    @backend.checkpoint
    def change(column: tuple[Array, Array]) -> Array:
        lam, dlam = column
        W = eigen.basis * xp.sqrt(eigen.gains(lam[None]))
        weighted = W @ (W.T @ problem.form.curve(W))

        def traces(problem: Problem, lam: Array) -> Array:
            return (
                (W - weighted) * problem.form.curve(W) - weighted * lam * problem.penalty.l2 * W
            ).sum()

        return jax.jvp(traces, (problem, lam), (tangents[0], dlam))[1]

    return _freedom(*primals), backend.map(change, (lams, tangents[1]))


@custom_jvp(_freedom_tangent)
def _freedom(problem: Problem, lams: Array, eigen: Eigenbasis) -> Array:
    """tr(H⁻¹G), (L,)."""
    return eigen.gains(lams) @ eigen.curvature
