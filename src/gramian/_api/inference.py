"""Standard errors, tests and influence."""

from typing import TypedDict, Unpack, overload

from gramian._data.checks import numbers
from gramian._models.entry import entry_point
from gramian._models.inference.infer import infer_fit, influence_on
from gramian._models.inference.options import CovType, Given, InferenceOptions, WeightType
from gramian._models.options.types import Data, Integer, Number
from gramian._results.estimates import Inferred
from gramian._results.fit import Fit
from gramian._results.glm import GLMFit
from gramian._results.glm_uncertainty import GLMInference
from gramian._results.inference import Inference, Influence
from gramian._results.robust import RobustFit


class InferOptions(TypedDict, total=False):
    weights: Data
    cov_type: CovType | None
    level: Number
    offset: Data
    groups: Data
    lags: Integer | None
    weight_type: WeightType | None
    estimate_dispersion: bool


@overload
def infer(  # type: ignore[overload-overlap]
    fit: GLMFit, X: Data, y: Data = None, **options: Unpack[InferOptions]
) -> GLMInference: ...
@overload
def infer(  # type: ignore[overload-overlap]
    fit: RobustFit, X: Data, y: Data = None, **options: Unpack[InferOptions]
) -> RobustFit: ...
@overload
def infer(fit: Fit, X: Data, y: Data = None, **options: Unpack[InferOptions]) -> Inference: ...
@entry_point
def infer(
    fit: Fit,
    X: Data,
    y: Data = None,
    *,
    weights: Data = None,
    cov_type: CovType | None = None,
    level: Number = 0.95,
    offset: Data = None,
    groups: Data = None,
    lags: Integer | None = None,
    weight_type: WeightType | None = None,
    estimate_dispersion: bool = False,
) -> Inferred:
    """Standard errors and tests for ``ols``, ``polyfit``, ``glm``, ``quantile`` or ``huber``.

    ``X``, ``y``, ``weights`` and ``offset`` must be those of the fit. ``cov_type`` is one of:

    - ``"classical"``: σ²(XᵀX)⁻¹, for which moments are enough, or a GLM's inverse information. If
      the rows show that these errors are too small, you get a warning, and the table adds robust
      ones. It is the default, except that quantile and Huber fits, and sampling weights, get
      robust errors.
    - ``"HC0"`` to ``"HC3"``, which hold when the noise's variance differs between rows.
    - ``"cluster"``, when rows of the same ``groups`` depend on one another. ``groups`` is one or
      two groupings, as labels or as names of columns. This gives the usual ``"CR1"`` if its
      intervals would cover the truth often enough. Otherwise it gives ``"CR2"``, which allows for
      coefficients that rest on few clusters.
    - ``"HAC"``, when rows are in order of time and depend on those up to ``lags`` before. By
      default that is ⌊4 (n / 100)^(2/9)⌋, or more where the residuals need it.

    ``weight_type`` says whether weights are ``"precisions"``, ``"counts"`` of equal rows, or
    ``"sampling"`` weights. ``estimate_dispersion`` gives quasi-Poisson and quasi-binomial errors.

    >>> x, y = [0, 1, 2, 3], [1, 3, 2, 6]
    >>> inference = gm.infer(gm.ols(x, y), x, y)
    >>> print(inference.stderr.round(4), inference.pvalue.round(4), inference.r2.round(4))
    [0.6481] [0.1633] 0.7
    """
    level = numbers("level", level, above=0, below=1)
    options = InferenceOptions(level, cov_type, lags, weight_type, estimate_dispersion)
    return infer_fit(fit, Given(X, y, weights, offset, groups), options)


@entry_point
def influence(
    fit: Fit, X: Data, y: Data = None, *, weights: Data = None, offset: Data = None
) -> Influence:
    """Leverage, residuals and Cook's distance for each row of ``ols``, ``polyfit`` or ``glm``.

    ``fit`` may also be its ``infer``, whatever the ``cov_type``.

    >>> x, y = [0, 1, 2, 3], [1, 3, 2, 6]
    >>> gm.influence(gm.ols(x, y), x, y).leverage
    array([0.7, 0.3, 0.3, 0.7])
    """
    return influence_on(fit, Given(X, y, weights, offset))
