"""Generalised linear models."""

import jax
import numpy as np

from gramian._core.backend import backend, xp
from gramian._core.family import FamilyName
from gramian._core.status import Status
from gramian._data.checks import numbers
from gramian._data.dataset import Dataset
from gramian._data.threads import narrow_blas
from gramian._data.warn import warn
from gramian._models.entry import entry_point
from gramian._models.glm.options import FamilyOptions, glm_spec, parse_glm_rows
from gramian._models.options.penalty import FitOptions
from gramian._models.options.types import Data, Integer, Interval, Labelled, Number
from gramian._results.glm import GLMFit, GLMPath
from gramian._solvers.glm.dispersion import fit_theta
from gramian._solvers.glm.routes import GLMSolution, GLMSpec, fit_glm


@entry_point
def glm(
    X: Data,
    y: Data = None,
    family: FamilyName = "binomial",
    *,
    offset: Data = None,
    lam: Number = 0.0,
    l1_ratio: Number = 0.0,
    weights: Data = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    penalty_factor: Labelled | None = None,
    bounds: Interval | None = None,
    power: Number = 1.5,
    theta: Number | None = None,
    tol: Number | None = None,
    max_iter: Integer = 100,
) -> GLMFit:
    """The minimiser of the mean deviance plus the penalty of ``elastic_net``, by Newton's method.

    - ``family``: ``"binomial"`` or ``"probit"`` for booleans, two labels or proportions;
      ``"multinomial"`` for labels, or each class's proportion (n, K); with the log link,
      ``"poisson"``, ``"negative_binomial"``, ``"gamma"`` and ``"tweedie"``; or ``"gaussian"``.
    - ``offset``: added to the linear predictor, such as the log of an exposure. It may be a
      column's name, as it must be for a stream.
    - ``power``: Tweedie's, between 1 and 2. ``theta``: the negative binomial's variance is
      μ + μ² / theta, and None estimates it by maximum likelihood.
    - ``tol``: stop when the Newton decrement is this share of the objective. The default is 1e-12,
      or 1e-6 in float32. ``max_iter``: the most steps.

    Each step reads the rows once. Where the likelihood has no maximum, as when a combination of
    the columns separates the classes, the status is ``DIVERGED``. An unpenalised multinomial has
    its first class as the reference. Derivatives come from the optimality condition.

    >>> fit = gm.glm([0, 0, 0, 1, 1, 1, 1], ["no", "no", "yes", "no", "yes", "yes", "yes"])
    >>> print(fit.classes, np.exp(fit.coef).round(6), gm.predict(fit, [0, 1]).round(4))
    ('no', 'yes') [6.] [0.3333 0.75  ]
    """
    estimated = family == "negative_binomial" and theta is None and backend.host
    chosen = FamilyOptions(family, power, 1.0 if estimated else theta).family()
    data = parse_glm_rows(X, y, weights, offset, chosen, fit_intercept)
    tol = (1e-12 if backend.dtype == np.float64 else 1e-6) if tol is None else tol
    options = FitOptions(fit_intercept, standardize, penalty_factor, tol, max_iter, bounds)
    lams = numbers("lam", lam, at_least=0)[None]
    spec, interior = glm_spec(data, chosen, lams, l1_ratio, options), True
    with narrow_blas(data.rows, data.rows.n_features * spec.width):
        if estimated:
            spec, found, interior = fit_theta(data.rows, spec)
        else:
            found = data.run(fit_glm, spec)
    if not interior and found.status[0] < Status.NOT_CONVERGED:
        warn(
            f"The likelihood still rises at theta = {getattr(spec.family, 'theta', 0):.3g}. If "
            'that is large, the counts vary no more than Poisson\'s: use family="poisson".'
        )
        found = found._replace(status=xp.full_like(found.status, Status.NOT_CONVERGED))
        return fit_of(data, spec, found, 0)
    fit = fit_of(data, spec, found, 0)._replace(_learnt_theta=estimated)
    warn_of(data, fit, found.escape[0])
    return fit


def fit_of(data: Dataset, spec: GLMSpec, found: GLMSolution, index: Integer | slice) -> GLMFit:
    """The fit at one of the penalties."""
    one = jax.tree.map(lambda values: values[index], found)
    options = {"_fit_intercept": spec.path.fit_intercept, "_maximum": not spec.penalised}
    return data.deliver(GLMFit(lam=one.lams, **_fields(data, spec, one), **options))


def path_of(data: Dataset, spec: GLMSpec) -> GLMPath:
    with narrow_blas(data.rows, data.rows.n_features * spec.width):
        found = data.run(fit_glm, spec)
    return data.deliver(GLMPath(lams=found.lams, **_fields(data, spec, found)))


def _fields(data: Dataset, spec: GLMSpec, found: GLMSolution) -> dict[str, object]:
    return {
        **found.params._asdict(),
        "status": found.status,
        "l1_ratio": spec.path.penalty.l1_ratio,
        "mean_deviance": found.deviance,
        "gap": found.gap,
        "iterations": found.iterations,
        "classes": data.classes,
        "_family": spec.family,
        "_offset": data.rows.has_offset,
    }


def warn_of(data: Dataset, fit: GLMFit, escape: jax.Array) -> None:
    """On the host, say why a fit is doubtful and what to do."""
    if not backend.host or fit.status == Status.OK:
        return
    if fit.status == Status.DIVERGED:
        columns = [
            data.label(int(j)) for j in np.flatnonzero(escape > 1e-3 * escape.max(initial=1e-3))
        ]
        named = f"column{'s' * (len(columns) > 1)} {', '.join(columns[:10])}"
        named += f" and {len(columns) - 10:,} more" * (len(columns) > 10)
        what = "the classes are separated" if fit._family.classifies else "some zeros are separated"
        warn(
            f"The likelihood has no maximum: {what}, wholly or in part, by {named}, so "
            "coefficients grow without end. Give them a penalty, as with lam=0.01 and "
            "standardize=True, drop them, or merge rare levels."
            if columns
            else "The likelihood has no maximum: y never leaves the edge of its range."
        )
    elif fit.status == Status.NOT_CONVERGED:
        warn(
            f"Newton's method did not converge in {fit.iterations} steps; the last decrement is "
            f"{fit.gap:.1e} of the objective. Raise max_iter, tol or lam."
        )
    elif fit.status == Status.RANK_DEFICIENT:
        warn(
            "X has constant or linearly dependent columns, so many coefficients fit equally well. "
            "Drop columns, or give lam."
        )
    elif fit.status == Status.ILL_CONDITIONED:
        warn("X is too ill-conditioned for Newton's steps. Drop nearly dependent columns.")
    else:
        warn("X, y or the penalty is too large or too small for float64: rescale it.")
