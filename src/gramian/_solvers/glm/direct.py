"""Newton's equation where the penalty is smooth: by the Hessian or, where that is too
ill-conditioned, by a QR factor of the rows."""

from typing import NamedTuple

from jax import Array

from gramian._core import limits
from gramian._core.backend import backend, xp
from gramian._core.magnitude import nonzero
from gramian._core.model import Params
from gramian._data.threads import one_blas_thread
from gramian._solvers.glm.curvature import triangular
from gramian._solvers.glm.objective import Objective
from gramian._solvers.glm.passes import block_root
from gramian._solvers.ols.spectrum import Spectrum, by_cholesky, inverted, of_gram, of_rows


class Direct(NamedTuple):
    """``change`` (pK,) with its ``decrement`` and relative ``error``.

    ``nullity`` counts the directions in which it is not determined.
    """

    change: Array
    decrement: Array
    error: Array
    nullity: Array


def solve_smooth(
    objective: Objective,
    model: Params,
    gram: Array,
    force: Array,
    sizes: Array,
    lam: Array,
    nullity: Array,
) -> Direct:
    """For half the loss's Hessian and minus half its gradient, at the best intercepts.

    ``sizes`` is the root of that Hessian's diagonal before the intercepts took their share.
    ``nullity`` is the last step's: the same dependence between columns is not looked into twice.
    It solves for the change itself, so that each step mends the rounding of the one before.
    """
    free, K, eps = objective.free_coefficients(), objective.width, xp.finfo(gram.dtype).eps
    l2 = objective.penalty(lam).l2[:, 0]
    force = xp.where(free, force - l2 * model.coef.ravel(), 0)
    ridge, sizes = xp.where(free, l2, 1), xp.where(free, sizes, 0)
    gram = xp.where(free[:, None] & free, gram, 0) + xp.diag(ridge)
    sums = xp.zeros((0, len(free)), gram.dtype)
    if K > 1 and objective.penalised:
        # The minimum sums to zero over the classes, but only the penalty says so, and faintly.
        least = xp.where(free, xp.diag(gram), xp.inf).reshape(-1, K).min(1)
        sums = xp.repeat(xp.diag(xp.sqrt(xp.maximum(least, 0) / K)), K, 1) * free
        gram = gram + sums.T @ sums

    def solved(spectrum: Spectrum, power: int) -> Direct:
        whitened = backend.product(spectrum.inverse, force[:, None], 0)
        cancelled = xp.where(spectrum.scale > 0, sizes / nonzero(spectrum.scale), 0).max(initial=1)
        error = eps * xp.maximum(spectrum.condition, cancelled) ** power
        change = xp.where(free, backend.product(spectrum.inverse, whitened)[:, 0], 0)
        return Direct(change, (whitened**2).sum(), error, len(free) - spectrum.rank)

    def by_factor() -> Direct:
        R = objective.rows.summarise(block_root, objective.design, model).R
        unknown = xp.append(objective.free_intercepts(), free)
        extra = xp.diag(xp.sqrt(xp.append(~unknown[:K], ridge)))
        R = unknown * R / xp.sqrt(2 * objective.weight)
        R = triangular(R, extra, xp.pad(sums, ((0, 0), (K, 0))))[K:, K:]
        return solved(of_rows(R, force[:, None], 16 * sizes)[0], 1)

    def sound(found: Direct) -> Array:
        """Past this error in the Hessian's inverse, the steps are slow to mend one another."""
        return (found.error <= eps**0.25) & ((found.nullity == 0) | (found.nullity == nullity))

    with one_blas_thread(backend.host and limits.NARROW < len(gram) <= limits.BRIEF_FACTOR):
        quick = solved(by_cholesky(gram, sizes) or inverted(gram)[0], 2)
    if backend.host and not sound(quick):  # in JAX, one fallback is enough to compile
        quick = solved(of_gram(xp.where(xp.diag(gram) > 0, gram, 0), sizes), 2)
    return backend.singly(
        ~sound(quick), by_factor, quick._replace(error=xp.sqrt(eps * quick.error))
    )
