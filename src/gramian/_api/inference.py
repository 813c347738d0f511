"""Standard errors, tests and influence for a least-squares fit."""

import contextlib
from collections.abc import Iterator
from typing import Any, TypedDict, Unpack, overload

import jax
import numpy as np

from gramian._core.backend import backend, run, xp
from gramian._core.basis import Basis
from gramian._core.status import Status, verdict
from gramian._data import checks
from gramian._data.checks import numbers
from gramian._data.dataset import Dataset
from gramian._data.parse import parse_data
from gramian._data.threads import narrow_blas
from gramian._data.warn import warn
from gramian._models.entry import entry_point
from gramian._models.glm.inference import glm_rows, infer_glm
from gramian._models.options.covariance import CovarianceOptions, CovType
from gramian._models.options.models import parse_scored_model, schema_of
from gramian._models.options.training import leaked
from gramian._models.options.types import Data, Integer, Number
from gramian._results.fit import Fit
from gramian._results.glm import GLMFit
from gramian._results.glm_uncertainty import GLMInference
from gramian._results.inference import Inference, Influence, PredictionCovariance
from gramian._results.least_squares import LeastSquaresFit
from gramian._results.polynomial import PolynomialFit
from gramian._results.robust import RobustFit
from gramian._solvers.ols.estimate import Estimate, estimate, influence_of
from gramian._solvers.ols.inference import is_singular, statistics
from gramian._solvers.ols.scores import ScoredEstimate, heteroscedastic_squares


class InferOptions(TypedDict, total=False):
    weights: Data
    cov_type: CovType
    level: Number
    offset: Data
    groups: Data
    lags: Integer | None


@overload
def infer(  # type: ignore[overload-overlap]
    fit: GLMFit, X: Data, y: Data = None, **options: Unpack[InferOptions]
) -> GLMInference: ...
@overload
def infer(fit: Fit, X: Data, y: Data = None, **options: Unpack[InferOptions]) -> Inference: ...
@entry_point
def infer(
    fit: Fit,
    X: Data,
    y: Data = None,
    *,
    weights: Data = None,
    cov_type: CovType = "classical",
    level: Number = 0.95,
    offset: Data = None,
    groups: Data = None,
    lags: Integer | None = None,
) -> Inference | GLMInference:
    """Standard errors, tests and measures of fit for ``ols``, ``polyfit`` or ``glm``.

    ``X``, ``y``, ``weights`` and ``offset`` must be those of the fit. ``cov_type`` is one of:

    - ``"classical"``: σ²(XᵀX)⁻¹, which moments can give too, or a GLM's inverse information.
    - ``"HC0"`` to ``"HC3"``, which hold when the noise's variance differs between rows.
    - ``"cluster"``, when rows of the same ``groups`` depend on one another. Those are one or two
      groupings, as labels or as names of columns.
    - ``"HAC"``, when rows are in order of time and depend on those up to ``lags`` before. By
      default that is ⌊4 (n / 100)^(2/9)⌋.

    >>> x, y = [0, 1, 2, 3], [1, 3, 2, 6]
    >>> inference = gm.infer(gm.ols(x, y), x, y)
    >>> print(inference.stderr.round(4), inference.pvalue.round(4), inference.r2.round(4))
    [0.6481] [0.1633] 0.7
    """
    covariance = CovarianceOptions(cov_type, groups, lags, X)
    covariance.check()
    level = numbers("level", level, above=0, below=1)
    if isinstance(fit, GLMFit):
        return infer_glm(fit, X, y, weights, offset, covariance, level)
    with _opened(fit, X, y, weights, offset) as data:
        if cov_type != "classical":
            _need_rows(data, f"cov_type={cov_type!r}")
        found, basis = _estimated(data, fit)
        scored = ScoredEstimate(basis=basis, fit=found)
        sandwich = covariance.sandwich(data, scored, heteroscedastic_squares)
        fields = run(statistics, found, basis, sandwich, level, with_cov=not data.rows.wide)
        model: Fit = PredictionCovariance(
            **found.answer.params._asdict(),
            status=found.status,
            _origin=found.centre._x_origin,
            _offset=found.centre._x_offset,
            _inverse=found.inverse,
            _constant=found.constant,
            _count=fields["count"],
            _noise_std=fields["noise_std"],
            _shape=sandwich.shape,
        )
        if basis is not None:
            shared = {name: fields[name] for name in ("coef", "intercept", "status")}
            model = PolynomialFit(**shared, _basis=basis, _inner=model)
        result = data.deliver(
            Inference(
                **fields,
                cov_type=cov_type,
                clusters=sandwich.clusters,
                lags=sandwich.lags,
                _fit_intercept=_linear(fit)._fit_intercept,
                _model=model,
                _spans_constant=None if _linear(fit)._fit_intercept else found.spans_constant,
            )
        )
        if backend.host and (shape := sandwich.shape) is not None and result.dof > 0:
            covariance.judge(shape, (is_singular(found, shape) & ~_is_perfect(found)).any())
        return result


