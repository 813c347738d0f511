"""How a fit of ``ols`` or ``polyfit`` is inferred."""

import numpy as np
from jax import Array

from gramian._core.backend import backend, run, xp
from gramian._core.model import Params
from gramian._core.rows import Rows
from gramian._core.status import Status, verdict
from gramian._data import checks
from gramian._data.dataset import Dataset
from gramian._data.parse import parse_data
from gramian._data.warn import warn
from gramian._models.glm.options import check_offset
from gramian._models.inference.kind import DEPENDENT, UNEVEN, Inferable, need_rows, precision_of
from gramian._models.inference.options import Given, InferenceOptions
from gramian._models.options.models import parse_scored_model, schema_of
from gramian._models.options.training import leaked
from gramian._results.fit import Fit
from gramian._results.inference import Inference, Influence, PredictionCovariance
from gramian._results.least_squares import LeastSquaresFit
from gramian._results.polynomial import PolynomialFit
from gramian._solvers.inference.assumptions import MATERIAL, sample_of, uneven_noise
from gramian._solvers.inference.sandwich import Sandwich
from gramian._solvers.ols.estimate import Estimate, estimate, influence_of
from gramian._solvers.ols.inference import statistics
from gramian._solvers.ols.scores import ScoredEstimate, heteroscedastic_squares


def parse_squares(fit: Fit, given: Given) -> Dataset:
    check_offset(fit, given.offset)
    if np.ndim(fit.status):
        raise ValueError("this is a stack of fits: use jax.vmap over the fits and their data")
    if not checks.has_tracer(held := _linear(fit)._on_bound) and held:
        raise ValueError(
            "a coefficient of this fit is on a bound, where standard errors and leverages do "
            "not hold: fit without bounds, or resample the rows and refit"
        )
    data = parse_data(given.X, given.y, given.weights, schema_of(fit), offset=given.offset)
    if isinstance(fit, PolynomialFit):
        need_rows(data.rows, "inference on a polynomial")
    return data


class SquaresModel(Inferable):
    scored: ScoredEstimate

    def __init__(self, fit: Fit, data: Dataset, options: InferenceOptions) -> None:
        super().__init__(data, options)
        if self.cov_type != "classical":
            need_rows(data.rows, f"cov_type={self.cov_type!r}")
        own = parse_scored_model(data, fit)[0]
        basis, linear = own._basis if isinstance(own, PolynomialFit) else None, _linear(own)
        self.fit_intercept = linear._fit_intercept
        found = data.run(
            estimate, basis, linear.params, precision_of(fit), fit_intercept=self.fit_intercept
        )
        if linear._on_bound is not None:
            held = verdict(not_converged=linear._on_bound)
            found = found._replace(status=xp.maximum(found.status, held))
        self.weighted = backend.host and bool(found.centre._log_weight)
        found = found.counted() if options.counted else found
        self.scored = ScoredEstimate(basis=basis, fit=found, counted=options.counted)
        if backend.host:
            self.noisy = _is_noisy(found)
            _warn_of(found, leaked(data, None if basis else found.answer.solution))

    def heteroscedastic(self, kind: Array) -> Array:
        return self.data.run(heteroscedastic_squares, self.scored, kind)

    def result(self, sandwich: Sandwich) -> Inference:
        found, basis, level = self.scored.fit, self.scored.basis, self.options.level
        sampling, tests, measures = run(
            statistics, self.scored, sandwich, level, with_cov=not self.rows.wide
        )
        table, spectrum = self.table(sampling, tests, sandwich), found.answer.solution.spectrum
        model: Fit = PredictionCovariance(
            coef=found.answer.params.coef,
            intercept=found.answer.params.intercept,
            status=found.status,
            _origin=found.centre._x_origin,
            _offset=found.centre._x_offset,
            _inverse=found.inverse,
            _constant=found.constant,
            _count=found.centre.count,
            _noise_std=found.noise_std,
            _shape=sandwich.shape,
        )
        if basis is not None:
            coef, intercept = table["coef"], table["intercept"]
            model = PolynomialFit(
                coef=coef, intercept=intercept, status=found.status, _basis=basis, _inner=model
            )
        inference = Inference(
            **table,
            r2=measures.r2,
            adjusted_r2=measures.adjusted_r2,
            fvalue=measures.fvalue,
            f_pvalue=measures.f_pvalue,
            rss=measures.rss,
            noise_std=found.noise_std,
            noise_std_mle=found.misfit,
            log_likelihood=measures.log_likelihood,
            aic=measures.aic,
            bic=measures.bic,
            count=found.centre.count,
            dof=found.dof,
            rank=spectrum.rank,
            condition=spectrum.condition,
            status=found.status,
            _fit_intercept=self.fit_intercept,
            _model=model,
            _spans_constant=None if self.fit_intercept else found.spans_constant,
            _f_dof=None if sandwich.effective is None else measures.f_dof,
        )
        return self.data.deliver(inference)

    def contradiction(self) -> str | None:
        return UNEVEN if _uneven(self.rows, self.scored, self.noisy) else None

    def influence(self) -> Influence:
        need_rows(self.rows, "influence")
        columns = self.data.run(influence_of, self.scored.basis, self.scored.fit)
        return self.data.deliver(Influence._of(columns, self.scored.fit.status))


