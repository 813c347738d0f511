"""The library calls behind each ``--model``."""

import warnings
from typing import Any

import numpy as np

import gramian as gm
from _gramian_cli.arguments import DESCENTS, ROBUST, FitArguments
from _gramian_cli.families import measures
from _gramian_cli.optimizers import OPTIMIZERS
from _gramian_cli.terminal import notice
from gramian._for_command import (
    MIN_GAIN,
    ArrayRows,
    CodedRows,
    Dataset,
    SummaryRows,
    joined,
    on_monomials,
    warn_of_leak,
)

_L1_RATIO = {"ridge": 0.0, "lasso": 1.0, "elastic-net": 0.5}
_BATCH_SIZE = {"gd": None, "sgd": 1, "minibatch": 32}


def fit_model(given: FitArguments, data: Dataset, **options: Any) -> tuple[Any, dict[str, Any]]:
    """The model, and facts about the fitting that it does not hold.

    The ``mse`` of a failed fit, or with a family its ``mean_deviance``, is None.
    """
    model, degree, seed = given.model, given.degree, given.seed
    options["fit_intercept"] = given.fit_intercept
    facts: dict[str, Any] = {}
    data = data._replace(vector=False) if given.family == "multinomial" else data

    def linear(data: Dataset) -> gm.Fit:
        if model in ROBUST:
            robust = (
                gm.quantile(data, **options) if model == "quantile" else gm.huber(data, **options)
            )
            facts.update(quantile=robust.quantile, scale=robust.scale)
            return robust
        if model == "bayes":
            return gm.bayes(data, seed=seed, **options)
        if model in DESCENTS:
            options.setdefault("batch_size", _BATCH_SIZE[model])
            init = _flat_model(data) if given.fit_intercept and not given.linked else None
            recipe = OPTIMIZERS[options.pop("optimizer", "sgd")]
            return gm.descend(data, seed=seed, init=init, **recipe.arguments, **options)
        options.setdefault("l1_ratio", _L1_RATIO[model])
        if "lam" in options:
            return (gm.glm if given.linked else gm.elastic_net)(data, **options)
        choice = _choose_lam(data, seed=seed, **options)
        error = "held_out_deviance" if given.linked else "held_out_mse"
        facts.update({"folds": options["folds"], error: choice.mean[choice.best]})
        return choice.fit

    data = _held(data) if model in ROBUST else data
    warn_of_leak(data)
    fit: Any
    if model == "ols":
        fit = (
            _likeliest(data, **options) if given.linked else _least_squares(data, degree, **options)
        )
    else:
        fit = linear(data) if degree == 1 else on_monomials(data, degree, linear)
    usable = fit.status < gm.Status.DIVERGED and np.isfinite(fit.coef).all()
    if given.linked:
        return fit, facts | (measures(fit, data) if usable else {"mean_deviance": None})
    return fit, facts | {"mse": _mse(fit, data) if usable else None}


def _held(data: Dataset) -> Dataset:
    """The rows in memory, also where the file is large enough to be streamed."""
    rows: Any = data.rows
    if rows.n_rows is not None:
        return data
    return data._replace(rows=ArrayRows.of(joined(list(rows.pieces(rows.block_size)))))


def _flat_model(data: Dataset) -> gm.Params:
    """Where descent starts: from zero, a rate that suits collinear columns is slow to reach y."""
    rows: Any = data.rows
    sums = [(piece.w @ piece.y[:, 0], piece.w.sum()) for piece in rows.pieces(rows.block_size)]
    total, weight = np.sum(sums, axis=0)
    return gm.Params(np.zeros(rows.n_features), total / weight)


def _choose_lam(data: Dataset, **options: Any) -> gm.CrossValidation:
    """Cross-validation on a grid that grows for as long as that helps.

    A table's columns are in all sorts of units, and the lasso's grid starts from the widest.
    """
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The best lam", gm.FitWarning)
        choice = gm.cross_validate(data, extend=True, **options)
    if choice.best is None:
        raise ValueError("No penalty gave a fit on every fold. Pass --lam, or --standardize.")
    # Near a penalty of nothing, the last errors differ only by rounding.
    if choice.mean[-1] <= choice.mean[choice.best] * (1 + MIN_GAIN) and np.any(choice.fit.coef):
        plain = "a fit without --model" if "family" in options else "--model ols"
        notice(f"The held-out error is least with almost no penalty, so {plain} does as well.")
    return choice


def _least_squares(data: Dataset, degree: int, fit_intercept: bool, level: float = 0.95) -> gm.Fit:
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


def _likeliest(data: Dataset, level: float = 0.95, **options: Any) -> gm.Fit:
    fit = gm.glm(data, **options)
    return fit if fit.status >= gm.Status.ILL_CONDITIONED else gm.infer(fit, data, level=level)


def _mse(fit: gm.Fit, data: Dataset) -> float:
    if isinstance(fit, gm.Inference):
        return float(fit.rss / fit.count)
    linear = not isinstance(fit, gm.PolynomialFit)
    if isinstance(data.rows, CodedRows) and (m := data.rows.known) and linear:
        mse = float(gm.mse(fit, data._replace(rows=SummaryRows(summary=m))))
        # Moments save a pass, unless most of their digits cancel.
        if mse * m.weight > 1e-6 * (m.yy[0] + np.diag(m.xx) @ fit.coef**2):
            return mse
    return float(gm.mse(fit, data))
