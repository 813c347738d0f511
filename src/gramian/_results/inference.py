"""The results of inference on a least-squares fit."""

from typing import Any

import numpy as np
from jax import Array

from gramian._core.backend import xp
from gramian._core.record import (
    OptionalValues,
    Statuses,
    Values,
    optional,
    per_response,
)
from gramian._results.estimates import Inferred
from gramian._results.fit import Fit, Result
from gramian._results.indexing import taken
from gramian._results.least_squares import LeastSquaresFit
from gramian._results.polynomial import PolynomialFit
from gramian._results.summary_table import summary_table
from gramian._results.tidy import row_columns
from gramian._solvers.joint import Sampling
from gramian._solvers.ols.estimate import whiten
from gramian._solvers.ols.inference import loadings_of
from gramian._solvers.sandwich import relative_std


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
        Z = whiten(X, self._origin, self._offset, self._inverse, self._constant)
        return self._predict(X), self._noise_std / self._count**0.5 * relative_std(Z, self._shape)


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
        return Sampling(xp.vstack(self.params[::-1]), loadings, unit, band._shape)

    def _predict(self, X: Array) -> Array:
        return self._model._predict(X)

    def _spread(self, X: Array) -> tuple[Array, Array]:
        return self._model._spread(X)

    @property
    def _fit(self) -> Fit:
        """The fit that this was inferred from."""
        model = self._model
        inner = taken(self, (), LeastSquaresFit, **getattr(model, "_inner", model).params._asdict())
        if isinstance(model, PolynomialFit):
            return model._replace(_inner=inner, _schema=self._schema)
        return inner

    def _table(self) -> str:
        return summary_table(self)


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
        names = "leverage", "residual", "standardized_residual", "cooks_distance"
        return cls(**dict(zip(names, columns, strict=True)), status=status)

    def _columns(self) -> dict[str, Any]:
        names = "residual", "standardized_residual", "cooks_distance"
        measures, several = {name: getattr(self, name) for name in names}, self.residual.ndim > 1
        rows = np.arange(len(self.leverage))
        return row_columns(measures, several, self._schema, row=rows, leverage=self.leverage)
