"""The results of inference on a least-squares fit."""

from typing import Any, Self

import numpy as np
from jax import Array

from gramian._core.backend import xp
from gramian._core.basis import expand
from gramian._core.record import (
    OptionalValues,
    Statuses,
    Values,
    optional,
    per_response,
)
from gramian._core.status import Status
from gramian._core.tails import critical_value
from gramian._results.estimates import Inferred, Misfit, table
from gramian._results.fit import Fit, Result
from gramian._results.indexing import taken
from gramian._results.least_squares import LeastSquaresFit
from gramian._results.polynomial import PolynomialFit
from gramian._results.predictive import Intervals
from gramian._results.tidy import row_columns
from gramian._solvers.inference.effective import new_margin
from gramian._solvers.inference.sandwich import relative_std
from gramian._solvers.inference.tests import Sampling
from gramian._solvers.ols.estimate import loadings_of, whiten


class PredictionCovariance(Fit):
    """A linear model and the sampling distribution of its predictions."""

    _origin: Values
    _offset: Values
    _inverse: Values
    _constant: Values
    _count: Values
    _noise_std: Values = per_response()
    _shape: OptionalValues = per_response()

    def _spread(self, X: Array) -> tuple[Array, Array]:
        unit = self._noise_std / self._count**0.5
        return self._predict(X), unit * relative_std(self._whitened(X), self._shape)

    def _whitened(self, X: Array) -> Array:
        return whiten(X, self._origin, self._offset, self._inverse, self._constant)


