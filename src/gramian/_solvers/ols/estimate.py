"""A least-squares fit as inference needs it: its covariance, its residuals and its leverages."""

from typing import Any, NamedTuple

from jax import Array

from gramian._core.backend import backend, kernel, xp
from gramian._core.basis import Basis, expand
from gramian._core.block import Block
from gramian._core.magnitude import nonzero, norm
from gramian._core.model import Params, predict, summary_mse
from gramian._core.moments import Moments, quadratic
from gramian._core.rows import Rows
from gramian._core.sparse import takes_sparse
from gramian._core.status import verdict
from gramian._core.summary import Summary
from gramian._solvers.inference.sandwich import remainder
from gramian._solvers.ols.direct import ample, doubtful
from gramian._solvers.ols.refine import precise_features, precise_residual
from gramian._solvers.ols.routes import Answer, features, least_squares


class Estimate(NamedTuple):
    """In whitened coordinates, z = [1, (x − mean) inverse], the Gram matrix is the identity.

    ``signal`` (q, k) has the coefficients there, ``misfit`` (k,) is the root of the MSE, and
    ``constant`` is 1 with an intercept and 0 without. ``size`` counts the free parameters.
    ``spans_constant`` is whether there is no intercept, but the columns add up to one.
    """

    answer: Answer
    centre: Summary
    inverse: Array
    signal: Array
    misfit: Array
    constant: Array
    size: Array
    status: Array
    spans_constant: Array

    @property
    def dof(self) -> Array:
        return self.centre.count - self.size

    @property
    def squared_error(self) -> Array:
        """That of whitening a sum of the rows' products, in place of each row."""
        return xp.finfo(self.misfit.dtype).eps * self.answer.solution.spectrum.condition**2

    def counted(self) -> "Estimate":
        """As if each row had been repeated as often as its weight."""
        weight = self.centre.weight
        return self._replace(centre=self.centre._replace(count=weight, _log_weight=0 * weight))

    def centred(self, X: Any) -> Any:
        return (X - self.constant * self.centre._x_origin) - self.constant * self.centre._x_offset

    @property
    def noise_std(self) -> Array:
        return self.misfit * xp.sqrt(self.centre.count / xp.where(self.dof > 0, self.dof, xp.nan))


def estimate(
    rows: Rows, basis: Basis | None, claimed: Params, eps: Array, fit_intercept: bool
) -> Estimate:
    """Solve again, and check that ``claimed``, whose dtype had this ``eps``, is the solution."""
    answer = least_squares(rows, basis, method="auto", fit_intercept=fit_intercept, covariance=True)
    found = _estimate(answer, claimed, eps, fit_intercept)
    if not fit_intercept:
        found = found._replace(spans_constant=_spans_constant(features(rows, basis), found))
    if backend.host:
        return found
    return _differentiable(found, features(rows, basis).moments(), fit_intercept)


def whiten(X: Array, origin: Array, offset: Array, inverse: Array, constant: Array) -> Array:
    """(n, 1 + q)."""
    Z = ((X - constant * origin) - constant * offset) @ inverse
    return xp.hstack([xp.full((len(X), 1), constant), Z])


def loadings_of(mean: Array, inverse: Array, constant: Array) -> Array:
    """Each parameter, the intercept first, as a combination of the whitened ones."""
    return xp.vstack([constant * xp.append(1, -mean @ inverse), xp.pad(inverse, ((0, 0), (1, 0)))])


def diagnose(block: Block, basis: Basis | None, fit: Estimate) -> tuple[Array, Array, Array]:
    """The whitened rows, their residuals (b, k) and their leverages (b,)."""
    X = block.X if basis is None else expand(block.X, basis)
    centre, solution = fit.centre, fit.answer.solution
    Z = whiten(X, centre._x_origin, centre._x_offset, fit.inverse, fit.constant)
    exact = precise_residual(
        precise_features(backend.stop_gradient(block.X), basis),
        backend.stop_gradient(block.y),
        solution.coef,
        solution.intercept,
    )
    residual = backend.with_derivative(exact.hi, lambda: block.y - predict(fit.answer.params, X))
    return Z, residual, ((block.w / centre.weight)[:, None] * Z * Z).sum(1)


def diagnose_sparse(block: Block, fit: Estimate, inverse_gram: Array | None) -> tuple[Array, Array]:
    """The residuals and, given the Gram matrix's inverse, the leverages.

    Those near 1, of which there are few, are worked out again with all their digits.
    """
    solution, share = fit.answer.solution, block.w / fit.centre.weight
    residual = precise_residual(block.X, block.y, solution.coef, solution.intercept).hi
    if inverse_gram is None:
        return residual, 0 * share
    leverage = share * (fit.constant + fit.centred(block.X).quadratic(inverse_gram))
    high, centre = xp.flatnonzero(leverage > 0.9), fit.centre
    X = block.X[high].toarray()
    Z = whiten(X, centre._x_origin, centre._x_offset, fit.inverse, fit.constant)
    return residual, backend.put(leverage, high, share[high] * (Z * Z).sum(1))


