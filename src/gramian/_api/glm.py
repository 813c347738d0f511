"""Generalised linear models."""

import numpy as np

from gramian._core.backend import backend
from gramian._core.family import FamilyName
from gramian._core.link import LinkName
from gramian._data.checks import numbers
from gramian._models.entry import entry_point
from gramian._models.glm.fit import glm_fit
from gramian._models.glm.options import FamilyOptions, glm_spec, parse_glm_rows
from gramian._models.glm.responses import glm_fits
from gramian._models.options.penalty import FitOptions, parse_lam
from gramian._models.options.types import Data, Integer, Interval, Labelled, Number, Numbers
from gramian._results.glm import GLMFit


@entry_point
def glm(
    X: Data,
    y: Data = None,
    family: FamilyName = "binomial",
    *,
    offset: Data = None,
    lam: Numbers | Labelled = 0.0,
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
    link: LinkName | None = None,
) -> GLMFit:
    """The minimiser of the mean deviance plus the penalty of ``elastic_net``, by Newton's method.

    - ``family``: ``"binomial"`` or ``"probit"`` for booleans, two labels or proportions;
      ``"multinomial"`` for labels, or each class's proportion (n, K); for counts and amounts,
      ``"poisson"``, ``"negative_binomial"``, ``"gamma"`` and ``"tweedie"``; or ``"gaussian"``.
    - ``link``: for a binomial ``"logit"``, ``"probit"``, ``"cloglog"``, ``"log"`` or
      ``"identity"``; for counts ``"log"`` or ``"identity"``, and for amounts ``"inverse"`` too; for
      a Gaussian ``"identity"``, ``"log"`` or ``"inverse"``. None is the first of these.
    - ``offset``: added to the linear predictor, such as the log of an exposure. It may be a
      column's name, as it must be for a stream.
    - ``power``: Tweedie's, between 1 and 2. ``theta``: the negative binomial's variance is
      μ + μ² / theta, and None estimates it by maximum likelihood.
    - ``tol``: stop when the Newton decrement is this share of the objective. The default is 1e-12,
      or 1e-6 in float32. ``max_iter``: the most steps.

    Except for a multinomial, each column of a ``y`` (n, k) is a model of its own, and may have its
    own ``lam``. ``coef`` is then (p, k), and ``status`` and the other numbers are (k,).

    Each step reads the rows once, or a few times if it is too large to form its Hessian. If the
    likelihood has no maximum, as when a combination of the columns separates the classes, the
    status is ``DIVERGED``. An unpenalised multinomial has its first class as the reference.
    Derivatives come from the optimality condition.

    >>> fit = gm.glm([0, 0, 0, 1, 1, 1, 1], ["no", "no", "yes", "no", "yes", "yes", "yes"])
    >>> print(fit.classes, np.exp(fit.coef).round(6), gm.predict(fit, [0, 1]).round(4))
    ('no', 'yes') [6.] [0.3333 0.75  ]
    """
    learnt = family == "negative_binomial" and theta is None
    chosen = FamilyOptions(family, power, 1.0 if learnt else theta, link).family()
    data = parse_glm_rows(X, y, weights, offset, chosen, fit_intercept, several=True)
    tol = (1e-12 if backend.dtype == np.float64 else 1e-6) if tol is None else tol
    options = FitOptions(fit_intercept, standardize, penalty_factor, tol, max_iter, bounds)
    if not (data.vector or chosen.joint):
        lams = parse_lam(data, lam)
        return glm_fits(
            data, glm_spec(data, chosen, lams.reshape(-1), l1_ratio, options), lams, learnt
        )
    lams = numbers("lam", lam, at_least=0)[None]
    return glm_fit(data, glm_spec(data, chosen, lams, l1_ratio, options), learnt)