def has_uneven_noise(data: Dataset, fit_intercept: bool) -> bool:
    """Whether least squares' residuals say that any model of one noise has too narrow intervals.

    It is false for JAX input, for rows that cannot be read again, and for too few rows to tell.
    """
    rows = data.rows
    if not (backend.host and rows.rereadable) or rows.wide:
        return False
    none = Params(xp.zeros((rows.n_features, rows.n_responses)), xp.zeros(rows.n_responses))
    found = estimate(rows, None, none, xp.ones(()), fit_intercept)
    noisy, model = _is_noisy(found), ScoredEstimate(basis=None, fit=found, counted=False)
    return bool(noisy.any()) and _uneven(rows, model, noisy, MATERIAL**2)


def _uneven(rows: Rows, model: ScoredEstimate, noisy: Array, least: float = MATERIAL) -> bool:
    block = sample_of(rows, model)
    roots, residual = model.roots(block)[:, 0], model.residuals(block)[:, noisy]
    return uneven_noise(roots, model.loadings, residual, lambda: residual, least)


def _is_noisy(found: Estimate) -> Array:
    return ~_is_perfect(found) & (found.dof > 0)


def _linear(fit: Fit) -> LeastSquaresFit:
    """The fit to the columns that least squares saw."""
    linear = fit._inner if isinstance(fit, PolynomialFit) else fit
    if not isinstance(linear, LeastSquaresFit):
        raise TypeError(
            "only a polynomial from gm.polyfit has standard errors, and this one holds a "
            f"{type(linear).__name__}: infer a fit to gm.polynomial_features, or see gm.bayes"
        )
    return linear


def _warn_of(found: Estimate, leak: str | None) -> None:
    status, solution = int(found.status), found.answer.solution
    if status == Status.NOT_CONVERGED:
        raise ValueError(
            "fit is not the least-squares fit of these data: pass the X, y and weights that it "
            "was fitted to, or fit them again with the default method"
        )
    if float(found.centre.count) <= float(found.size):
        warn(
            f"{int(found.size):,} parameters fit these rows exactly and leave none to measure the "
            "noise, so standard errors are NaN: add rows, drop columns or use gm.bayes"
        )
    elif leak or _is_perfect(found).any():
        cause = f"column {leak} equals the target" if leak else "the residuals are only rounding"
        warn(f"the fit is perfect, as {cause}: its standard errors and tests mean nothing")
    elif status == Status.ILL_CONDITIONED:
        cause = f"X has condition number {float(solution.spectrum.condition):.1e}: drop columns"
        if float(solution.misfit_error) > float(solution.inverse_error):
            cause = "the fit is too near perfect for a summary to hold its residual: pass the rows"
        warn(f"standard errors have fewer than half of their digits, because {cause}")
    elif status == Status.RANK_DEFICIENT:
        warn(DEPENDENT)


def _is_perfect(found: Estimate) -> Array:
    """Whether each response's residual is within the rounding of the terms that make it."""
    solution, centre = found.answer.solution, found.centre
    terms = (solution.spectrum.scale + abs(centre.x_mean)) @ abs(solution.coef.hi)
    return xp.asarray(found.misfit <= 2 * np.finfo(float).eps * (abs(centre.y_mean) + terms))