def influence_of(rows: Rows, basis: Basis | None, fit: Estimate) -> tuple[Array, ...]:
    if rows.stored is not None and basis is None and ample(fit.squared_error):
        return rows.map(_sparse_influence, fit, fit.inverse @ fit.inverse.T)
    return rows.map(_block_influence, basis, fit)


@kernel()
def _block_influence(block: Block, basis: Basis | None, fit: Estimate) -> tuple[Array, ...]:
    """Leverage (b,), then residuals, standardised residuals and Cook's distances, (b, k)."""
    return _influence(block, *diagnose(block, basis, fit)[1:], fit)


@takes_sparse
def _sparse_influence(block: Block, fit: Estimate, inverse_gram: Array) -> tuple[Array, ...]:
    return _influence(block, *diagnose_sparse(block, fit, inverse_gram), fit)


def _influence(block: Block, residual: Array, leverage: Array, fit: Estimate) -> tuple[Array, ...]:
    weight = block.w / fit.centre.weight * fit.centre.count
    return row_influence(
        leverage, residual, xp.sqrt(weight)[:, None] * residual / fit.noise_std, fit.size
    )


def row_influence(
    leverage: Array, residual: Array, scaled: Array, size: Array
) -> tuple[Array, ...]:
    """``scaled`` is the residual over the deviation of the row's noise."""
    standardised = scaled / xp.sqrt(remainder(leverage))[:, None]
    odds = (leverage / remainder(leverage))[:, None]
    return leverage, residual, standardised, standardised**2 * odds / size


def _estimate(answer: Answer, claimed: Params, eps: Array, fit_intercept: bool) -> Estimate:
    solution = answer.solution
    spectrum, coef, intercept = solution.spectrum, solution.coef.hi, solution.intercept.hi
    mean, change = fit_intercept * solution.centre.x_mean, claimed.coef - coef
    distance = norm(spectrum.root @ change) + abs(claimed.intercept - intercept + mean @ change)
    allowed = xp.sqrt(eps) * (solution.spread + spectrum.scale @ abs(coef))
    allowed = allowed + 16 * eps * (abs(intercept) + abs(mean) @ abs(coef))
    status = verdict(
        ill_conditioned=doubtful(xp.maximum(solution.inverse_error, solution.misfit_error)),
        not_converged=~(distance <= allowed).all(),
    )
    return Estimate(
        answer=answer,
        centre=solution.centre,
        inverse=spectrum.inverse,
        signal=spectrum.root @ coef,
        misfit=solution.misfit,
        constant=xp.asarray(fit_intercept, coef.dtype),
        size=(spectrum.rank + fit_intercept).astype(coef.dtype),
        status=xp.maximum(answer.status, status),
        spans_constant=xp.asarray(False),
    )


def _spans_constant(rows: Rows, fit: Estimate) -> Array:
    """Whether the least-squares fit to a column of ones is exact."""
    rows, ones = backend.stop_gradient(rows), fit.centre.x_mean @ fit.inverse
    rounding = 64 * fit.answer.solution.inverse_error
    close = xp.asarray(1 - ones @ ones <= rounding)
    if not rows.rereadable:
        return close

    # That MSE cancels. The rows give its root to the same rounding, and so tell a near miss.
    def exact() -> Array:
        return (
            xp.sqrt(rows.total(_block_misses, fit.inverse @ ones) / fit.centre.weight) <= rounding
        )

    return backend.cond(close, exact, lambda: close)


@takes_sparse
def _block_misses(block: Block, coef: Array) -> Array:
    return block.w @ (1 - block.X @ coef) ** 2


def _differentiable(fit: Estimate, m: Moments, fit_intercept: bool) -> Estimate:
    """The same numbers, with the derivatives that they have as functions of the moments."""
    params, root = fit.answer.params, fit.answer.solution.spectrum.root
    gram = fit.inverse.T @ quadratic(m, fit_intercept).gram @ fit.inverse
    like = backend.with_derivative
    L = xp.linalg.cholesky(like(xp.eye(len(gram), dtype=gram.dtype), lambda: gram))
    mse = like(nonzero(fit.misfit**2), lambda: summary_mse(params, m))
    centre = fit.centre._replace(
        weight=like(fit.centre.weight, lambda: m.weight),
        _log_weight=like(fit.centre._log_weight, lambda: m._log_weight),
        _x_offset=like(fit.centre._x_offset, lambda: m.x_mean),
    )
    return fit._replace(
        centre=centre,
        inverse=like(fit.inverse, lambda: backend.solve_triangular(L, fit.inverse.T, lower=True).T),
        signal=like(fit.signal, lambda: L.T @ root @ params.coef),
        misfit=like(fit.misfit, lambda: xp.sqrt(mse)),
    )
