"""Least squares in one step, from moments or from a QR factor, with an estimate of its error."""

from typing import NamedTuple

from jax import Array

from gramian._core import limits
from gramian._core.backend import backend, xp
from gramian._core.double import Double, double
from gramian._core.factor import Factor, pseudo_rows
from gramian._core.magnitude import nonzero, norm
from gramian._core.moments import Moments, quadratic
from gramian._core.status import all_finite
from gramian._core.summary import Summary, intercept_of
from gramian._data.threads import one_blas_thread
from gramian._solvers.ols import spectrum as spectra
from gramian._solvers.ols.spectrum import Spectrum


class Solution(NamedTuple):
    """``coef`` (p, k) and ``intercept`` (k,), and what is known of them.

    - ``spread`` and ``misfit`` (k,): the root mean square of the residual of the null model and
      of this one. ``misfit_error``: the relative error of ``misfit``.
    - ``error``: that of the coefficients in unit scale, against their size or, if it is larger,
      ``spread``.
    - ``inverse_error``: the relative error of ``spectrum``, and so about the share of the
      coefficients' error that a round of refinement leaves.
    - ``enough``: whether more passes over the rows would gain too little to pay for.
    """

    coef: Double
    intercept: Double
    centre: Summary
    spectrum: Spectrum
    spread: Array
    misfit: Array
    misfit_error: Array
    error: Array
    inverse_error: Array
    enough: Array
    finite: Array


def ample(error: Array) -> Array:
    """Whether a relative error leaves 11 digits in float64, or 5 in float32."""
    return error <= xp.finfo(error.dtype).eps ** 0.7


def doubtful(error: Array) -> Array:
    """Whether a relative error leaves fewer than half of the digits."""
    return ~(error <= xp.finfo(error.dtype).eps ** 0.5)


def from_moments(m: Moments, fit_intercept: bool) -> Solution:
    """The normal equation, XᵀX w = Xᵀy, on centred columns of unit scale."""
    gram, cross, null = quadratic(m, fit_intercept)
    info = xp.finfo(gram.dtype)
    with one_blas_thread(backend.host and limits.NARROW < len(gram) <= limits.BRIEF_FACTOR):
        quick = spectra.by_cholesky(gram, fit_intercept * m.x_mean)
    spectrum = quick or spectra.of_gram(gram, fit_intercept * m.x_mean)
    scale, coef = nonzero(spectrum.scale)[:, None], spectrum.solve(cross)
    if quick is None:
        solved = xp.linalg.solve(spectra.unit_gram(gram, spectrum.scale), cross / scale) / scale
        coef = xp.where(spectrum.rank == len(gram), solved, coef)

    squares = xp.concatenate([xp.diag(gram), null])
    # Squares can vanish by underflow only about a tiny mean, or one of zero beside other products.
    means, crossed = xp.abs(xp.concatenate([m.x_mean, m.y_mean])), m.xy != 0
    varies = xp.concatenate([crossed.any(1), crossed.any(0)])
    varies = varies | ((means > 0) & (means < info.tiny**0.5 / info.eps))
    small = xp.minimum(squares, squares * m.weight) < info.tiny / info.eps
    underflow = (small & (varies | (squares > 0))).any()
    error = xp.where(underflow, xp.inf, info.eps * spectrum.condition**2)

    spread, size = xp.sqrt(null), norm(scale * coef)
    mse = xp.maximum(null - (coef * cross).sum(0), 0)
    return Solution(
        coef=double(coef),
        intercept=double(intercept_of(m, coef, fit_intercept)),
        centre=m._centre,
        spectrum=spectrum,
        spread=spread,
        misfit=xp.sqrt(mse),
        misfit_error=_worst_ratio(info.eps * (spread + size) ** 2, mse),
        error=error,
        inverse_error=error,
        # The rounding of Xᵀy goes with the size of y, however little of y the fit explains.
        # Long sums cost a digit more, and float32 has none to spare.
        enough=ample(error * xp.maximum(8, _worst_ratio(spread, size))) & (info.bits > 32),
        finite=all_finite(m) & (m.weight > 0),
    )


def from_factor(factor: Factor, fit_intercept: bool) -> Solution:
    """The singular value decomposition of a root, which does not square the condition number."""
    A, b = pseudo_rows(factor, fit_intercept)
    eps = xp.finfo(A.dtype).eps
    spectrum, coef = spectra.of_rows(A, b, fit_intercept * factor.x_mean)
    spread, misfit = norm(b), norm(A @ coef - b)
    size = xp.maximum(norm(spectrum.scale[:, None] * coef), spread)
    condition = spectrum.condition
    return Solution(
        coef=double(coef),
        intercept=double(intercept_of(factor, coef, fit_intercept)),
        centre=factor._centre,
        spectrum=spectrum,
        spread=spread,
        misfit=misfit,
        misfit_error=_worst_ratio(eps * size, misfit),
        error=eps * condition * (1 + condition * _worst_ratio(misfit, size)),  # Wedin's bound
        inverse_error=eps * condition,
        enough=xp.asarray(False),
        finite=all_finite(factor) & (factor.weight > 0),
    )


def _worst_ratio(a: Array, b: Array) -> Array:
    return xp.where(a == 0, 0, a / b).max()
