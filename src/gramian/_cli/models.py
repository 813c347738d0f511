"""The library calls behind each ``--model``."""

from typing import Any

import numpy as np

import gramian as gm
from gramian._api.polynomial import on_monomials
from gramian._boundary.data import Data
from gramian._cli.fit import DESCENTS, Model

_L1_RATIO = {Model.RIDGE: 0.0, Model.LASSO: 1.0, Model.ELASTIC_NET: 0.5}
_BATCH_SIZE = {Model.GD: None, Model.SGD: 1, Model.MINIBATCH: 32}


def fit_model(
    model: Model, data: Data, degree: int, seed: int, **options: Any
) -> tuple[Any, dict[str, Any]]:
    """The model, and facts about the fitting that it does not hold. A failed fit has no ``mse``."""
    facts: dict[str, Any] = {}

    def linear(data: Data) -> gm.Fit:
        if model is Model.BAYES:
            return gm.bayes(data, **options)
        if model in DESCENTS:
            return gm.descend(data, seed=seed, **{"batch_size": _BATCH_SIZE[model]} | options)
        penalty = {"l1_ratio": _L1_RATIO[model]} | options
        if "lam" in options:
            return gm.elastic_net(data, **penalty)
        choice = gm.cross_validate(data, seed=seed, **penalty)
        facts.update(folds=options["folds"], held_out_mse=choice.mean[choice.best])
        return choice.fit

    fit: Any
    if model is Model.OLS:
        fit = _least_squares(data, degree, **options)
    else:
        fit = linear(data) if degree == 1 else on_monomials(data, degree, linear)
    usable = fit.status < gm.Status.DIVERGED and np.isfinite(fit.coef).all()
    return fit, facts | {"mse": _mse(fit, data) if usable else None}


def _least_squares(data: Data, degree: int, fit_intercept: bool, level: float = 0.95) -> gm.Fit:
    fit: Any
    if degree == 1:
        fit = gm.ols(data, fit_intercept=fit_intercept)
    else:
        fit = gm.polyfit(data, degree=degree, fit_intercept=fit_intercept)
    # Standard errors need rows to spare, and digits to stand on.
    exact = data.rows.n_rows == fit.rank + fit_intercept
    if exact or fit.status >= gm.Status.ILL_CONDITIONED:
        return fit
    return gm.infer(fit, data, level=level)


def _mse(fit: gm.Fit, data: Data) -> float:
    return fit.rss / fit.count if isinstance(fit, gm.Inference) else gm.mse(fit, data)
