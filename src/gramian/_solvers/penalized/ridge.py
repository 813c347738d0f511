"""Ridge for every penalty and response from one spectrum, and how far it can be trusted."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from gramian._core.precision import full_precision, kernel
from gramian._core.status import verdict
from gramian._solvers.penalized.forms import Gram
from gramian._solvers.penalized.gap import assess
from gramian._solvers.penalized.implicit import minimiser
from gramian._solvers.penalized.lasso import Solution
from gramian._solvers.penalized.problem import Problem
from gramian._solvers.penalized.spectrum import Spectrum


@kernel()
def ridge(problem: Problem, spectrum: Spectrum, lams: Array) -> Solution:
    """The solutions for ``lams`` (L,), with their effective degrees of freedom."""
    fixed, fixed_lams = lax.stop_gradient((problem, lams))
    V, gains = spectrum.basis, spectrum.gains(fixed_lams)
    (p, _), k = V.shape, len(fixed.form.null)
    eps = jnp.finfo(V.dtype).eps

    # The spectrum is exact only near its middle penalty; refinement restores the digits elsewhere.
    def refine(_: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        coef = carry[0]
        pull = jax.vmap(fixed.form.pull)(coef)[0] - fixed_lams[:, None, None] * fixed.l2 * coef
        change = jax.vmap(lambda gain, v: V @ (gain[:, None] * (v.T @ V).T))(gains, pull)
        return coef + change, change

    zeros = jnp.zeros((len(lams), p, k), V.dtype)
    coef, change = lax.fori_loop(0, 3, refine, (zeros, zeros))
    unsettled = ~((change**2).sum(1) <= eps * ((coef**2).sum(1) + eps**0.5 * fixed.form.null))
    gap = jax.vmap(assess, (None, 0, 0))(fixed, fixed_lams, coef).gap

    ill, deficient = _conditioning(fixed, spectrum, fixed_lams)
    ill |= (unsettled | ~(gap <= eps**0.5)).any(-1) & ~deficient
    invalid = problem.invalid(lams)
    status = verdict(rank_deficient=deficient, ill_conditioned=ill, nonfinite_input=invalid)
    coef = jnp.where(invalid[:, None, None], jnp.nan, coef)
    return with_derivatives(
        problem,
        spectrum,
        lams,
        Solution(coef / problem.scale, gap.max(-1), status, iterations=0 * status),
    )


def with_derivatives(
    problem: Problem, spectrum: Spectrum, lams: Array, fixed: Solution
) -> Solution:
    """A solution found by any route, with ``df``, as a function of ``problem`` and ``lams``."""
    coef = minimiser(problem, lams, fixed.coef * problem.scale) / problem.scale
    return fixed._replace(coef=coef, df=_freedom(problem, lams, spectrum))


@kernel()
def sound(problem: Problem, spectrum: Spectrum, lams: Array) -> Array:
    """Whether a Gram matrix's spectrum keeps two thirds of the digits at every penalty."""
    inflation = _inflation(problem, spectrum.basis, spectrum.gains(lams), lams)
    return (inflation < jnp.finfo(lams.dtype).eps ** (-1 / 3)).all()


@kernel()
def wide_sound(spectrum: Spectrum, lams: Array, count: Array, fit_intercept: bool) -> Array:
    """The same for the n x n form of ``count`` rows."""
    curvature = jnp.where(spectrum.penalty > 0, spectrum.curvature, 0)
    full = (spectrum.curvature > 0).sum() >= count - fit_intercept
    least = jnp.where(full, jnp.where(curvature > 0, curvature, jnp.inf).min(), 0)
    return curvature.max() < (least + lams.min()) * jnp.finfo(lams.dtype).eps ** (-1 / 3)


def _conditioning(problem: Problem, spectrum: Spectrum, lams: Array) -> tuple[Array, Array]:
    """Whether the kept directions have under half the digits, and whether lost ones matter."""
    eps = jnp.finfo(lams.dtype).eps
    limit = eps**-0.5 if isinstance(problem.form, Gram) else 1 / eps
    ill = ~(_inflation(problem, spectrum.basis, spectrum.gains(lams), lams) < limit)
    # Only the penalty holds a lost direction, and it must stand well clear of the rounding.
    lost, lengths = spectrum.curvature == 0, (spectrum.basis**2).sum(0)
    loose = lost & (lams[:, None] * spectrum.penalty * limit <= lengths)
    if not problem.wide:
        return ill, loose.any(-1)
    free = (problem.l2 == 0).sum()
    spanned = ((spectrum.penalty == 0) & ~lost).sum()
    return ill, (spanned < free) | ((lams == 0) & ((~lost).sum() < len(problem.l2)))


def _inflation(problem: Problem, basis: Array, gains: Array, lams: Array) -> Array:
    """The largest variance inflation factor, Hⱼⱼ (H⁻¹)ⱼⱼ for H = G + lam · D, (L,)."""
    return ((1 + lams * problem.l2) * (basis**2 @ gains.T)).max(0)


@jax.custom_jvp
def _freedom(problem: Problem, lams: Array, spectrum: Spectrum) -> Array:
    """tr(H⁻¹G), (L,)."""
    return spectrum.gains(lams) @ spectrum.curvature


@_freedom.defjvp
@full_precision
def _freedom_tangent(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Array, Array]:
    # tr(H⁻¹ dG) − tr(H⁻¹ dH H⁻¹G): eigenvectors have no derivative at repeated eigenvalues.
    problem, lams, spectrum = primals

    @jax.checkpoint
    def change(lane: tuple[Array, Array]) -> Array:
        lam, dlam = lane
        W = spectrum.basis * jnp.sqrt(spectrum.gains(lam[None]))
        weighted = W @ (W.T @ problem.form.curve(W))

        def traces(problem: Problem, lam: Array) -> Array:
            return ((W - weighted) * problem.form.curve(W) - weighted * lam * problem.l2 * W).sum()

        return jax.jvp(traces, (problem, lam), (tangents[0], dlam))[1]

    return _freedom(*primals), lax.map(change, (lams, tangents[1]))