@entry_point
def influence(
    fit: Fit, X: Data, y: Data = None, *, weights: Data = None, offset: Data = None
) -> Influence:
    """Leverage, residuals and Cook's distance for each row of a fit that ``infer`` takes.

    ``fit`` may also be its ``infer``, whatever the ``cov_type``.

    >>> x, y = [0, 1, 2, 3], [1, 3, 2, 6]
    >>> gm.influence(gm.ols(x, y), x, y).leverage
    array([0.7, 0.3, 0.3, 0.7])
    """
    fit = fit._fit if isinstance(fit, Inference | GLMInference) else fit
    if isinstance(fit, GLMFit):
        return glm_rows(fit, X, y, weights, offset)
    with _opened(fit, X, y, weights, offset) as data:
        _need_rows(data, "influence")
        found, basis = _estimated(data, fit)
        return data.deliver(Influence._of(data.run(influence_of, basis, found), found.status))


def _linear(fit: Any) -> Any:
    """The fit to the columns that least squares saw."""
    return fit._inner if isinstance(fit, PolynomialFit) else fit


@contextlib.contextmanager
def _opened(fit: Fit, X: Any, y: Any, weights: Any, offset: Any) -> Iterator[Dataset]:
    if type(_linear(fit)) is not LeastSquaresFit:
        hint = "For a penalised fit see gm.bayes"
        if isinstance(fit, RobustFit):
            hint = "This fit holds its own standard errors: print it"
        raise TypeError(
            f"fit must come from gm.ols or gm.polyfit, or from gm.glm, but it is a "
            f"{type(_linear(fit)).__name__}, for which these statistics do not hold. {hint}"
        )
    if offset is not None:
        raise TypeError("offset is for a fit of gm.glm")
    if np.ndim(fit.status):
        raise ValueError("this is a stack of fits: use jax.vmap over the fits and their data")
    if not checks.has_tracer(held := _linear(fit)._on_bound) and held:
        raise ValueError(
            "a coefficient of this fit is on a bound, where standard errors and leverages do not "
            "hold: fit without bounds, or resample the rows and refit"
        )
    data = parse_data(X, y, weights, schema_of(fit))
    if isinstance(fit, PolynomialFit):
        _need_rows(data, "inference on a polynomial")
    with narrow_blas(data.rows, len(fit.coef)):
        yield data


def _need_rows(data: Dataset, purpose: str) -> None:
    if not data.rows.rereadable:
        raise TypeError(
            f"{purpose} needs the rows: pass X and y, or batches that can be read again, not "
            "moments or an iterator"
        )


def _estimated(data: Dataset, given: Fit) -> tuple[Estimate, Basis | None]:
    fit, _ = parse_scored_model(data, given)
    basis = fit._basis if isinstance(fit, PolynomialFit) else None
    eps = backend.dtype.type(
        max(jax.dtypes.finfo(given.coef.dtype).eps, xp.finfo(backend.dtype).eps)
    )
    linear = _linear(fit)
    found = data.run(estimate, basis, linear.params, eps, fit_intercept=linear._fit_intercept)
    if linear._on_bound is not None:
        held = verdict(not_converged=linear._on_bound)
        found = found._replace(status=xp.maximum(found.status, held))
    if backend.host:
        _judge(found, leaked(data, None if basis else found.answer.solution))
    return found, basis


def _judge(found: Estimate, leak: str | None) -> None:
    status, solution = int(found.status), found.answer.solution
    if status == Status.NOT_CONVERGED:
        raise ValueError(
            "fit is not the least-squares fit of these data: pass the X, y and weights that it "
            "was fitted to, or fit them again with the default method"
        )
    if float(found.centre.count) <= float(found.size):
        warn(
            f"{int(found.size):,} parameters fit these rows exactly and leave none to measure the "
            "noise, so standard errors are NaN: add rows, drop columns or use gm.bayes"
        )
    elif leak or _is_perfect(found).any():
        cause = f"column {leak} equals the target" if leak else "the residuals are only rounding"
        warn(f"the fit is perfect, as {cause}: its standard errors and tests mean nothing")
    elif status == Status.ILL_CONDITIONED:
        cause = f"X has condition number {float(solution.spectrum.condition):.1e}: drop columns"
        if float(solution.misfit_error) > float(solution.inverse_error):
            cause = "the fit is too near perfect for a summary to hold its residual: pass the rows"
        warn(f"standard errors have fewer than half of their digits, because {cause}")
    elif status == Status.RANK_DEFICIENT:
        warn(
            "X has dependent columns, whose effects cannot be told apart: their standard errors "
            "and tests describe only the shortest solution. Drop the redundant ones"
        )


def _is_perfect(found: Estimate) -> np.ndarray:
    """Whether each response's residual is within the rounding of the terms that make it."""
    solution, centre = found.answer.solution, found.centre
    terms = (solution.spectrum.scale + abs(centre.x_mean)) @ abs(solution.coef.hi)
    return np.asarray(found.misfit <= 2 * np.finfo(float).eps * (abs(centre.y_mean) + terms))
