"""``infer`` and ``influence``: each kind of fit's own part, and the check of classical errors."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from gramian._core.backend import backend, xp
from gramian._data.dataset import Dataset, export
from gramian._data.threads import narrow_blas
from gramian._data.warn import held_warnings, warn
from gramian._models.glm.inference import GLMModel, parse_fitted_rows
from gramian._models.glm.responses import glm_tests
from gramian._models.inference.kind import UNEVEN, Inferable
from gramian._models.inference.least_squares import SquaresModel, parse_squares
from gramian._models.inference.options import Given, InferenceOptions
from gramian._models.inference.robust import inferable_robust, parse_robust
from gramian._results.estimates import Inferred
from gramian._results.fit import Fit
from gramian._results.glm import GLMFit
from gramian._results.glm_responses import GLMFits, SeparateResponses
from gramian._results.inference import Influence
from gramian._results.least_squares import LeastSquaresFit
from gramian._results.polynomial import PolynomialFit
from gramian._results.robust import RobustFit
from gramian._solvers.inference.assumptions import MATERIAL


class Kind(NamedTuple):
    """``parse`` reads a fit's data, or refuses it. ``model`` checks that they belong together."""

    parse: Callable[[Any, Given], Dataset]
    model: Callable[[Any, Dataset, InferenceOptions], Inferable]


KINDS: dict[type[Fit], Kind] = {
    LeastSquaresFit: Kind(parse_squares, SquaresModel),
    PolynomialFit: Kind(parse_squares, SquaresModel),
    GLMFit: Kind(parse_fitted_rows, GLMModel),
    GLMFits: Kind(parse_fitted_rows, GLMModel),
    RobustFit: Kind(parse_robust, inferable_robust),
}


def infer_fit(fit: Fit, given: Given, options: InferenceOptions) -> Inferred:
    options.check(given)
    data = _parsed(fit, given, options)
    if not isinstance(fit, GLMFits):
        return _inferred(fit, data, given, options)
    each = functools.partial(_inferred, given=given, options=options)
    # It has the fields of an ``Inferred``, for each response.
    return cast(Inferred, export(glm_tests(fit, data, options.level, each)))


def _inferred(fit: Fit, data: Dataset, given: Given, options: InferenceOptions) -> Inferred:
    with narrow_blas(data.rows, fit.coef.size):
        model = KINDS[type(fit)].model(fit, data, options)
        model.weighted |= given.weights is not None
        sandwich = model.sandwich(given)
        result = model.result(sandwich)
        if not (backend.host and model.noisy.any()):
            return result
        model.warn_of(sandwich)
        if model.cov_type != "classical" or not model.data.rows.rereadable:
            return result
        cause = model.contradiction()
    return result if cause is None else _beside_robust(result, fit, data, given, model, cause)


def influence_on(fit: Fit, given: Given) -> Influence:
    if isinstance(fit, SeparateResponses):
        raise TypeError("each response of a GLM has leverages of its own: fit one of them")
    fit = fit._fit if isinstance(fit, Inferred) else fit
    options = InferenceOptions(xp.asarray(0.95, backend.dtype))
    data = _parsed(fit, given, options)
    with narrow_blas(data.rows, fit.coef.size):
        return KINDS[type(fit)].model(fit, data, options).influence()


def _parsed(fit: Fit, given: Given, options: InferenceOptions) -> Dataset:
    if type(fit) not in KINDS:
        raise TypeError(
            "fit must come from gm.ols or gm.polyfit, or from gm.glm, gm.quantile or gm.huber, but "
            f"it is a {type(fit).__name__}, for which these statistics do not hold. For a "
            "penalised fit see gm.bayes"
        )
    data = KINDS[type(fit)].parse(fit, given)
    weights = data.rows.weights
    if options.counted and weights is not None and (parts := np.flatnonzero(weights % 1)).size:
        raise ValueError(
            f"counts are whole numbers, but row {parts[0]} has the weight {weights[parts[0]]:g}: "
            "use weight_type='precisions' or 'sampling'"
        )
    return data


def _beside_robust(
    result: Inferred, fit: Fit, data: Dataset, given: Given, model: Inferable, cause: str
) -> Inferred:
    """With the robust errors too, and a warning, if any of those is materially larger."""
    for remedy in dict.fromkeys([model.robust_type, "HC1"]):  # HC1 allows a leverage of 1
        with held_warnings():
            robust = _inferred(fit, data, given, model.options._replace(cov_type=remedy))
        ratios = np.append(
            robust.stderr / result.stderr, robust.intercept_stderr / result.intercept_stderr
        )
        if np.isfinite(ratios).any():
            break
    if not (worst := np.nanmax(ratios, initial=0)) > MATERIAL:
        return result
    others = ", or estimate_dispersion=True" * (model.disperses and cause != UNEVEN)
    if model.weighted and model.options.weight_type is None:
        others += (
            f". The weights were taken for {result.weight_type}: if they are not, give weight_type"
        )
    warn(
        f"{cause}, so the classical standard errors are too small: robust ones are up to "
        f"{worst:.2g} times as large. Use cov_type={remedy!r}{others}"
    )
    return result._replace(
        robust_stderr=robust.stderr,
        intercept_robust_stderr=robust.intercept_stderr,
        _contradiction=(cause, remedy),
    )