class Inference(Inferred, LeastSquaresFit):
    """A least-squares fit with its uncertainty, from ``infer``. It prints as a table.

    - ``stderr``, ``tvalue``, ``pvalue`` (two-sided), and ``lower`` and ``upper`` at the confidence
      ``level``: each shaped like ``coef``. The intercept's are ``intercept_stderr`` and so on.
    - ``cov``: the covariance of ``coef``, (p, p) or (p, p, k). None for wide data.
    - ``r2`` and ``adjusted_r2``: about the mean, or about zero if the model holds no constant:
      neither an intercept, nor columns that add up to one.
    - ``fvalue`` and ``f_pvalue``: the test against that mean, or that zero, under ``cov_type``.
    - ``rss``; ``noise_std``, √(rss / dof); ``noise_std_mle``, √(rss / count).
    - ``log_likelihood`` at its maximum; ``aic`` and ``bic``, which count σ as a parameter.
    - ``count``: the rows of positive weight. ``dof``: that less the rank and the intercept.
    - ``clusters``, the fewer of two groupings', and ``lags``: None unless ``cov_type`` has them.
    - ``test_dof``: each test's degrees of freedom, where they differ from the usual ones.
    - ``robust_stderr``: None unless the rows contradict the classical errors.
    - ``weight_type``: what the weights were taken for, or None without any.

    It holds no rows, and ``predict`` and ``predictive`` take it. ``to_frame`` gives the table.
    """

    r2: Values = per_response()
    adjusted_r2: Values = per_response()
    fvalue: Values = per_response()
    f_pvalue: Values = per_response()
    rss: Values = per_response()
    noise_std: Values = per_response()
    noise_std_mle: Values = per_response()
    log_likelihood: Values = per_response()
    aic: Values = per_response()
    bic: Values = per_response()
    _model: Any  # a PredictionCovariance, or a PolynomialFit of one
    _spans_constant: OptionalValues = optional(default=None)  # None with an intercept
    _f_dof: OptionalValues = optional(default=None)  # None where it is that of the t tests

    @property
    def names(self) -> tuple[str, ...] | None:
        return self._model._replace(_schema=self._schema).names

    @property
    def _n_inputs(self) -> int:
        return self._model._n_inputs

    def _sampling(self) -> Sampling:
        band = getattr(self._model, "_inner", self._model)
        loadings = loadings_of(band._origin + band._offset, band._inverse, band._constant)
        if isinstance(self._model, PolynomialFit):
            loadings = self._model._basis.monomials(loadings)
        unit = self.noise_std / xp.sqrt(self.count)
        return self._sampled(xp.vstack(self.params[::-1]), loadings, unit, band._shape)

    def _predict(self, X: Array) -> Array:
        return self._model._predict(X)

    def _band(self, X: Array, offset: Array | float, level: Array) -> Intervals:
        usual = critical_value(level, self._degrees_of_freedom)
        mean, mean_std = xp.broadcast_arrays(*self._model._spread(X))
        mean, own = mean + offset, usual if self._effective is None else self._critical(X, level)
        margin = new_margin(own, mean_std, usual, self.noise_std)
        return Intervals(
            mean=mean,
            std=xp.hypot(mean_std, self.noise_std),
            lower=mean - margin,
            upper=mean + margin,
            mean_std=mean_std,
            mean_lower=mean - own * mean_std,
            mean_upper=mean + own * mean_std,
        )

    @property
    def _fit(self) -> Fit:
        """The fit that this was inferred from."""
        model = self._model
        inner = taken(self, (), LeastSquaresFit, **getattr(model, "_inner", model).params._asdict())
        if isinstance(model, PolynomialFit):
            return model._replace(_inner=inner, _schema=self._schema)
        return inner

    def _critical(self, X: Array, level: Array) -> Array:
        """Student's value for the mean at each row, (n, 1), where those differ."""
        assert self._effective is not None
        band = getattr(self._model, "_inner", self._model)
        X = expand(X, self._model._basis) if isinstance(self._model, PolynomialFit) else X
        usual = xp.asarray(self._degrees_of_freedom)
        return self._effective.critical(band._whitened(X), usual, level)[:, None]

    @property
    def _terms(self) -> dict[str, tuple[str, ...]]:
        return {} if isinstance(self._model, PolynomialFit) else super()._terms

    def _misfit(self) -> Misfit:
        return Misfit("least squares", self.rss, self.noise_std**2)

    def _has_response_of(self, other: Self) -> bool:
        if len({bool(m._fit_intercept or m._spans_constant) for m in (self, other)}) > 1:
            return True
        return not (abs((1 - self.r2) * other.rss / self.rss - (1 - other.r2)) > 1e-5).any()

    def _table(self) -> str:
        heading = [
            f"Least squares on {self._errors}",
            f"rank {self.rank}, condition {self.condition:.3g}, "
            f"status {Status(int(self.status)).name}",
        ]
        return table(self, heading, self._measures)

    def _measures(self, k: int) -> list[str]:
        def show(name: str, digits: int = 6) -> str:
            return f"{np.ravel(getattr(self, name))[k]:.{digits}g}"

        dof = self._degrees_of_freedom if self._f_dof is None else self._f_dof
        tests = f"{dof:,.1f}".removesuffix(".0")
        spans = bool(self._spans_constant)
        about = "" if spans or self._fit_intercept else " (uncentred: there is no constant)"
        return [
            f"noise deviation {show('noise_std')} on {int(self.dof):,} degrees of freedom",
            f"R2 {show('r2')}, adjusted {show('adjusted_r2')}{about}",
            f"F({self.rank - spans}, {tests}) {show('fvalue')}, p {show('f_pvalue', 3)}{about}",
            f"log-likelihood {show('log_likelihood', 8)}, AIC {show('aic', 8)}, "
            f"BIC {show('bic', 8)}",
        ]


class Influence(Result):
    """How each row bears on a fit, from ``influence``.

    - ``leverage`` (n,): hᵢ, the diagonal of the hat matrix.
    - ``residual``, (n,) or (n, k): y less the prediction.
    - ``standardized_residual``: √weightᵢ · residualᵢ / (σ √(1 − hᵢ)).
    - ``cooks_distance``: its square times hᵢ / (1 − hᵢ), over the number of parameters.

    For a GLM, σ² is the dispersion times the family's variance, and the hat matrix is of the
    working weights. The last two are NaN for a row of leverage 1. ``status`` is as for ``infer``.
    ``to_frame()`` has a row for each row.
    """

    leverage: Values
    residual: Values = per_response()
    standardized_residual: Values = per_response()
    cooks_distance: Values = per_response()
    status: Statuses

    @classmethod
    def _of(cls, columns: tuple[Array, ...], status: Array) -> "Influence":
        leverage, residual, standardized, distance = columns
        return cls(
            leverage=leverage,
            residual=residual,
            standardized_residual=standardized,
            cooks_distance=distance,
            status=status,
        )

    def _columns(self) -> dict[str, Any]:
        names = "residual", "standardized_residual", "cooks_distance"
        measures, several = {name: getattr(self, name) for name in names}, self.residual.ndim > 1
        rows = np.arange(len(self.leverage))
        return row_columns(measures, several, self._schema, row=rows, leverage=self.leverage)
