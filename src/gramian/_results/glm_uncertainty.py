"""Generalised linear models with a normal distribution for their parameters."""

from typing import Self

import numpy as np
from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.family import Gaussian
from gramian._core.model import Params, predict
from gramian._core.record import (
    OccasionalValues,
    OptionalValues,
    Record,
    Values,
    optional,
    per_response,
    static,
)
from gramian._core.status import Status
from gramian._core.tails import critical_value
from gramian._results.estimates import Inferred, Misfit, table
from gramian._results.glm import GLMFit, Linked
from gramian._results.posterior import Credible
from gramian._results.predictive import Intervals
from gramian._solvers.glm.information import levers, uncentred
from gramian._solvers.inference.effective import new_margin
from gramian._solvers.inference.sandwich import relative_std
from gramian._solvers.inference.tests import Sampling


class LinkedCovariance(Linked):
    """The parameters about ``_centre`` vary as ``_root`` (m, 1 + p, K) times whitened ones.

    Those have the covariance ``_shape`` (m, m, 1), or else the identity.
    """

    _centre: Values
    _root: Values = per_response()
    _shape: OptionalValues = optional(default=None)

    def _band(self, X: Array, offset: Array | float, level: Array) -> Intervals:
        family, Z = self._family, levers(X - self._centre, self._root)
        eta = predict(self.params, X) + offset
        mean = family.mean(eta)
        if family.joint:  # each class against the rest, as a logistic model
            others = xp.where(xp.eye(eta.shape[1], dtype=bool), -xp.inf, eta[:, None])
            shares = family.mean(others)
            eta = eta - (others.max(-1) - xp.log(shares.max(-1)))
            Z = Z - xp.einsum("mnj,nkj->mnk", Z, shares)
        inverse_link = backend.sigmoid if family.joint else family.mean
        directions, dof = Z.reshape(len(Z), -1).T, getattr(self, "_degrees_of_freedom", None)
        std = relative_std(directions, self._shape).reshape(eta.shape)
        usual = critical = critical_value(level, dof)
        if (effective := getattr(self, "_effective", None)) is not None:
            critical = effective.critical(directions, dof, level).reshape(eta.shape)
        variance = family.variance(mean)
        slope = variance if family.joint else xp.abs(family.link.slope(eta))
        ends = inverse_link(eta - critical * std), inverse_link(eta + critical * std)
        normal = isinstance(family, Gaussian)
        noise = xp.sqrt(getattr(self, "dispersion", 1) * variance)
        # The variance of one trial depends on its mean alone, however uncertain that is.
        total = noise if family.classifies else xp.hypot(noise, slope * std)
        margin = new_margin(critical, slope * std, usual, noise)
        return Intervals(
            mean=mean,
            std=total,
            lower=mean - margin if normal else None,
            upper=mean + margin if normal else None,
            mean_std=slope * std,
            mean_lower=xp.minimum(*ends),
            mean_upper=xp.maximum(*ends),
        )


class GoodnessOfFit(Record):
    deviance: Values
    null_deviance: Values
    dispersion: Values
    log_likelihood: Values
    aic: Values
    bic: Values


class GLMInference(Inferred, LinkedCovariance, GoodnessOfFit):
    """A fit of ``glm`` with its uncertainty, from ``infer``. It prints as a table.

    - ``stderr``, ``tvalue``, ``pvalue``, ``lower``, ``upper``, ``cov``, ``level``, ``cov_type`` and
      the fields that go with it: as in an ``Inference``. The tests are normal, unless the
      dispersion is estimated or the errors are clustered. A multinomial's first class is the
      reference, with no tests.
    - ``deviance``, and ``null_deviance`` for an intercept with the offset.
    - ``dispersion``: Pearson's estimate for the Gaussian, gamma and Tweedie families or with
      ``estimate_dispersion``, and else 1.
    - ``log_likelihood``; ``aic`` and ``bic``, which count an estimated dispersion or ``theta``.
      They are NaN for a quasi-Poisson or quasi-binomial model.
    - ``count``: the rows of positive weight. ``dof``: the deviance's degrees of freedom.

    It holds no rows, and ``predict`` and ``predictive`` take it. ``to_frame`` gives the table.
    """

    _glm: GLMFit
    #: Whether the dispersion was estimated although the family fixes it.
    _quasi: bool = static(default=False)

    @property
    def _fit(self) -> GLMFit:
        """The fit that this was inferred from."""
        return self._glm._replace(_schema=self._schema)

    @property
    def _dispersed(self) -> bool:
        return self._family.dispersed or self._quasi

    def _sampling(self) -> Sampling:
        loadings = uncentred(self._root, self._centre).reshape(len(self._root), -1).T
        value = xp.vstack(self.params[::-1]).reshape(-1, 1)
        return self._sampled(value, loadings, xp.ones(1, value.dtype), self._shape)

    @property
    def _classes(self) -> int:
        return len(self.intercept)

    def _misfit(self) -> Misfit:
        kind = f"{'quasi-' * self._quasi}{self.family} with the {self.link} link"
        # Deviances under different values of theta cannot be compared.
        value = self.deviance if self.theta is None else -2 * self.log_likelihood
        return Misfit(kind, value, self.dispersion)

    def _has_response_of(self, other: Self) -> bool:
        learnt = self._fit._learnt_theta and other._fit._learnt_theta
        return learnt or bool(np.isclose(self.null_deviance, other.null_deviance, 1e-5, 0))

    @property
    def _responses(self) -> dict[int, object]:
        labels = self.classes or range(xp.size(self.intercept))
        return {0: None} if self._vector else dict(list(enumerate(labels))[1:])

    def _table(self) -> str:
        own = {"theta": self.theta, "power": self.power}
        about = "".join(f", {name} {value:.6g}" for name, value in own.items() if value is not None)
        if self._family.classifies and (self.classes or not self._vector):
            labels = self.classes or (0,)
            about += f", {f'{labels[1]!r} ' if self._vector else ''}against {labels[0]!r}"
        status = Status(int(self.status)).name
        heading = [
            f"Maximum likelihood on {self._errors}",
            f"family {self.family}, link {self.link}{about}, status {status}",
        ]
        measures = [
            f"deviance {self.deviance:.8g} on {int(self.dof):,} degrees of freedom, "
            f"null deviance {self.null_deviance:.8g}",
            *[f"dispersion {self.dispersion:.6g}"] * self._dispersed,
            f"log-likelihood {self.log_likelihood:.8g}, AIC {self.aic:.8g}, BIC {self.bic:.8g}",
        ]
        last, measures = max(self._responses), measures[: 2 if self._quasi else None]
        return table(self, heading, lambda k: measures * (k == last))


class GLMPosterior(Credible, LinkedCovariance):
    """The result of ``bayes`` with a ``family``: Laplace's normal approximation to the posterior.

    ``coef`` and ``intercept`` are its mode, averaged over a learnt scale. The other fields are
    those of a ``Posterior``, without the noise's, and with ``family``, ``link`` and ``classes``. A
    multinomial's ``cov`` (p, p, K) is within each class; ``sample`` and ``predictive`` also use
    that between classes.
    """

    cov: Values = per_response()
    prior_scale: OccasionalValues
    log_evidence: Values

    def _draws(self, key: Array, count: int) -> Params:
        z = backend.normal(key, (count, len(self._root)), self.coef.dtype)
        shift = xp.tensordot(z, uncentred(self._root, self._centre), 1)
        return Params(self.coef + shift[:, 1:], self.intercept + shift[:, 0])
