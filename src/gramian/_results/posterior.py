"""The posterior of a linear model."""

from typing import cast

import numpy as np
from jax import Array

from gramian._core import limits
from gramian._core.backend import backend, xp
from gramian._core.model import Params
from gramian._core.record import (
    OccasionalValues,
    Values,
    add_response_axis,
    optional,
    per_response,
    static,
)
from gramian._results.candidates import backend_of
from gramian._results.fit import Fit
from gramian._results.predictive import Intervals
from gramian._solvers.bayes.draws import Draws
from gramian._solvers.bayes.mixture import Mixture
from gramian._solvers.bayes.observed import Observed
from gramian._solvers.bayes.priors import Prior


class Credible(Fit):
    """What every posterior has."""

    std: Values = per_response()
    intercept_std: Values = per_response()
    lower: Values = per_response()
    upper: Values = per_response()
    intercept_lower: Values = per_response()
    intercept_upper: Values = per_response()
    level: Values

    def _draws(self, key: Array, count: int) -> Params:
        raise NotImplementedError


class Posterior(Credible):
    """The result of ``bayes`` and ``update``. With k responses the arrays gain a last axis.

    - ``coef`` (p,) and ``intercept``: the posterior means.
    - ``cov`` (p, p): the covariance of ``coef``. It is worked out when it is read.
    - ``std`` (p,) and ``intercept_std``: the posterior standard deviations.
    - ``lower`` and ``upper`` (p,), ``intercept_lower`` and ``intercept_upper``: credible intervals
      that each hold the probability ``level``, and leave as much on either side.
    - ``noise_std``: σ as given, or a typical value under its posterior.
    - ``prior_scale``: a typical value of the prior's learnt scale, or None where that was given.
    - ``log_evidence``: log p(y | X), with what is learnt integrated out. A flat prior counts as a
      density of 1. None under a Laplace prior.
    - ``dof``: where σ integrates out exactly, Student's degrees of freedom. Else None.
    - ``rhat`` and ``ess``: under a Laplace prior, the largest R-hat of its chains and the least
      effective sample size. Else None.
    """

    noise_std: Values = per_response()
    prior_scale: OccasionalValues = per_response()
    log_evidence: OccasionalValues = per_response()
    dof: OccasionalValues = optional(default=None)
    rhat: OccasionalValues = per_response(default=None)
    ess: OccasionalValues = per_response(default=None)
    _distribution: Mixture | Draws
    _observed: Observed
    _prior: Prior
    _learnt_noise: bool = static()
    _fit_intercept: bool = static()

    @property
    def cov(self) -> Values:
        if (size := np.size(self.coef) * self._n_inputs) > limits.MAX_COVARIANCES:
            raise ValueError(
                f"the covariances of all these responses have {size:,} entries, and the limit is "
                f"{limits.MAX_COVARIANCES:,}: read std, or fit the responses whose cov you need"
            )
        with backend_of(self.coef):
            return cast(Values, self._covariance())

    def _covariance(self) -> Array:
        if np.ndim(self.status):
            return backend.map(Posterior._covariance, self, at_once=True)
        if self._vector:
            return add_response_axis(self._distribution).covariance(self.dof)[..., 0]
        return self._distribution.covariance(self.dof)

    def _centred(self, X: Array) -> Array:
        """X less the point at which the prediction does not depend on the coefficients."""
        m = self._observed.moments
        if not self._fit_intercept:
            return X
        return (X - m._x_origin[..., None, :]) - m._x_offset[..., None, :]

    def _predict(self, X: Array) -> Array:
        # About the means, since the intercept itself cancels where X has a large offset.
        height = self._observed.moments.y_mean * self._fit_intercept
        return self._centred(X) @ self.coef + height[..., None, :]

    def _band(self, X: Array, offset: Array | float, level: Array) -> Intervals:
        # The prediction at the centre has a share of the noise's variance, and a new row all of it.
        shares = (
            self._fit_intercept / self._observed.moments.count
            + xp.arange(2, dtype=X.dtype)[:, None]
        )
        std, lower, upper = self._distribution.margins(self._centred(X), shares, level, self.dof)
        mean = self._predict(X) + offset
        return Intervals(
            mean=mean,
            std=std[1],
            lower=mean + lower[1],
            upper=mean + upper[1],
            mean_std=std[0],
            mean_lower=mean + lower[0],
            mean_upper=mean + upper[0],
        )

    def _draws(self, key: Array, count: int) -> Params:
        shift, noise = self._distribution.draws(key, count, self.dof)
        lever = self._centred(xp.zeros((1, len(self.coef)), noise.dtype))[0]
        level = lever @ shift + self._fit_intercept * noise / self._observed.moments.count**0.5
        return Params(self.coef + shift, self.intercept + level)
