"""The library calls behind each ``--model``."""

from typing import NamedTuple

import numpy as np

import gramian as gm
from _gramian_cli.arguments import CLUSTERED, DESCENTS, ROBUST, FitArguments
from _gramian_cli.optimizers import OPTIMIZERS
from _gramian_cli.settings import Settings
from _gramian_cli.terminal import notice
from gramian._for_command import Sample, monomial_fit

_L1_RATIO = {"ridge": 0.0, "lasso": 1.0, "elastic-net": 0.5}
_BATCH_SIZE = {"gd": None, "sgd": 1, "minibatch": 32}


class Fitted(NamedTuple):
    fit: gm.Fit
    #: What the model does not hold of its fitting.
    facts: dict[str, float]

    @property
    def usable(self) -> bool:
        return bool(self.fit.status < gm.Status.DIVERGED and np.isfinite(self.fit.coef).all())


def fit_model(given: FitArguments, rows: Sample, settings: Settings) -> Fitted:
    model, degree, facts = given.model, given.degree, dict[str, float]()

    def linear(X: object, y: object = None, weights: object = None) -> gm.Fit:
        options: Settings = {**settings, "weights": weights, "fit_intercept": given.fit_intercept}
        if model == "ols":
            options.pop("level", None)
            if degree > 1:
                return gm.polyfit(X, y, degree=degree, **options)
            return gm.glm(X, y, **options) if given.linked else gm.ols(X, y, **options)
        if model in ROBUST:
            robust = (
                gm.quantile(X, y, **options) if model == "quantile" else gm.huber(X, y, **options)
            )
            facts.update(
                {k: v for k in ("quantile", "scale") if (v := getattr(robust, k)) is not None}
            )
            return robust
        if model == "bayes":
            return gm.bayes(X, y, seed=given.seed, **options)
        if model in DESCENTS:
            options.setdefault("batch_size", _BATCH_SIZE[model])
            if "optimizer" in options:  # which, even as sgd, asks for the textbook's steps
                options |= OPTIMIZERS[options["optimizer"]].arguments
            # From zero, a rate that suits collinear columns is slow to reach y.
            options |= {"init": "mean"} if given.fit_intercept and not given.linked else {}
            return gm.descend(X, y, seed=given.seed, **options)
        options.setdefault("l1_ratio", _L1_RATIO[model])
        if "lam" in options:
            return gm.glm(X, y, **options) if given.linked else gm.elastic_net(X, y, **options)
        choice = gm.cross_validate(X, y, seed=given.seed, **options)
        if choice.best is None or choice.fit is None:
            raise ValueError("No penalty gave a fit on every fold. Pass --lam, or --standardize.")
        # Near a penalty of nothing, the last errors differ only by rounding.
        if choice.mean[-1] <= choice.mean[choice.best] * (1 + 1e-7) and np.any(choice.fit.coef):
            plain = "a fit without --model" if given.linked else "--model ols"
            notice(f"The held-out error is least with almost no penalty, so {plain} does as well.")
        error = "held_out_deviance" if given.linked else "held_out_mse"
        facts.update({"folds": options["folds"], error: choice.mean[choice.best]})
        return choice.fit

    if degree == 1 or model == "ols":
        return Fitted(linear(rows.X, rows.y, rows.weights), facts)
    return Fitted(monomial_fit(rows, degree, given.fit_intercept, linear), facts)


def with_errors(
    given: FitArguments, fit: gm.Fit, rows: Sample, count: int, clusters: np.ndarray | None
) -> gm.Fit:
    """The fit with its standard errors, which need rows to spare and digits to stand on."""
    exact = (
        isinstance(fit, gm.LeastSquaresFit | gm.PolynomialFit)
        and count == fit.rank + given.fit_intercept
    )
    if exact or fit.status >= gm.Status.ILL_CONDITIONED:
        return fit
    options: Settings = {"weights": rows.weights, "level": given.level or 0.95}
    if cov_type := given.errors:
        options |= {"cov_type": cov_type, "groups": clusters if cov_type in CLUSTERED else None}
    return gm.infer(fit, rows.X, **options)
