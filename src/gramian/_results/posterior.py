"""The Gaussian posterior of a linear model."""

from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.model import Params
from gramian._core.record import (
    OccasionalValues,
    Values,
    optional,
    per_response,
    static,
)
from gramian._results.fit import Fit
from gramian._solvers.bayes.observed import Observed
from gramian._solvers.bayes.posterior import Prior
from gramian._solvers.bayes.student import noise_draws


class Credible(Fit):
    """What every posterior has."""

    cov: Values = per_response()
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

    - ``coef`` (p,) and ``intercept``: the posterior means, which are also the modes.
    - ``cov`` (p, p): the covariance of ``coef``.
    - ``std`` (p,) and ``intercept_std``: the posterior standard deviations.
    - ``lower`` and ``upper`` (p,), ``intercept_lower`` and ``intercept_upper``: credible intervals
      that each hold the probability ``level``.
    - ``noise_std``: σ, as given or learnt.
    - ``prior_scale``: the learnt τ of the prior N(μ, τ²I), or None where ``prior_cov`` was given.
    - ``log_evidence``: log p(y | X, σ, prior). A flat prior counts as a density of 1.
    - ``dof``: Student's degrees of freedom, or None for a normal posterior. With them σ is
      integrated out, of the evidence too, and ``noise_std`` is the scale of its posterior.
    """

    noise_std: Values = per_response()
    prior_scale: Values = per_response()
    log_evidence: Values = per_response()
    _root: Values = per_response()  # cov = root rootᵀ; a variance taken from it cannot cancel
    _observed: Observed
    _prior: Prior
    _learnt_noise: bool = static()
    _fit_intercept: bool = static()
    dof: OccasionalValues = optional(default=None)

    @property
    def _degrees_of_freedom(self) -> Values | None:
        return self.dof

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

    def _spread(self, X: Array) -> tuple[Array, Array]:
        """The mean and the standard deviation of x·w + b, both (n, k)."""
        lever = self._root.T @ self._centred(X).T
        return self._predict(X), xp.sqrt((lever**2).sum(1).T + self._centre_std() ** 2)

    def _centre_std(self) -> Array:
        """The deviation of the prediction where ``_centred`` is zero, (k,)."""
        return self._fit_intercept * self.noise_std / xp.sqrt(self._observed.moments.count)

    def _draws(self, key: Array, count: int) -> Params:
        p, k = self.coef.shape
        z = backend.normal(key, (count, p + 1, k), self.coef.dtype)
        if self.dof is not None:
            z = z * noise_draws(backend.split(key, 2)[1], (count, 1, k), xp.asarray(self.dof))
        shift = (self._root.T.mT @ z[:, :p].T).T
        lever = self._centred(xp.zeros(p, z.dtype)).reshape(p)
        intercept = self.intercept + lever @ shift + self._centre_std() * z[:, p]
        return Params(self.coef + shift, intercept)
